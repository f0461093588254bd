from functools import reduce
from operator import add, iadd

import numpy as np
import pytest
import torch
from sklearn.covariance import LedoitWolf

from workbench.fitting.moments import Moments
from workbench.fitting.reference import _finish


@pytest.mark.parametrize(("count", "width"), [(20, 50), (400, 12), (3000, 40)])
@pytest.mark.parametrize("plus", [add, iadd])
def test_distances_from_streamed_moments_are_scikit_learns(count, width, plus):
    rng = np.random.default_rng(count)
    x = (rng.standard_t(5, (count, width)) @ rng.normal(size=(width, width)) + 30 * rng.normal(size=width)).astype("f")
    first, *rest = (Moments.of(torch.tensor(part)) for part in np.array_split(x, 3))
    gaussian, expected = _finish(("gaussian", 0), reduce(plus, rest, first)), LedoitWolf().fit(x.astype("d"))
    others = x[:9] + rng.normal(size=(9, width)).astype("f")
    np.testing.assert_allclose(gaussian.distance(torch.tensor(others)) ** 2, expected.mahalanobis(others), rtol=1e-3)
