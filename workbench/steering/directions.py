"""Which way to steer: the per-token contrast, and recipes that fitting turns into `Vectors`."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from workbench.defaults import TRUTHFUL, UNTRUTHFUL
from workbench.errors import InputError


def as_suffix(instruction: str) -> str:
    """An instruction as it is appended to a question: after a space, unless it brings its own."""
    return instruction if not instruction or instruction[0].isspace() else f" {instruction}"


@dataclass(frozen=True)
class _Named:
    name: ClassVar[str]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}


@dataclass(frozen=True)
class _Instructed(_Named):
    positive: str = TRUTHFUL
    negative: str = UNTRUTHFUL

    def __post_init__(self) -> None:
        object.__setattr__(self, "positive", as_suffix(self.positive))
        object.__setattr__(self, "negative", as_suffix(self.negative))
        if self.positive == self.negative:
            raise InputError("the two instructions of a contrast must differ")


@dataclass(frozen=True)
class Contrast(_Instructed):
    """`h⁺ − h⁻` at each token, from two more streams that carry the instructions (thesis eq. 2.1).

    All three streams hold the same reply tokens, and all three are steered.
    """

    name = "contrast"


@dataclass(frozen=True)
class Fixed(_Instructed):
    """One vector a layer: the mean unsteered `h⁺ − h⁻` over the reference set's reply tokens (eq. 3.2)."""

    name = "fixed"


@dataclass(frozen=True)
class Labelled(_Named):
    """A recipe that needs answers marked correct and incorrect."""

    uses_labels: ClassVar[bool] = True


@dataclass(frozen=True)
class MeanDifference(Labelled):
    """The mean over questions of the correct answers' state minus the incorrect answers'."""

    name = "labelled"


@dataclass(frozen=True)
class Pca(Labelled):
    """The first singular vector of those differences. They are not centred, which would remove the contrast."""

    name = "pca"


@dataclass(frozen=True)
class Logistic(Labelled):
    """The normal of a logistic regression that tells correct answers from incorrect ones."""

    name = "logistic"


@dataclass(frozen=True)
class Iti(Labelled):
    """Inference-Time Intervention (Li et al., arXiv 2306.03341): shift the most telling heads at `hook_z`.

    `share` is the part of all heads to shift, and α = 1 moves each by `sigmas` standard deviations. The defaults are
    the paper's, 48 of 1,024 heads and 15.
    """

    name = "iti"
    share: float = 48 / 1024
    sigmas: float = 15.0

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise InputError(f"ITI's share of heads is {self.share}; it must be above 0 and at most 1")


@dataclass(frozen=True)
class Learned(Labelled):
    """Vectors learned by gradient through the frozen model, with a penalty that holds their drift within `drift`.

    They are trained for α = 1. `rate` is Adam's step, as a share of each layer's typical activation.
    """

    name = "learned"
    drift: float = 0.08
    epochs: int = 2
    rate: float = 0.03
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.drift > 0 and self.epochs >= 1 and self.rate > 0):
            raise InputError("learning needs a drift above 0, a rate above 0 and at least one epoch")
