"""How directions and signals are named in `run.json`, so that a run is resumed only with the same ones."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
import torch


def describe(part: object) -> dict[str, Any]:
    """A part's own description, or for a user's function its name and a digest of its code and data."""
    if hasattr(part, "describe"):
        return dict(part.describe())
    return {"name": getattr(part, "__name__", type(part).__name__), "digest": digest(part)}


def trained_on(part: object) -> frozenset[str]:
    """The keys of the questions whose labels the part has seen."""
    return frozenset(getattr(part, "trained_on", ()))


def uses_labels(part: object) -> bool:
    return bool(getattr(part, "uses_labels", False) or trained_on(part))


def digest(*values: object) -> str:
    hasher = hashlib.sha256()
    for piece in _pieces(values, depth=8):
        hasher.update(piece)
    return hasher.hexdigest()[:16]


def _pieces(value: object, depth: int) -> Iterator[bytes]:
    inner: list[object] = []
    if isinstance(value, torch.Tensor):
        yield value.detach().cpu().double().numpy().tobytes()
    elif isinstance(value, np.ndarray | np.generic):
        yield value.tobytes()
    elif isinstance(value, str | bytes | int | float | None):
        yield repr(value).encode()
    elif isinstance(value, Mapping):
        inner = [part for pair in value.items() for part in pair]
    elif isinstance(value, list | tuple):
        inner = list(value)
    elif isinstance(value, set | frozenset):
        inner = sorted(value, key=repr)
    elif isinstance(value, CodeType):
        inner = [value.co_code, value.co_names, value.co_consts]
    elif isinstance(value, partial):
        inner = [value.func, value.args, value.keywords]
    elif inspect.ismethod(value):
        inner = [value.__func__, value.__self__]
    elif inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        inner = [
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            used.nonlocals,
            sorted(used.globals.items()),
        ]
    elif isinstance(value, torch.nn.Module):
        inner = list(value.parameters())
    elif not (inspect.ismodule(value) or inspect.isclass(value)):
        inner = [
            type(value).__qualname__,
            getattr(value, "__dict__", None),
            inspect.getattr_static(value, "__call__", None),
        ]
    if depth:
        for part in inner:
            yield from _pieces(part, depth - 1)
