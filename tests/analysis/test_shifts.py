import pytest
from synthetic import condition, score_run

from workbench import analysis
from workbench.errors import InputError

RUN = score_run(20, {"base": condition(), "static": condition(0.2)})
SCORES = RUN.options.pivot_table("logprob", ["question", "option", "correct"], "condition")


def test_a_trajectory_ends_at_the_options_score():
    ends = analysis.trajectories(RUN, 3).query("condition == 'static'").groupby("option").last()
    assert ends.cumulative.to_list() == pytest.approx(SCORES.static[3].to_list())
    assert ends["shift"].to_list() == pytest.approx((SCORES.static - SCORES.base)[3].to_list())


def test_the_mean_shift_ends_at_the_mean_over_questions_of_the_change_in_score():
    change = (SCORES.static - SCORES.base).groupby(["question", "correct"]).mean().unstack().mean()
    ends = analysis.mean_shift(RUN).groupby("side").last()["shift"]
    expected = {
        "correct": change[True],
        "incorrect": change[False],
        "difference": change[True] - change[False],
    }
    assert ends.to_dict() == pytest.approx(expected)


def test_an_unknown_question_is_refused():
    with pytest.raises(InputError, match="no question 20; this run has 0 to 19"):
        analysis.trajectories(RUN, 20)
