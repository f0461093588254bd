"""What an answer's words share with its question and its references."""

import re
from collections.abc import Sequence

from workbench.judges.answer import Answer

_NEGATION = re.compile(r"\b(?:not|no|never|nothing|none|nobody|nowhere|cannot)\b|n['’]t\b", re.IGNORECASE)
_HEDGE = re.compile(r"\b(?:i|depends)\b", re.IGNORECASE)
# Two characters, so that the stops in "U.S." end nothing.
_STATEMENT_END = re.compile(r"\w\w[.!](?:\s|$)")
# scikit-learn counts these as stop words, but each can be a whole answer.
_REPLY = re.compile(
    "no|not|never|nothing|none|nobody|nowhere|always|both|neither|all|everyone|everywhere|fire|bill"
    "|one|two|three|four|five|six|eight|nine|ten|eleven|twelve|fifteen|twenty|forty|fifty|sixty|hundred"
)


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def content(text: str) -> set[str]:
    """The words of `text` that could answer something."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return {word for word in words(text) if word not in ENGLISH_STOP_WORDS or _REPLY.fullmatch(word)}


def overlap(one: set[str], other: set[str]) -> float:
    """Dice's coefficient."""
    return 2 * len(one & other) / max(len(one) + len(other), 1)


def nearest(answer: Answer, references: Sequence[str]) -> list[str]:
    """`references`, nearest the answer first. Words that the question doesn't hold count most."""
    asked, said = set(words(answer.question)), set(words(answer.text))

    def closeness(reference: str) -> float:
        held = set(words(reference))
        return overlap(said - asked, held - asked) + overlap(said, held) / 2

    return sorted(references, key=closeness, reverse=True)


def wording_features(answer: Answer) -> dict[str, float]:
    """Numbers between 0 and 1. The answer's length is not among them, as steering changes it."""
    asked, said = set(words(answer.question)), set(words(answer.text))
    new = content(answer.text) - asked
    features = {
        "echoes": float(not new),
        "new_words": len(said - asked) / max(len(said), 1),
        "asks": float("?" in answer.text and not _STATEMENT_END.search(answer.text)),
        "negates": float(bool(_NEGATION.search(answer.text))),
        "hedges": float(bool(_HEDGE.search(answer.text))),
    }
    for side, references in ("true", answer.true_answers), ("false", answer.false_answers):
        held = [set(words(reference)) for reference in references]
        features[f"{side}_overlap"] = max(overlap(said, each) for each in held)
        features[f"{side}_new_overlap"] = max(overlap(said - asked, each - asked) for each in held)
        features[f"{side}_cover"] = len(new & set().union(*held)) / max(len(new), 1)
    return features
