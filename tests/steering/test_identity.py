import pytest
import torch

from workbench.steering.identity import checksum, describe


def test_a_users_signal_is_known_by_its_code_and_what_it_closes_over():
    def make(value):
        return lambda view: view.mask * value

    assert describe(make(0.5)) == describe(make(0.5))
    assert describe(make(0.5)) != describe(make(0.6))
    assert describe(make(torch.ones(2))) != describe(make(torch.zeros(2)))
    assert describe(lambda view: view.mask * 0.5) != describe(lambda view: view.mask * 0.6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("edit", [torch.neg, lambda x: 2 * x, lambda x: x.flip(0), torch.zeros_like])
@pytest.mark.parametrize(
    "block", [(slice(0, 64), slice(None)), (slice(None), slice(1, 2)), (slice(-2, None), slice(-2, None))]
)
def test_the_checksum_notices_the_edits_that_researchers_make(dtype, edit, block):
    weight = torch.randn(128, 1024, generator=torch.Generator().manual_seed(0)).to(dtype)
    edited = weight.clone()
    assert checksum(edited) == checksum(weight)
    edited[block] = edit(weight[block])
    assert checksum(edited) != checksum(weight)
