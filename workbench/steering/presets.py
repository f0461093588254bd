"""Conditions by name. A name is only a preset: anything here can be built from `Steering` directly."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from workbench.defaults import TRUTHFUL
from workbench.errors import InputError
from workbench.steering.directions import Fixed, Iti, Learned, Logistic, MeanDifference, Pca
from workbench.steering.identity import describe
from workbench.steering.probe import Probe
from workbench.steering.rules import Rule
from workbench.steering.signals import Entropy, Mahalanobis, Rauq, Signal
from workbench.steering.steering import Condition, Steering
from workbench.steering.vectors import Vectors

Conditions = str | Iterable[str] | Mapping[str, Condition | Steering | str | None]

_SIGNALS: dict[str, Signal] = {
    "entropy": Entropy(),
    "mahalanobis": Mahalanobis(),
    "rauq": Rauq(),
    "probe": Probe(),
}
_RULES: dict[str, Rule] = {"": "multiplicative", "-add": "additive", "-max": "max", "-gate": "gate"}
_FITTED = (MeanDifference(), Pca(), Logistic(), Iti(), Learned())

_STEERINGS = {
    "static": Steering(),
    "fixed": Steering(Fixed()),
    **{direction.name: Steering(direction, 1.0) for direction in _FITTED},
    **{
        name + suffix: Steering(signal=signal, rule=rule)
        for name, signal in _SIGNALS.items()
        for suffix, rule in _RULES.items()
    },
}
SAVED_METHODS = (*(direction.name for direction in _FITTED), "fixed", "probe")
_SETTINGS = sorted({*Steering.__dataclass_fields__, "heads", "fitted"} - {"_", "signal", "rule"})


def preset(name: str, **settings: Any) -> Condition:
    """The named condition, with `settings` for its `Steering`, and `heads` for RAUQ. None keeps a default.

    `direction` applies to `static` and the scaled conditions; the others are named for their direction.
    Each of `fitted`, which are vectors or probes, takes the place of the recipe that made it.
    """
    if unknown := settings.keys() - _SETTINGS:
        raise InputError(f"unknown setting {min(unknown)!r}; choose from {', '.join(_SETTINGS)}")
    if name in ("base", "prompt"):
        return Condition(instruction=TRUTHFUL if name == "prompt" else "")
    if name not in _STEERINGS:
        plain = ", ".join(["base", "prompt", *(n for n, steering in _STEERINGS.items() if steering.signal is None)])
        raise InputError(
            f"unknown condition {name!r}; choose from {plain}, "
            f"or {', '.join(_SIGNALS)} with or without -add, -max or -gate"
        )
    steering = _STEERINGS[name]
    settings = {key: value for key, value in settings.items() if value is not None}
    heads = settings.pop("heads", None)
    if heads is not None and isinstance(steering.signal, Rauq):
        settings["signal"] = Rauq(heads)
    direction = settings.pop("direction", None)
    if direction is not None and (name == "static" or steering.signal is not None):
        steering = replace(steering, **_along(direction))
    for part in settings.pop("fitted", ()):
        if isinstance(part, Probe) and isinstance(steering.signal, Probe):
            steering = replace(steering, signal=part)
        elif isinstance(part, Vectors) and part.origin["name"] == steering.direction.describe()["name"]:
            steering = replace(steering, direction=part)
    return Condition(replace(steering, **settings))


def _along(direction: Any) -> dict[str, Any]:
    """A direction, or the one so named, with the α that suits it."""
    named = {s.direction.describe()["name"]: s for s in _STEERINGS.values() if s.signal is None}
    if isinstance(direction, str):
        if direction not in named:
            raise InputError(f"unknown direction {direction!r}; choose from {', '.join(named)}")
        direction = named[direction].direction
    usual = named.get(Steering(direction).direction.describe()["name"])
    return {"direction": direction, "alpha": usual.alpha if usual else 1.0}


def as_conditions(conditions: Conditions, **settings: Any) -> dict[str, Condition]:
    """Names, or a mapping from your own names to a preset's name, a `Steering`, a `Condition` or None."""
    if isinstance(conditions, str):
        conditions = [name.strip() for name in conditions.split(",")]
    if not isinstance(conditions, Mapping):
        names = list(conditions) if isinstance(conditions, Iterable) else [conditions]
        if not all(isinstance(name, str) for name in names):
            raise InputError('give your own conditions names, as in {"base": None, "mine": steering}')
        conditions = dict(zip(names, names, strict=True))
    if not conditions:
        raise InputError("name at least one condition")
    given = [key for key, value in settings.items() if value is not None]
    if given and not any(isinstance(value, str) for value in conditions.values()):
        raise InputError(f"{given[0]} applies to named conditions only; set it in your own Steering")
    made = {}
    for name, value in conditions.items():
        if not (isinstance(name, str) and name.strip()):
            raise InputError(f"a condition's name must be text, not {name!r}")
        if not isinstance(value, Condition | Steering | str | None):
            raise InputError(f"condition {name!r} must be a Steering, a Condition, a preset's name or None")
        if isinstance(value, str):
            value = preset(value, **settings)
        made[name] = value if isinstance(value, Condition) else Condition(value)
    used = [part for c in made.values() if c.steering for part in (c.steering.direction, c.steering.signal)]
    for part in settings.get("fitted") or ():
        if not any(part is other for other in used):
            name = describe(part)["name"]
            raise InputError(f"no condition uses the fitted {name!r}; name one that does, or give it as the direction")
    return made
