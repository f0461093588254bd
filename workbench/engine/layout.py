"""Running a block over a flat list of nodes, however they are packed, and tapping its hook points on the way."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int, Shaped
from torch import Tensor

from workbench.engine.calls import prepare
from workbench.engine.hooks import Hook, hooked
from workbench.engine.kernel import fast_matmul
from workbench.engine.model import Network
from workbench.engine.packing import Batch, Packing, pack
from workbench.engine.tree import Nodes
from workbench.errors import InputError
from workbench.steering.view import PATTERN, RESID


@dataclass
class Memory:
    """What one layer keeps of each slot: its key and value, or for plain rows its input."""

    stored: tuple[Tensor, ...] = ()
    capacity: int = 0

    def write(self, start: int, *parts: Shaped[Tensor, "node ..."]) -> None:
        stop = start + len(parts[0])
        if not self.stored or stop > len(self.stored[0]):
            grown = tuple(part.new_empty(max(stop, self.capacity), *part.shape[1:]) for part in parts)
            for new, old in zip(grown, self.stored, strict=False):
                new[: min(start, len(old))] = old[:start]
            self.stored = grown
        for store, part in zip(self.stored, parts, strict=True):
            store[start:stop] = part


def take(values: Shaped[Tensor, "item ..."], index: Int[Tensor, "..."]) -> Shaped[Tensor, "..."]:
    """`values[index]`, by the kernel that copies whole rows."""
    return values.index_select(0, index.to(values.device).flatten()).view(*index.shape, *values.shape[1:])


class _Part:
    """A batch, on the device and ready to run."""

    def __init__(self, network: Network, nodes: Nodes, batch: Batch) -> None:
        tensor = partial(torch.tensor, device=network.device)
        self.batch = batch
        self.start, self.size = int(batch.slots[batch.keep][0]), int(batch.keep.sum())
        self.keep = None if batch.keep.all() else tensor(np.flatnonzero(batch.keep))
        self.keys = None if batch.keys is None else tensor(batch.keys)
        self.sources = tensor(batch.slots - (0 if batch.keys is None else nodes.first))
        embeddings, self.call = prepare(network, batch, tensor(nodes.tokens[batch.slots]))
        self.embeddings = self.kept(embeddings)

    def kept(self, values: Shaped[Tensor, "row query ..."]) -> Shaped[Tensor, "node ..."]:
        return values.flatten(0, 1) if self.keep is None else take(values.flatten(0, 1), self.keep)

    def exchange(self, memory: Memory, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        assert self.keys is not None
        memory.write(self.start, self.kept(keys), self.kept(values))
        return take(memory.stored[0], self.keys), take(memory.stored[1], self.keys)

    def attention(
        self, pattern: Float[Tensor, "row head query key"], visible: Int[Tensor, "row query"]
    ) -> Float[Tensor, "row query head 3"]:
        """Each row of the pattern as three numbers, in the order of `Attention`'s fields."""
        weights = pattern.float().transpose(1, 2)
        places = torch.tensor(np.stack([self.batch.previous, self.batch.own], -1), device=weights.device)
        picked = weights.gather(3, places[:, :, None].expand(-1, -1, weights.shape[2], -1))
        nats = -weights.clamp(min=torch.finfo().tiny).log_().mul_(weights).sum(-1, keepdim=True)
        entropy = nats / visible.clamp(min=2).log()[..., None, None]
        return torch.cat([entropy.clamp(0, 1), picked], -1)


class Layout:
    def __init__(self, network: Network, nodes: Nodes, packing: Packing, batch_tokens: int) -> None:
        self.network, self.nodes, self.packing = network, nodes, packing
        self._parts = [_Part(network, nodes, batch) for batch in pack(nodes, packing, batch_tokens)]

    def embed(self) -> Float[Tensor, "node d_model"]:
        return torch.cat([part.embeddings for part in self._parts])

    def run(
        self,
        layer: int,
        states: Float[Tensor, "node d_model"],
        memory: Memory,
        taps: Collection[str] = (),
        edits: Mapping[str, Hook] | None = None,
    ) -> dict[str, Shaped[Tensor, "node ..."]]:
        """The block's output under `RESID`, and each tapped hook point's values. `edits` change the nodes there."""
        memory.capacity = max(memory.capacity, len(self.nodes.tokens))
        if self.packing == "rows":
            memory.write(self.nodes.first, states)
            states = memory.stored[0]
        found: dict[str, list[Tensor]] = defaultdict(list)
        for part in self._parts:
            hooks = list((edits or {}).items())
            hooks += [hook for name in taps if name != RESID for hook in _tap(part, name, found[name])]
            inputs = take(states, part.sources)
            with hooked((self.network.point(layer, name), hook) for name, hook in hooks), fast_matmul():
                found[RESID].append(part.kept(part.call(layer, inputs, partial(part.exchange, memory))))
        for name, values in found.items():
            if len(values) != len(self._parts):
                raise InputError(f"blocks.{layer}.{name} doesn't fire once in a pass of {self.network.name}")
        return {name: values[0] if len(values) == 1 else torch.cat(values) for name, values in found.items()}


def _tap(part: _Part, name: str, found: list[Tensor]) -> Iterator[tuple[str, Hook]]:
    if name != PATTERN:
        yield name, lambda values: found.append(part.kept(values))
        return
    # Visible keys are counted from the masked scores, since a sliding window hides some of a token's past.
    visible: list[Tensor] = []
    yield "attn.hook_attn_scores", lambda s: visible.append((s[:, 0] > torch.finfo(s.dtype).min / 2).sum(-1))
    yield name, lambda pattern: found.append(part.kept(part.attention(pattern, visible.pop())))
