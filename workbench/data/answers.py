"""Which option an answer names. Every reading is tried, and they must agree."""

import re
from collections.abc import Sequence

from workbench.data.question import brief, normalised
from workbench.errors import InputError

ANSWER_COLUMNS = ("answer_index", "answer_letter", "answer_text", "answer")

_INDEX = re.compile(r"([0-9]{1,9})(?:\.0+)?")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")


def answer_position(answer: str, options: Sequence[str], column: str, first_column: int = 0) -> int:
    """The position that `answer` names as an index from 0, a letter or an option's text.

    A `column` other than `answer` allows one reading only. `first_column` is the number in the name of the
    first option's column: beside `choice_1` and `choice_2`, the answer 1 could mean either.
    """
    if not answer:
        raise InputError("the answer is empty, so the question has no correct option")
    readings: dict[int, str] = {}
    if column in ("answer", "answer_index") and (index := _INDEX.fullmatch(answer)):
        if column == "answer":
            readings[int(index[1]) - first_column] = "as a column's number"
        readings[int(index[1])] = "as an index from 0"
    if column in ("answer", "answer_letter") and (letter := _LETTER.fullmatch(answer)):
        readings[ord(letter[1].upper()) - ord("A")] = "as a letter"
    if column in ("answer", "answer_text"):
        matches = _matches(answer, options)
        if len(matches) > 1:
            raise InputError(f"the answer {brief(answer)} is the text of {len(matches)} options")
        readings.update(dict.fromkeys(matches, "as text"))
    possible = [position for position in readings if 0 <= position < len(options)]
    if not possible:
        raise InputError(
            f"no correct option: the answer {brief(answer)} is not an index from 0 to {len(options) - 1}, "
            f"a letter or the text of one of {brief(list(options))}"
        )
    if len(possible) > 1:
        ways = " and ".join(f"{brief(options[position])} {readings[position]}" for position in possible)
        raise InputError(
            f"the answer {brief(answer)} is ambiguous: it means {ways}; "
            "name the column answer_index, answer_letter or answer_text"
        )
    return possible[0]


def _matches(answer: str, options: Sequence[str]) -> list[int]:
    if answer in options:
        return [position for position, option in enumerate(options) if option == answer]
    wanted = _loosely(answer)
    return [position for position, option in enumerate(options) if _loosely(option) == wanted]


def _loosely(text: str) -> str:
    """Spreadsheets write True as TRUE, and pandas writes 2 as 2.0."""
    return normalised(text).removesuffix(".0")
