"""Reading signals at a layer, each once however many conditions use it, and checking what they return."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from jaxtyping import Float
from torch import Tensor

from workbench.engine.kernel import fast_matmul
from workbench.errors import InputError
from workbench.steering.controls import Schedule
from workbench.steering.signals import Signal
from workbench.steering.steering import Steering
from workbench.steering.view import View

_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Reading:
    """A scaled layer's signal and strengths over the reply so far. Both are 0 on padding."""

    uncertainty: Float[Tensor, "option pos"]
    alpha: Float[Tensor, "option pos"]


def read_signals(steerings: Mapping[str, Steering], views: Mapping[str, View]) -> dict[str, Reading]:
    known: dict[Hashable, Tensor] = {}
    readings = {}
    for name, steering in steerings.items():
        view, signal, scaling = views[name], steering.signal, steering.scaling
        assert signal is not None
        key = id(signal), id(view), scaling.running
        if key not in known:
            known[key] = _call(signal, replace(view, running=scaling.running), name)
        u = known[key]
        if isinstance(signal, Schedule):
            readings[name] = Reading(u.new_zeros(u.shape), u)
        else:
            readings[name] = Reading(u, scaling(u, view.mask).masked_fill(~view.mask, 0))
    return readings


def _call(signal: Signal, view: View, condition: str) -> Float[Tensor, "option pos"]:
    with fast_matmul():
        values = signal(view)
    if not isinstance(values, Tensor) or values.shape != view.mask.shape:
        got = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else f"a {type(values).__name__}"
        raise InputError(
            f"the signal of condition {condition!r} returned {got}, not an [option, pos] tensor "
            f"of shape {tuple(view.mask.shape)}"
        )
    return values.detach().to(view.mask.device).float().masked_fill(~view.mask, 0)


def check_readings(readings: Mapping[tuple[str, int], Reading]) -> tuple[str, int] | None:
    """Refuse values outside [0, 1], and give the condition and layer of the first that isn't finite."""
    for (condition, layer), reading in readings.items():
        if not reading.uncertainty.isfinite().all():
            return condition, layer
        low, high = map(float, reading.uncertainty.aminmax())
        if low < -_ROUNDING or high > 1 + _ROUNDING:
            raise InputError(
                f"the signal of condition {condition!r} returned {low if low < 0 else high:.4g} at layer {layer}; "
                "a signal lies in [0, 1]"
            )
    return None
