"""How directions and signals are named in `run.json`, so that a run is resumed only with the same ones."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
import torch

_RUN = 61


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


def checksum(tensor: torch.Tensor) -> bytes:
    """A digest that is quick enough for a whole model, and the same on every device.

    The tensor's bytes are summed where they lie, as integers, in runs of a prime number of words. One sum over all of
    them would miss a permutation, and would wrap to its old value when a block of weights is doubled or negated.
    """
    if tensor.is_meta:
        return b""
    flat = tensor.detach().reshape(-1)
    octets = (flat.clone() if flat.storage_offset() % 8 else flat.contiguous()).view(torch.uint8)
    whole = len(octets) - len(octets) % (8 * _RUN)
    sums = octets[:whole].view(torch.int64).view(-1, _RUN).sum(1) if whole else octets[:0]
    return hashlib.sha256(b"".join(part.cpu().numpy().tobytes() for part in (sums, octets[whole:]))).digest()


def digest(*values: object) -> str:
    hasher = hashlib.sha256()
    for piece in _pieces(values, depth=8):
        hasher.update(piece)
    return hasher.hexdigest()[:16]


def _pieces(value: object, depth: int) -> Iterator[bytes]:
    inner: list[object] = []
    if isinstance(value, torch.Tensor):
        yield checksum(value)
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
