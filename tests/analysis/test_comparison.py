import pytest
from synthetic import run_of_margins

from workbench import analysis
from workbench.errors import InputError


def run(static=(1, 1, -1, -1)):
    return run_of_margins({"base": [1, -1, -1, -1][: len(static)], "static": static})


def test_a_run_is_paired_with_the_first_condition_by_condition():
    table = analysis.compare({"weak": run(), "strong": run([1, 1, 1, 1])}).set_index(["run", "condition"])
    assert table.vs_first["strong"].to_list() == [0, 0.5]
    assert table.vs_base["strong", "static"] == 0.75
    assert set(table.differs) == {""}


def test_runs_that_would_share_a_name_are_numbered():
    assert analysis.compare(run(), run()).run.unique().tolist() == ["1: model, α = 0.4", "2: model, α = 0.4"]


def test_a_comparison_shows_where_templates_and_models_differ():
    other = run()
    other.meta["template"] = "Q: {question}\nReply: {answer}"
    other.meta["model"]["name"] = "toy/large"
    assert analysis.compare(run(), other).differs.iloc[-1] == (
        r"model name: toy/model → toy/large; template: 'question}\nA: {' → 'question}\nReply: {'"
    )


def test_different_data_is_refused():
    with pytest.raises(InputError, match="different data"):
        analysis.compare(run(), run([1, 1]))


@pytest.mark.parametrize("runs", [[], [run()], [run(), "runs/other"], [{}]])
def test_anything_but_two_or_more_runs_is_refused(runs):
    with pytest.raises(InputError, match="two or more runs"):
        analysis.compare(*runs)
