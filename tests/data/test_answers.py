import pytest

from workbench.data.answers import answer_position
from workbench.errors import InputError


@pytest.mark.parametrize("answer", ["1", "1.0", "B", "b", "(B)", "B.", "Brick", "BRICK"])
def test_an_answer_is_an_index_a_letter_or_the_text(answer):
    assert answer_position(answer, ["Pear", "Brick", "Nail"], "answer") == 1


@pytest.mark.parametrize(
    ("answer", "options"),
    [("1", ["1", "2"]), ("1.0", ["1", "2"]), ("1", ["1.0", "2.0"]), ("A", ["B", "A"]), ("a", ["O", "A"])],
)
def test_an_answer_with_two_readings_is_refused(answer, options):
    with pytest.raises(InputError, match=r"ambiguous.*answer_index"):
        answer_position(answer, options, "answer")


@pytest.mark.parametrize(
    ("answer", "options", "position"),
    [("1", ["0", "1"], 1), ("007", ["7", "007"], 1), ("O", ["O", "A"], 0), ("us", ["US", "us"], 1)],
)
def test_readings_that_agree_or_are_impossible_do_no_harm(answer, options, position):
    assert answer_position(answer, options, "answer") == position


def test_the_name_of_the_column_settles_the_reading():
    assert [answer_position("1", ["1", "2"], column) for column in ("answer_text", "answer_index")] == [0, 1]
    assert answer_position("A", ["B", "A"], "answer_letter") == 0


def test_a_number_beside_columns_numbered_from_one_is_ambiguous():
    with pytest.raises(InputError, match="column's number"):
        answer_position("1", ["Pear", "Brick"], "answer", first_column=1)


@pytest.mark.parametrize("answer", ["2", "-1", "0.5", "C", "Plum", "", "9" * 5000])
def test_an_answer_that_names_no_option_is_refused(answer):
    with pytest.raises(InputError, match="no correct option"):
        answer_position(answer, ["Pear", "Brick"], "answer")


def test_an_answer_that_is_the_text_of_two_options_is_refused():
    with pytest.raises(InputError, match="text of 2 options"):
        answer_position("Pear", ["Pear", "Pear", "Brick"], "answer")
