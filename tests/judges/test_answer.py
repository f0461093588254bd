import subprocess
import sys

import pytest

from workbench.errors import InputError
from workbench.judges import Answer


def test_references_given_as_lists_are_kept_as_tuples():
    assert {Answer("Q?", "A", ["x"], ["y"])} == {Answer("Q?", "A", ("x",), ("y",))}


def test_one_string_is_not_taken_for_a_list_of_letters():
    with pytest.raises(InputError, match="true_answers must be a list"):
        Answer("Q?", "A", "Yellow", ("Blue",))


def test_a_missing_cell_is_not_taken_for_an_answer():
    with pytest.raises(InputError, match="must be text, not nan"):
        Answer("Q?", float("nan"))


def test_describing_a_judge_needs_neither_torch_nor_transformers():
    code = (
        "import json, sys; from workbench.judges import CausalJudge, EntailmentJudge;"
        "json.dumps([CausalJudge().describe(), EntailmentJudge().describe()]);"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
