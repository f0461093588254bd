import numpy as np
import pytest
from synthetic import condition, questions, run_of_margins, score_run, with_tables

from workbench import analysis
from workbench.errors import InputError

RUN = run_of_margins({"base": [1, -1, -2, 1, -1], "static": [1, 2, 4, -1, -1]})


def test_margins_match_a_loop_with_several_correct_options_in_any_row_order():
    run = score_run(asked=questions(8, n_correct=2), conditions={"base": condition(), "x": condition(0.2)})
    found = analysis.margins(with_tables(run, options=run.options.sample(frac=1, random_state=0)))
    for (name, question), own in run.options.groupby(["condition", "question"]):
        assert found.loc[question, name] == own.logprob[own.correct].max() - own.logprob[~own.correct].max()


def test_ties_and_nans_are_misses():
    assert analysis.summary(run_of_margins({"base": [0, np.nan, 1, -1]})).accuracy[0] == 0.25


def test_flips_are_found_with_the_widest_first():
    assert analysis.flips(RUN)[["question", "flip"]].to_numpy().tolist() == [
        [2, "fixed"],
        [1, "fixed"],
        [3, "broken"],
    ]
    assert analysis.flips(RUN, "base", against="static").flip.to_list() == ["broken", "broken", "fixed"]


def test_flips_say_what_is_missing():
    with pytest.raises(InputError, match="unknown condition 'statik'; choose from base, static"):
        analysis.flips(RUN, "statik")
    with pytest.raises(InputError, match="add base"):
        analysis.flips(run_of_margins({"static": [1]}))


def test_categories_split_the_questions_and_keep_those_without_one():
    run = with_tables(RUN, questions=RUN.questions.assign(category=["a", "a", "a", None, None]))
    static = analysis.categories(run).query("condition == 'static'").set_index("category")
    assert static.loc["a", ["n", "accuracy", "vs_base"]].to_list() == [3, 1, 2 / 3]
    assert static.loc["(none)", "vs_base"] == -0.5


def test_an_unsteered_condition_of_any_name_stands_as_base():
    run = run_of_margins({"mine": [1, 1], "plain": [1, -1]}, {"mine": condition(0.1), "plain": condition()})
    assert analysis.paired_differences(run)[["against", "difference"]].to_numpy().tolist() == [["plain", 0.5]]
