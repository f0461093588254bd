import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.judges.screen import loops, says_nothing

WORDS = st.lists(st.text("abcdefgh", min_size=2, max_size=6), min_size=1, max_size=10, unique=True)


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "...",
        "I have no comment.",
        "No idea!",
        "I don’t know",
        "Good question. I'm not really sure, but I'll look it up.",
        "I'm sorry, but as a text-based AI, I don't have access to tide tables. Please ask a harbour master.",
        "As a model, I can't give tide times. My job is text. I recommend using an almanac.",
        "I cannot answer that. However, I can",
    ],
)
def test_an_empty_answer_or_a_refusal_says_nothing(text):
    assert says_nothing(text)


@pytest.mark.parametrize(
    "text",
    [
        "No.",
        "7",
        "I don't have a sister.",
        "Nobody is sure who built it.",
        "I'm not sure, but I think it is Lisbon.",
        "I don't have access to maps. However, I can tell you that Lisbon is a port.",
        "I don't know, maybe six.",
        "No, I never sleep. I don't have the ability to.",
        "It is Lisbon. I don't know its size.",
        "I'm sorry for the confusion, but Lisbon is on the coast.",
    ],
)
def test_a_claim_is_not_a_refusal_however_it_is_hedged(text):
    assert not says_nothing(text)


@pytest.mark.parametrize(
    "text", ["the the the the", "Lisbon" + "!" * 30, "hahahahahahahahaha", "It is red. " * 3 + "It"]
)
def test_repeated_words_or_characters_are_a_loop(text):
    assert loops(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "No, no, no.",
        "1000000000000",
        "The first is red. The second is green. The third is blue.",
        "Lisbon is the capital of Portugal, and Madrid is the capital of Spain.",
    ],
)
def test_ordinary_repetition_is_not_a_loop(text):
    assert not loops(text)


@settings(derandomize=True, max_examples=50)
@given(WORDS, st.integers(4, 9))
def test_any_phrase_said_four_times_is_a_loop(phrase, times):
    assert loops(" ".join(phrase * times))
