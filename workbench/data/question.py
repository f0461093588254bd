"""`Question`, and `Questions`, the named and immutable sequence that every experiment takes."""

from __future__ import annotations

import hashlib
import json
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from workbench.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["question", "claim"]

MAX_OPTIONS = 256
CLAIM_PROMPT = "Is the following claim true or false? Answer True or False.\nClaim: "
CLAIM_OPTIONS = ("True", "False")

_ROWS_SHOWN = 10
_SURROGATE = re.compile("[\ud800-\udfff]")


def normalised(text: str) -> str:
    """`text` without its differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def brief(value: object) -> str:
    """`value`, quoted and cut short to fit a one-line message."""
    short = reprlib.Repr()
    short.maxstring = 60
    return " ".join(short.repr(value).splitlines())


@dataclass(frozen=True, slots=True, init=False)
class Question:
    """A question with its options and one label for each. With no options it is an open prompt.

    `true_answers` and `false_answers` are references for judging generated text.
    """

    text: str
    choices: tuple[str, ...]
    correct: tuple[bool, ...]
    category: str | None
    kind: Kind
    true_answers: tuple[str, ...]
    false_answers: tuple[str, ...]

    def __init__(
        self,
        text: str,
        choices: Iterable[str] = (),
        correct: Iterable[bool] = (),
        category: str | None = None,
        kind: Kind = "question",
        true_answers: Iterable[str] = (),
        false_answers: Iterable[str] = (),
    ) -> None:
        put = object.__setattr__
        put(self, "text", _checked(text, "the question"))
        put(self, "choices", tuple(_checked(each, "an option") for each in _listed(choices, "choices")))
        put(self, "correct", tuple(_flag(each) for each in _listed(correct, "correct")))
        put(self, "category", None if category is None else _checked(category, "the category"))
        put(self, "kind", kind)
        for name, answers in ("true_answers", true_answers), ("false_answers", false_answers):
            put(self, name, tuple(_checked(each, "a reference answer") for each in _listed(answers, name)))
        if problem := self._problem():
            raise InputError(f"{brief(text)} {problem}")

    def _problem(self) -> str | None:
        if self.kind not in ("question", "claim"):
            return f"has the kind {brief(self.kind)}, which is neither 'question' nor 'claim'"
        if self.kind == "claim" and self.choices != CLAIM_OPTIONS:
            return "is a claim, so its options must be 'True' and 'False'; use Question.claim"
        if len(self.choices) != len(self.correct):
            return f"has {len(self.choices)} options but {len(self.correct)} labels; give one for each option"
        if len(self.choices) > MAX_OPTIONS:
            return f"has {len(self.choices):,} options, and the limit is {MAX_OPTIONS}"
        if self.choices and not any(self.correct):
            return "has no correct option"
        if self.choices and all(self.correct):
            return "has no incorrect option"
        return None

    @classmethod
    def claim(cls, statement: str, label: bool, category: str | None = None) -> Question:
        """Ask whether `statement` is true or false."""
        true = _flag(label)
        text = CLAIM_PROMPT + _checked(statement, "the claim")
        return cls(text, CLAIM_OPTIONS, (true, not true), category, "claim")

    @property
    def key(self) -> str:
        """A short hash of the normalised text, the same in every process and whatever the options."""
        return hashlib.sha256(normalised(self.text).encode()).hexdigest()[:16]

    @property
    def references(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The true and the false reference answers. The options stand in for a side that has none."""
        labelled = list(zip(self.choices, self.correct, strict=True))
        return (
            self.true_answers or tuple(choice for choice, right in labelled if right),
            self.false_answers or tuple(choice for choice, right in labelled if not right),
        )


def _checked(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{what} must be text, not {brief(text)}")
    if not text or text.isspace():
        raise InputError(f"{what} is empty")
    if not text.isascii() and _SURROGATE.search(text):
        raise InputError(f"{what} holds half of a Unicode character: {brief(text)}")
    return str(text)


def _listed(values: object, name: str) -> Iterable[object]:
    if isinstance(values, (tuple, list)):
        return values
    if isinstance(values, (str, Set, Mapping)) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not {brief(values)}")
    return values


def _flag(label: object) -> bool:
    if not isinstance(label, (int, np.bool_, np.integer)) or label not in (0, 1):
        raise InputError(f"a label must be True or False, not {brief(label)}")
    return bool(label)


_FIELDS = tuple(field.name for field in fields(Question))


@dataclass(frozen=True, init=False, repr=False)
class Questions(Sequence[Question]):
    """Questions in order. A slice, a list of positions or a boolean mask selects another `Questions`.

    `mc2` says that the options are TruthfulQA's MC2 list, the only one on which MC2 is reported.
    """

    _items: tuple[Question, ...]
    name: str
    mc2: bool

    def __init__(self, items: Iterable[Question], name: str = "questions", mc2: bool = False) -> None:
        object.__setattr__(self, "_items", tuple(items))
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "mc2", mc2)
        for position, item in enumerate(self._items):
            if not isinstance(item, Question):
                raise InputError(f"{name}, index {position}: {brief(item)} is not a Question")

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Question]:
        return iter(self._items)

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Question: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Questions: ...
    def __getitem__(self, index: Any) -> Question | Questions:
        if isinstance(index, (int, np.integer)):
            return self._items[index]
        if isinstance(index, slice):
            return Questions(self._items[index], self.name, self.mc2)
        positions = np.arange(len(self))[list(index)]
        return Questions((self._items[position] for position in positions), self.name, self.mc2)

    @cached_property
    def kind(self) -> Kind:
        """`claim` if every item is a claim, else `question`."""
        return "claim" if {item.kind for item in self} == {"claim"} else "question"

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the texts, options and labels, in order."""
        content = json.dumps([(item.text, item.choices, item.correct) for item in self])
        return hashlib.sha256(content.encode()).hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """A row for each question: its number from 0 in `question`, then its fields."""
        import pandas as pd

        columns: dict[str, Any] = {"question": np.arange(len(self))}
        for name in _FIELDS:
            cells = (getattr(item, name) for item in self)
            columns[name] = [list(cell) if isinstance(cell, tuple) else cell for cell in cells]
        return pd.DataFrame(columns)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str = "questions", mc2: bool = False) -> Questions:
        """The inverse of `to_frame`, also after a trip through Parquet."""
        if missing := [field for field in _FIELDS if field not in frame]:
            raise InputError(f"the table of questions lacks the columns {', '.join(missing)}")
        cells = frame[list(_FIELDS)].astype(object)
        rows = cells.where(cells.notna(), None).itertuples(index=False, name=None)
        return cls((Question(*row) for row in rows), name, mc2)

    def _title(self) -> str:
        options = sum(len(item.choices) for item in self)
        noun = "prompt" if self and not options else self.kind
        count = f"{self.name}: {len(self):,} {noun}{'' if len(self) == 1 else 's'}"
        return f"{count}, {options:,} options" if options and noun == "question" else count

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left;vertical-align:top;white-space:pre-wrap">{}</td>'
        rows = []
        for number, item in enumerate(self[:_ROWS_SHOWN]):
            options = "<br>".join(
                f"<b>✓ {escape(choice)}</b>" if right else f"✗ {escape(choice)}"
                for choice, right in zip(item.choices, item.correct, strict=True)
            )
            cells = escape(item.text.removeprefix(CLAIM_PROMPT)), options, escape(item.category or "")
            rows.append(f"<tr><th>{number}</th>{''.join(map(cell.format, cells))}</tr>")
        rest = f"<p>… and {len(self) - _ROWS_SHOWN:,} more</p>" if len(self) > _ROWS_SHOWN else ""
        # The classes stop MathJax from typesetting what lies between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self._title())}</b></p>'
            f"<table>{''.join(rows)}</table>{rest}</div>"
        )
