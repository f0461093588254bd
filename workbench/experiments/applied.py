"""Steering inside the user's own TransformerLens calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from workbench.engine.hooks import hooked
from workbench.engine.model import Network
from workbench.engine.resolve import resolve
from workbench.errors import InputError
from workbench.fitting.fit import fit
from workbench.steering.controls import scramble
from workbench.steering.directions import Contrast, Fixed, Labelled
from workbench.steering.operators import inject
from workbench.steering.steering import Steering


@contextmanager
def applied(steering: Steering, model: Any, start: int) -> Iterator[None]:
    direction = steering.direction
    if isinstance(direction, Contrast):
        raise InputError(
            "the contrast direction needs three streams, and your call runs one; use wb.capture or wb.generate, "
            "or the direction wb.Fixed()"
        )
    if steering.signal is not None:
        raise InputError(
            "a signal needs to know where the reply starts, which your call doesn't say; use wb.capture or wb.generate"
        )
    if isinstance(direction, Labelled):
        raise InputError("this direction has not been fitted; use wb.fit(model, steering, questions) in its place")
    if not isinstance(model, torch.nn.Module) or start < 0:
        raise InputError("`applied` takes the loaded model that you will call, and a start of 0 or more")
    network = Network(model)
    layers = resolve(steering, network).layers or ()
    vectors = fit(model, direction, layers=layers) if isinstance(direction, Fixed) else direction

    def steer(layer: int, states: Float[Tensor, "batch pos ..."]) -> Float[Tensor, "batch pos ..."]:
        vector = vectors.on(states.device)[layer]
        if steering.scramble is not None:
            vector = scramble(vector, layer, steering.scramble)
        # One position alone is a step of cached decoding, which lies past the prompt.
        first = start if states.shape[1] > 1 else 0
        steered = inject(states[:, first:], vector, steering.alpha, steering.operator)
        return torch.cat([states[:, :first], steered], 1)

    with hooked((network.point(layer, steering.site), partial(steer, layer)) for layer in layers):
        yield
