"""Statistics over a reply span: of the whole span, or running over the reply so far."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor


def span_mean(
    values: Float[Tensor, "option pos"], mask: Bool[Tensor, "option pos"], running: bool
) -> Float[Tensor, "option pos"]:
    sums, counts = values.masked_fill(~mask, 0).cumsum(1, dtype=torch.float64), mask.cumsum(1).clamp(min=1)
    means = (sums / counts).to(values.dtype)
    return means if running else means[:, -1:].expand_as(means)


def span_median(
    values: Float[Tensor, "option pos"], mask: Bool[Tensor, "option pos"], running: bool
) -> Float[Tensor, "option pos"]:
    """The median of an even count is the mean of the middle two."""
    length = values.shape[1]
    seen = mask[:, None]
    if running:
        seen = seen & torch.ones(length, length, dtype=torch.bool, device=mask.device).tril()
    ordered = torch.where(seen, values[:, None], torch.inf).sort(-1).values
    count = seen.sum(-1, keepdim=True)
    return ordered.gather(-1, torch.cat([(count - 1) // 2, count // 2], -1)).mean(-1).expand_as(values)


def smooth(values: Float[Tensor, "option pos"], decay: float) -> Float[Tensor, "option pos"]:
    """`u_t = decay · u_{t−1} + (1 − decay) · s_t`, starting from `u_0 = s_0`."""
    steps = torch.arange(values.shape[1], device=values.device)
    weights = (decay ** (steps[:, None] - steps).clamp(min=0).double()).tril()
    weights[:, 1:] *= 1 - decay
    return (values.double() @ weights.T).to(values.dtype)


def option_means(
    values: Float[Tensor, "option pos feature"], mask: Bool[Tensor, "option pos"]
) -> Float[Tensor, "option feature"]:
    """Each option's mean over the marked positions."""
    return values.masked_fill(~mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True)
