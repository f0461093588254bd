import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.engine.packing import pack
from workbench.engine.tree import Nodes, Tree

sequences = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=40), min_size=1, max_size=8)


@settings(derandomize=True, deadline=None)
@given(sequences)
def test_a_tree_has_one_node_for_each_distinct_prefix(items):
    tree = Tree.grow(items, [0] * len(items))
    assert len(tree) == len({tuple(item[: n + 1]) for item in items for n in range(len(item))})
    assert [tree.tokens[row[row >= 0]].tolist() for row in tree.index] == items


@pytest.mark.parametrize("packing", ["tree", "chains", "rows"])
@settings(derandomize=True, deadline=None, max_examples=40)
@given(prompts=sequences, replies=sequences, budget=st.integers(1, 200))
def test_every_node_is_computed_once_and_sees_exactly_its_own_past(packing, prompts, replies, budget):
    follows = np.arange(len(replies)) % len(prompts)
    nodes = Nodes.start(Tree.grow(prompts, [0] * len(prompts))).then(
        Tree.grow(replies, follows.tolist()), follows[None]
    )
    computed = []
    for batch in pack(nodes, packing, budget):
        keys = batch.slots if batch.keys is None else batch.keys
        for row, query in zip(*np.nonzero(batch.keep), strict=True):
            slot, own = batch.slots[row, query], batch.own[row, query]
            seen = np.arange(keys.shape[1]) <= own
            if batch.mask is not None:
                seen = batch.mask[row, query] if packing == "tree" else seen & batch.mask[row]
            owner, position = nodes.owner[slot - nodes.first], batch.positions[row, query]
            assert nodes.tokens[keys[row, seen]].tolist() == (prompts[follows[owner]] + replies[owner])[: position + 1]
            assert (keys[row, own], keys[row, batch.previous[row, query]]) == (
                slot,
                nodes.paths[owner, position - 1],
            )
            computed.append(slot)
    assert computed == list(range(nodes.first, len(nodes.tokens)))
