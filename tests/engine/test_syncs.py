"""On a GPU, reading a value back makes the host wait. That is checked here, on the CPU, by the calls that would."""

import pytest
import tiny
import torch
from torch.overrides import TorchFunctionMode

import workbench as wb
from workbench.engine.forward import Pass

READS = {"item", "tolist", "cpu", "numpy", "__bool__", "__float__", "__int__", "equal", "nonzero", "unique"}


class Spy(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls, self.reads = 0, []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.calls += 1
        masked = func.__name__ == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        if masked or func.__name__ in READS:
            self.reads.append(func.__name__)
        return func(*args, **(kwargs or {}))


@pytest.fixture
def spy(monkeypatch):
    """Watches each block, with its signal and its injection."""
    spy = Spy()
    for name in ("_advance", "_steer"):

        def watched(*args, method=getattr(Pass, name)):  # noqa: B008
            with spy:
                return method(*args)

        monkeypatch.setattr(Pass, name, watched)
    return spy


@pytest.mark.parametrize("condition", ["static", "entropy", "mahalanobis-add", "rauq-max", "probe-gate"])
def test_decoding_reads_nothing_back_between_the_first_block_and_the_last(model, spy, condition):
    wb.generate(model, tiny.REFERENCE, [condition], max_new_tokens=3, reference=tiny.REFERENCE)
    assert spy.calls > 1000
    assert spy.reads == []


def test_scoring_reads_back_as_often_for_eight_questions_as_for_two(model, spy):
    counts = []
    for size in (2, 8):
        spy.reads.clear()
        wb.score(model, tiny.REFERENCE[:size], ["static", "entropy"])
        counts.append(len(spy.reads))
    assert counts[0] == counts[1] > 0
