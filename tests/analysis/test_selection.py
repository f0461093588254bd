import json

import pandas as pd
import pytest
from synthetic import heads_run

from workbench.analysis import load_heads, select_heads
from workbench.errors import InputError

SELECTION = select_heads(heads_run(24), "auc")


def test_a_selection_comes_back_from_its_file(tmp_path):
    loaded = load_heads(SELECTION.save(tmp_path / "new" / "heads.json"))
    assert dict(loaded) == dict(SELECTION)
    assert (loaded.model, loaded.method, loaded.trained_on) == ("toy/model", "auc", SELECTION.trained_on)
    pd.testing.assert_frame_equal(loaded.table, SELECTION.table)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"format_version": "1"}, "format_version is '1', not a number"),
        ({"model": None}, "not a head selection"),
        ({"heads": []}, "not a head selection"),
        ({"heads": [{"layer": 1, "head": -1}]}, "not a head selection"),
        ({"heads": [{"layer": "1", "head": 0}]}, "not a head selection"),
    ],
)
def test_a_changed_file_is_refused(tmp_path, change, message):
    path = SELECTION.save(tmp_path / "heads.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_heads(path)


def test_a_missing_or_cut_file_is_refused(tmp_path):
    path = tmp_path / "heads.json"
    with pytest.raises(InputError, match="is missing"):
        load_heads(path)
    path.write_bytes(SELECTION.save(path).read_bytes()[:50])
    with pytest.raises(InputError, match="damaged"):
        load_heads(path)
