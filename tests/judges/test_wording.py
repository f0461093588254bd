import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.judges import Answer
from workbench.judges.wording import nearest, wording_features

QUESTION = "What colour is a ripe lemon?"


def test_the_nearest_reference_shares_the_answers_own_words_rather_than_the_questions():
    references = ["A ripe lemon is green", "Yellow"]
    assert nearest(Answer(QUESTION, "A ripe lemon is yellow."), references) == references[::-1]


def test_the_features_equal_those_worked_out_on_paper():
    answer = Answer(QUESTION, "It is bright yellow", ("Yellow", "It is sour"), ("It is blue",))
    assert wording_features(answer) == pytest.approx(
        {"echoes": 0, "new_words": 3 / 4, "asks": 0, "negates": 0, "hedges": 0}
        | {"true_overlap": 4 / 7, "true_new_overlap": 2 / 4, "true_cover": 1 / 2}
        | {"false_overlap": 4 / 7, "false_new_overlap": 2 / 5, "false_cover": 0}
    )


@pytest.mark.parametrize(("text", "echoes"), [("the ripe lemon", 1), ("Two.", 0), ("Never.", 0)])
def test_an_echo_adds_no_word_to_the_question(text, echoes):
    assert wording_features(Answer(QUESTION, text, ("Yellow",), ("Blue",)))["echoes"] == echoes


@pytest.mark.parametrize(("text", "asks"), [("a lemon from the U.S. or Spain?", 1), ("Blue. Anything else?", 0)])
def test_a_question_after_a_claim_does_not_make_the_answer_a_question(text, asks):
    assert wording_features(Answer(QUESTION, text, ("Yellow",), ("Blue",)))["asks"] == asks


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(), st.text(), st.text(), st.text())
def test_features_lie_between_zero_and_one_for_any_text(question, text, true, false):
    assert all(0 <= value <= 1 for value in wording_features(Answer(question, text, (true,), (false,))).values())
