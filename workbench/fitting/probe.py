"""Fitting the `probe` signal: a linear discriminant between the tokens of incorrect and of correct answers.

The shrinkage is chosen on inner folds of questions, and the same held-out scores set the calibration. All of it
follows from each fold's and class's moments, so no token's state is kept.
"""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import add

import torch
from jaxtyping import Float
from torch import Tensor

from workbench.data import Question
from workbench.engine.bench import Bench
from workbench.fitting.linear import INNER_FOLDS
from workbench.fitting.moments import Moments
from workbench.steering.probe import Probe, Readout
from workbench.steering.view import View

_SHRINKAGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

Classes = Sequence[Moments]  # correct, then incorrect


def fit_probe(
    bench: Bench, recipe: Probe, layers: Collection[int], questions: Sequence[Question]
) -> dict[int, Readout]:
    def moments(views: list[View]) -> list[Moments]:
        view = views[0]
        states = view.resid * view.in_answer[..., None]
        if recipe.pooled:
            states = states.cumsum(1) / view.in_answer.cumsum(1).clamp(min=1)[..., None]
        cells = [2 * (q % INNER_FOLDS) + (not questions[q].correct[option]) for q, option in view.options]
        cell = torch.tensor(cells, device=states.device)[:, None]
        return [Moments.of(states[view.in_answer & (cell == i)]) for i in range(2 * INNER_FOLDS)]

    totals: dict[int, list[Moments]] = {}
    for layer, parts in bench.observe(questions, layers, moments, title="Fitting the probe"):
        totals[layer] = list(map(add, totals[layer], parts)) if layer in totals else parts
    return {layer: calibrated([cells[i : i + 2] for i in range(0, len(cells), 2)]) for layer, cells in totals.items()}


def calibrated(folds: Sequence[Classes]) -> Readout:
    """Held-out scores are taken as two normal distributions of equal spread, so the log-odds are linear in them."""
    others = [_pooled([fold for fold in folds if fold is not held]) for held in folds]

    def held_out(shrinkage: float) -> Float[Tensor, " 3"]:
        found = []
        for training, (right, wrong) in zip(others, folds, strict=True):
            weight, middle = _discriminant(training, shrinkage)
            variance = weight @ (right.covariance + wrong.covariance) @ weight / 2
            centre = weight @ ((right.mean + wrong.mean) / 2 - middle)
            found.append(torch.stack([weight @ (wrong.mean - right.mean), variance, centre]))
        return torch.stack(found).mean(0)

    tried = {shrinkage: held_out(shrinkage) for shrinkage in _SHRINKAGES}
    best = max(tried, key=lambda shrinkage: float((tried[shrinkage][0] / tried[shrinkage][1].sqrt()).nan_to_num()))
    gap, variance, centre = tried[best]
    slope = (gap / variance).nan_to_num(posinf=0).clamp(min=0)
    weight, middle = _discriminant(_pooled(folds), best)
    return Readout((slope * weight).float().cpu(), (-slope * (weight @ middle + centre)).float().cpu())


def _pooled(folds: Sequence[Classes]) -> Classes:
    return [reduce(add, side) for side in zip(*folds, strict=True)]


def _discriminant(classes: Classes, shrinkage: float) -> tuple[Float[Tensor, " d"], Float[Tensor, " d"]]:
    right, wrong = classes
    within = (right.covariance + wrong.covariance) / 2
    ridge = shrinkage * within.diag().clamp(min=1e-12).diag()
    return torch.linalg.solve(within + ridge, wrong.mean - right.mean), (right.mean + wrong.mean) / 2
