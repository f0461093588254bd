"""What an injection does to a state. Scoring, generation, fitting and `Steering.applied` all call `inject`."""

from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

Operator = Literal["add", "project", "keep-norm"]


def inject(
    states: Float[Tensor, "*token width"],
    direction: Float[Tensor, "*#token width"],
    strength: Float[Tensor, "*#token 1"] | float,
    operator: Operator = "add",
) -> Float[Tensor, "*token width"]:
    """`add`: `h + α v`. `keep-norm`: that, scaled back to `h`'s length. `project`: `h − α (h · v̂) v̂`."""
    h, v = states.float(), direction.to(states.device, torch.float32)
    if operator == "project":
        unit = normalize(v, dim=-1)
        return (h - strength * (h * unit).sum(-1, keepdim=True) * unit).to(states.dtype)
    moved = h + strength * v
    if operator == "keep-norm":
        moved = normalize(moved, dim=-1) * h.norm(dim=-1, keepdim=True)
    return moved.to(states.dtype)
