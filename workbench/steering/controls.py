"""Stand-ins for a direction or a signal, which show how much of an effect is owed to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from workbench.steering.view import View


def scramble(direction: Float[Tensor, "*token width"], layer: int, seed: int) -> Float[Tensor, "*token width"]:
    """One random direction for the layer, as long as `direction` is at each token, or in each head."""
    generator = torch.Generator().manual_seed(seed * 10_000 + layer)
    unit = normalize(torch.randn(direction.shape[-1], generator=generator), dim=-1)
    return unit.to(direction.device) * direction.float().square().sum(-1, keepdim=True).sqrt()


@dataclass(frozen=True, eq=False)
class Schedule:
    """`α_t` given outright, in place of a signal and a rule: by layer, or by layer, question and option."""

    name: str
    strengths: Mapping[int, float | Mapping[tuple[int, int], Any]] = field(repr=False)

    @property
    def by_token(self) -> bool:
        return not all(isinstance(given, float) for given in self.strengths.values())

    def __call__(self, view: View) -> Float[Tensor, "option pos"]:
        given = self.strengths[view.layer]
        if isinstance(given, float):
            return torch.full_like(view.mask, given, dtype=torch.float32)
        rows = [torch.tensor(given[option], dtype=torch.float32) for option in view.options]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(view.mask.device)

    def describe(self) -> dict[str, Any]:
        return {"name": self.name}
