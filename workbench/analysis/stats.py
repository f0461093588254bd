"""Intervals and tests. Every interval is a 95% one, and its unit is the question.

A share gets Wilson's score interval. A paired difference of shares gets Tango's score interval
(Statistics in Medicine 17, 1998), which keeps its width when no pair is discordant, and an exact McNemar
test. Anything else gets a seeded percentile bootstrap, expanded for small samples (Hesterberg, 2015).
"""

from collections.abc import Sequence
from functools import lru_cache
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

Z = NormalDist().inv_cdf(0.975)
RESAMPLES = 1000
FEWEST_TO_RESAMPLE = 10


class Estimate(NamedTuple):
    value: float
    low: float = np.nan
    high: float = np.nan

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def share(hits: Bool[np.ndarray, " question"]) -> Estimate:
    """The share of hits, with Wilson's interval."""
    n, p = len(hits), float(np.mean(hits))
    centre = (n * p + Z**2 / 2) / (n + Z**2)
    half = Z * sqrt(n * p * (1 - p) + Z**2 / 4) / (n + Z**2)
    return Estimate(p, max(min(centre - half, p), 0.0), min(max(centre + half, p), 1.0))


def paired_difference(fixed: int, broken: int, n: int) -> Estimate:
    """`(fixed - broken) / n`, with Tango's interval."""

    def rejected(delta: float) -> bool:
        linear = (2 * n - fixed + broken) * delta - fixed - broken
        root = sqrt(max(linear**2 + 8 * n * broken * delta * (1 - delta), 0))
        variance = (root - linear) / 2 + n * delta * (1 - delta)
        return (fixed - broken - n * delta) ** 2 > Z**2 * variance

    def limit(inside: float, outside: float) -> float:
        for _ in range(40):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if rejected(middle) else (middle, outside)
        return inside

    difference = (fixed - broken) / n
    return Estimate(difference, limit(difference, -1), limit(difference, 1))


def mcnemar(fixed: int, broken: int) -> float:
    """The exact two-sided p-value."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))


def holm(p_values: Sequence[float]) -> Float[np.ndarray, " test"]:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(stepped, 1)[np.argsort(order)])


@lru_cache(maxsize=4)
def resamples(n: int, seed: int = 0) -> Float[np.ndarray, "resample question"]:
    """How often each of `n` questions is drawn in each resample."""
    rng = np.random.default_rng(seed)
    weights = np.empty((RESAMPLES, n), dtype=np.float32)
    for row in weights:
        row[:] = np.bincount(rng.integers(n, size=n), minlength=n)
    weights.flags.writeable = False
    return weights


def resampled(value: float, replicates: Float[np.ndarray, " resample"], n: int) -> Estimate:
    """`value` with the interval that its replicates give; none where `n` questions are too few."""
    from scipy.special import stdtrit

    replicates = replicates[np.isfinite(replicates)]
    if n < FEWEST_TO_RESAMPLE or len(replicates) < RESAMPLES / 2:
        return Estimate(value)
    tail = NormalDist().cdf(-sqrt(n / (n - 1)) * stdtrit(n - 1, 0.975))
    low, high = np.quantile(replicates, [tail, 1 - tail])
    return Estimate(value, min(float(low), value), max(float(high), value))


def mean(values: Shaped[np.ndarray, " question"]) -> Estimate:
    """The mean of one value per question, leaving out those that are missing."""
    known = np.isfinite(values)
    return ratio(np.where(known, values, 0), known)


def means(values: Float[np.ndarray, "question column"]) -> list[Estimate]:
    """The mean of each column, where no value is missing."""
    n = len(values)
    replicates = values.T.astype(np.float32) @ resamples(n).T / n
    return [resampled(float(v), drawn, n) for v, drawn in zip(values.mean(axis=0), replicates, strict=True)]


def ratio(totals: Shaped[np.ndarray, " question"], counts: Shaped[np.ndarray, " question"]) -> Estimate:
    """`sum(totals) / sum(counts)`: a mean over tokens or options, whose interval resamples questions."""
    if not counts.any():
        return Estimate(np.nan)
    top, bottom = (resamples(len(totals)) @ np.stack([totals, counts], axis=1).astype(np.float32)).T
    with np.errstate(invalid="ignore"):
        return resampled(float(totals.sum() / counts.sum()), top / bottom, int(np.count_nonzero(counts)))


def seeded_folds(n: int, folds: int, seed: int = 0) -> Int[np.ndarray, " question"]:
    """A fold for each of `n` questions, in sizes as equal as can be."""
    return np.random.default_rng(seed).permutation(n) % folds
