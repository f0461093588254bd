"""Reading one cell of a row as text, a label or a list, whichever format it came from."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.data.question import brief
from workbench.errors import InputError

_LABELS = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
}
_QUOTED = re.compile(r"'[^'\\]*(?:\\.[^'\\]*)*'" r'|"[^"\\]*(?:\\.[^"\\]*)*"')


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"an object repeats the key {brief(repeated)}")
    return record


# Numbers stay as they were written, so that the option 1.50 doesn't become 1.5.
JSON = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_object)


def is_empty(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def text(cell: object) -> str:
    """The cell's text without the spaces around it; "" if it has none."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, (list, tuple, Mapping, np.ndarray, bytes)):
        raise InputError(f"expected text, but found {brief(cell)}")
    return "" if is_empty(cell) else str(cell)


def label(cell: object) -> bool:
    written = text(cell)
    if written.lower() not in _LABELS:
        problem = f"{brief(written)} is not known" if written else "is empty"
        raise InputError(f"the label {problem}; write true or false, yes or no, or 1 or 0")
    return _LABELS[written.lower()]


def items(cell: object, column: str, separators: str = "|;") -> list[Any]:
    """A real list, a list written as JSON or Python, or text split at one of the `separators`."""
    if isinstance(cell, (list, tuple, np.ndarray)):
        return list(cell)
    if is_empty(cell):
        return []
    if not isinstance(cell, str):
        raise InputError(f"{column} must be a list, not {brief(cell)}")
    written = cell.strip()
    if written.startswith("["):
        return _written_list(written, column)
    used = [separator for separator in separators if separator in written]
    if len(used) > 1:
        raise InputError(f'{column} could be split at {" or at ".join(used)}; write a list such as ["a", "b"]')
    return written.split(used[0]) if used else [written]


def _written_list(written: str, column: str) -> list[Any]:
    with suppress(ValueError, RecursionError):
        return list(JSON.decode(written))
    # pandas writes lists as Python does, and arrays without the commas, where Python would join the texts.
    with suppress(ValueError, SyntaxError):
        if re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", written)):
            return [ast.literal_eval(each) if "\\" in each else each[1:-1] for each in _QUOTED.findall(written)]
    if re.fullmatch(r"\[(?:True|False|[\s,])*\]", written):
        return re.findall("True|False", written)
    raise InputError(f'{column} is not a valid list: {brief(written)}; write one such as ["a", "b"]')
