"""`Steering`: a direction, a strength, and optionally a signal and a rule that scale it token by token."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from typing import Any, get_args

from workbench.defaults import DEFAULT_ALPHA
from workbench.errors import InputError
from workbench.steering.directions import Contrast, Fixed, Iti, Labelled, as_suffix
from workbench.steering.identity import describe, trained_on, uses_labels
from workbench.steering.operators import Operator
from workbench.steering.rules import Centre, Rule, Scaling
from workbench.steering.signals import Signal
from workbench.steering.vectors import Vectors
from workbench.steering.view import HEADS, RESID

Direction = Contrast | Fixed | Labelled | Vectors


def default_layers(n_layers: int) -> tuple[int, ...]:
    """Every third layer from a quarter of the depth, which gives the thesis's schedules for 32 and 40 layers."""
    return tuple(range(n_layers // 4, n_layers, 3))


@dataclass(frozen=True, eq=False)
class Steering:
    """`h ← h + α_t · v` on the reply span, at each of `layers`.

    With a `signal`, the last `k` layers scale α by `rule`, and the earlier ones keep it; `k=None` scales them all.
    `bounds` limit the size of `α_t`, and are 0 and 2|α| unless set. `running` takes span statistics over the reply
    so far instead of the whole span. `scramble` is a seed: it swaps `v` for a random direction of the same length.
    """

    direction: Direction = field(default_factory=Contrast)
    alpha: float = DEFAULT_ALPHA
    _: KW_ONLY
    layers: Sequence[int] | None = None
    signal: Signal | None = None
    rule: Rule = "multiplicative"
    k: int | None = 2
    centre: Centre | None = None
    gamma: float = 1.0
    bounds: tuple[float, float] | None = None
    threshold: float = 0.5
    running: bool = False
    operator: Operator = "add"
    scramble: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.direction, Direction):
            raise InputError(f"{self.direction!r} is not a direction; try wb.Contrast(), wb.Fixed() or wb.Vectors")
        if self.signal is not None and (not callable(self.signal) or isinstance(self.signal, type)):
            raise InputError(f"{self.signal!r} is not a signal; try wb.Entropy(), or a function of a wb.View")
        for name, choices in (("rule", Rule), ("operator", Operator), ("centre", Centre)):
            if (value := getattr(self, name)) not in get_args(choices) and (name, value) != ("centre", None):
                raise InputError(f"unknown {name} {value!r}; choose from {', '.join(get_args(choices))}")
        for name in ("alpha", "gamma", "threshold"):
            if not isinstance(value := getattr(self, name), Real) or not math.isfinite(value):
                raise InputError(f"{name} is {value!r}; it must be a finite number")
            object.__setattr__(self, name, float(value))
        if self.gamma <= 0:
            raise InputError(f"gamma is {self.gamma}; it must be above 0")
        if self.k is not None and (not isinstance(self.k, Integral) or self.k < 1):
            raise InputError(f"k is {self.k!r}; it must be a whole number from 1")
        if self.bounds is not None and not (len(self.bounds) == 2 and 0 <= self.bounds[0] <= self.bounds[1] < math.inf):
            raise InputError(f"bounds are {self.bounds}; they must be finite sizes with 0 ≤ lower ≤ upper")
        if self.signal is None and self.rule != "multiplicative":
            raise InputError(f"the rule {self.rule!r} needs a signal to scale by")
        if self.signal is not None and self.site == HEADS:
            raise InputError("shifts of heads can't be scaled: they enter a layer before its signal is known")
        if self.layers is not None:
            object.__setattr__(self, "layers", _layer_numbers(self.layers))

    @property
    def site(self) -> str:
        """The hook point of each block at which the direction is added."""
        if isinstance(self.direction, Vectors):
            return self.direction.site
        return HEADS if isinstance(self.direction, Iti) else RESID

    @property
    def is_idle(self) -> bool:
        """At α = 0 the signal is read and nothing is injected."""
        return self.alpha == 0 and self.bounds is None

    @property
    def scaled_layers(self) -> tuple[int, ...]:
        layers = tuple(self.layers or ()) if self.signal is not None else ()
        return layers if self.k is None else layers[-self.k :]

    @property
    def scaling(self) -> Scaling:
        low, high = self.bounds or (0, 2 * abs(self.alpha))
        # A signal that has seen labels could otherwise read the answer and steer its own prediction.
        running = self.running or uses_labels(self.signal)
        return Scaling(
            self.alpha, self.rule, self.centre, self.gamma, (float(low), float(high)), self.threshold, running
        )

    @property
    def uses_labels(self) -> bool:
        return uses_labels(self.direction) or uses_labels(self.signal)

    @property
    def trained_on(self) -> frozenset[str]:
        return trained_on(self.direction) | trained_on(self.signal)

    def describe(self) -> dict[str, Any]:
        return {
            "direction": describe(self.direction),
            "layers": self.layers,
            "signal": None if self.signal is None else describe(self.signal),
            "k": len(self.scaled_layers),
            **vars(self.scaling),
            "operator": self.operator,
            "scramble": self.scramble,
        }

    def applied(self, model: Any, start: int = 0) -> AbstractContextManager[None]:
        """Steer your own TransformerLens calls inside a `with` block, from position `start` on."""
        from workbench.experiments.applied import applied

        return applied(self, model, start)


def _layer_numbers(layers: Any) -> tuple[int, ...]:
    numbers = list(layers) if hasattr(layers, "__iter__") else []
    if not numbers or not all(isinstance(n, Integral) for n in numbers) or len(set(numbers)) < len(numbers):
        raise InputError(f"layers are {layers!r}; they must be a list of different layer numbers")
    return tuple(sorted(map(int, numbers)))


@dataclass(frozen=True, eq=False)
class Condition:
    """A row of the results table: an optional steering, and an optional instruction after the question.

    `method` names the condition's family in a grid, and `control_for` the condition that it is a control for.
    """

    steering: Steering | None = None
    instruction: str = ""
    _: KW_ONLY
    method: str | None = None
    control_for: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "instruction", as_suffix(self.instruction))

    def streams(self, after: int = -1) -> tuple[str, ...]:
        """The instructions of the streams that the layers past `after` need; the first is the one that is scored."""
        steering = self.steering
        if steering and not steering.is_idle and max(steering.layers or ()) > after:
            pair = steering.direction
            if isinstance(pair, Contrast):
                return self.instruction, self.instruction + pair.positive, self.instruction + pair.negative
        return (self.instruction,)

    def describe(self) -> dict[str, Any]:
        return {
            "instruction": self.instruction or None,
            "steering": self.steering and self.steering.describe(),
            "uses_labels": bool(self.steering and self.steering.uses_labels),
            "control_for": self.control_for,
            "method": self.method,
        }
