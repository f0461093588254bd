"""Choosing how to pack tokens for a model, by checking each way against the model's own forward pass.

Nothing is assumed of an architecture. A packing is used only if it reproduces the model's logits on sequences
that share prefixes, and a model that no packing reproduces is refused.
"""

import os
from dataclasses import dataclass
from typing import get_args
from weakref import WeakKeyDictionary

import numpy as np
import torch

from workbench.engine.layout import Layout, Memory, take
from workbench.engine.loading import Model
from workbench.engine.model import Network
from workbench.engine.packing import Packing
from workbench.engine.tree import Nodes, Tree
from workbench.errors import InputError
from workbench.steering.view import RESID

# The test suite compares these with Hugging Face at length, so a short check is enough for them.
TESTED = {"llama", "mistral", "qwen2", "qwen3", "gemma2", "phi3", "gpt2", "gpt_neox", "bloom"}

_SHORT_CHECK = 10
_BATCH_TOKENS = {"cpu": 1024}
_ACCELERATOR_BATCH_TOKENS = 8192

# For each model and state of its weights: whether a packing agreed, and up to what length it was tried.
_checked: WeakKeyDictionary[Model, dict[tuple[Packing, str], tuple[bool, int]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Plan:
    network: Network
    packing: Packing
    batch_tokens: int

    def layout(self, nodes: Nodes) -> Layout:
        return Layout(self.network, nodes, self.packing, self.batch_tokens)


def make_plan(network: Network, longest: int, decoding: bool = False) -> Plan:
    """The fastest packing that is right for sequences of up to `longest` tokens, or the one in `UAS_PACKING`."""
    if hooked := [name for name in network.user_hooks if "unembed" in name]:
        raise InputError(f"the hook on {hooked[0]} would be bypassed, since the output layer is computed in tiles")
    # Until it has freed a block this large, glibc returns each batch's memory to the system and faults it in again.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    tested = network.is_bridge and network.config.model_type in TESTED
    packings: list[Packing] = list(get_args(Packing))
    if decoding or not network.is_bridge or longest > network.window:
        packings.remove("tree")
    # Half precision is too coarse to show a small fault in an architecture that we don't know.
    if network.user_hooks or (network.is_bridge and not tested and network.dtype != torch.float32):
        packings = ["rows"]
    if (wanted := os.environ.get("UAS_PACKING", "auto")) != "auto":
        if wanted not in get_args(Packing):
            raise InputError(f"UAS_PACKING is {wanted!r}; it must be auto, tree, chains or rows")
        packings = [p for p in packings if get_args(Packing).index(p) >= get_args(Packing).index(wanted)]
    length = min(longest, _SHORT_CHECK) if tested or not network.is_bridge else longest
    known = {} if network.user_hooks else _checked.setdefault(network.model, {})
    tokens = _BATCH_TOKENS.get(network.device.type, _ACCELERATOR_BATCH_TOKENS)
    for packing in packings:
        # The plainer packings fetch a past for each of many more rows.
        plan = Plan(network, packing, tokens if packing == "tree" else tokens // 2)
        agrees, tried = known.get((packing, network.target.weights), (True, 0))
        if agrees and tried < length:
            agrees, _ = known[packing, network.target.weights] = _agrees(plan, length), length
        if agrees:
            return plan
    cause = "a hook on it" if network.user_hooks else "its architecture"
    raise InputError(f"{network.name} gives other logits when run block by block, so {cause} is not supported")


def _agrees(plan: Plan, length: int) -> bool:
    """Three sequences fork at different depths. The last is compared, since its nodes lie furthest apart."""
    network = plan.network
    ids = np.random.default_rng(0).integers(len(network.unembedding.weight), size=(3, length))
    ids[1:, : length // 4], ids[2, : length // 2] = ids[0, : length // 4], ids[1, : length // 2]
    tree = Tree.grow(ids.tolist(), [0, 0, 0])
    with network.frozen():
        expected = network.logits(torch.tensor(ids[2:], device=network.device))[0, -_SHORT_CHECK:].float()
        if not expected.isfinite().all():
            return plan.packing == "rows"  # nothing to compare with; the run itself will name the layer
        try:
            layout = plan.layout(Nodes.start(tree))
            states = layout.embed()
            for layer in range(network.n_layers):
                states = layout.run(layer, states, Memory())[RESID]
            logits = network.unembedding.logits(take(states, torch.tensor(tree.index[2, -_SHORT_CHECK:])))
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError, KeyError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            return False
    tolerance = 1e-3 if network.dtype == torch.float32 else 0.1
    return bool((logits.to(expected.device) - expected).norm() <= tolerance * expected.norm())
