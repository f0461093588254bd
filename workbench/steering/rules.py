"""From uncertainty to steering strength (thesis §3.3.2 and A.2 to A.4).

With `g = max(u − centre, 0)^γ`, and `clip` holding the result within the bounds:

multiplicative  `clip(c · g)`, with the one `c` per option that makes the span's mean α. Where no `c` can, the
                bounds win; where `g` is all zero, α. With running statistics, `clip(α · g_t / mean(g_1..t))`.
additive        `clip(α + g)`
max             `clip(max(α, g))`
gate            `clip(α)` where `g` is above the threshold, and `clip(0)` elsewhere

A negative α mirrors the positive one.
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from workbench.steering.spans import span_mean, span_median

Rule = Literal["multiplicative", "additive", "max", "gate"]
Centre = Literal["mean", "median"]

# Bisection runs on log c, over a range that takes any positive float64 to a bound, down to rounding error.
_LOG_RANGE = 800.0
_HALVINGS = 60


@dataclass(frozen=True)
class Scaling:
    alpha: float
    rule: Rule
    centre: Centre | None
    gamma: float
    bounds: tuple[float, float]
    threshold: float
    running: bool

    def __call__(
        self, uncertainty: Float[Tensor, "option pos"], mask: Bool[Tensor, "option pos"]
    ) -> Float[Tensor, "option pos"]:
        u, alpha = uncertainty.double(), abs(self.alpha)
        if self.centre is not None:
            u = u - (span_mean if self.centre == "mean" else span_median)(u, mask, self.running)
        g = u.clamp(min=0).pow(self.gamma).masked_fill(~mask, 0)
        if self.rule == "additive":
            strength = alpha + g
        elif self.rule == "max":
            strength = g.clamp(min=alpha)
        elif self.rule == "gate":
            strength = alpha * (g > self.threshold).double()
        else:
            mean = span_mean(g, mask, self.running)
            spread = alpha * g / mean if self.running else self._mean_preserving(g, mask)
            strength = torch.where(mean > 0, spread, alpha)
        return (math.copysign(1, self.alpha) * strength.clamp(*self.bounds)).float()

    def _mean_preserving(
        self, g: Float[Tensor, "option pos"], mask: Bool[Tensor, "option pos"]
    ) -> Float[Tensor, "option pos"]:
        log_g, total = g.log(), abs(self.alpha) * mask.sum(1, keepdim=True).double()
        log_c, step = torch.zeros_like(total), _LOG_RANGE
        for _ in range(_HALVINGS):
            step /= 2
            reached = (log_g + log_c).exp().clamp(*self.bounds).masked_fill(~mask, 0).sum(1, keepdim=True)
            log_c += step * torch.sign(total - reached)
        return (log_g + log_c).exp()
