"""oneDNN's float32 linear kernel, on processors where it beats torch's default.

The swap is a `TorchFunctionMode`, so it ends with its `with` block and never touches a model or
copies a weight. Both kernels compute in float32; only the order of the sums differs.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from workbench.errors import InputError

_WINNING_RATIO = 1.15
_FEW_ROWS = 128

# oneDNN and torch each keep compiled code for 1,024 shapes, and nearly every batch has a new one. Scattered through the
# heap, that holds hundreds of megabytes. Both read their limit when they are first used.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


def _kernel(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return product


def _onednn(
    x: Float[Tensor, "*rows d_in"],
    weight: Float[Tensor, "d_out d_in"],
    bias: Float[Tensor, " d_out"] | None = None,
) -> Float[Tensor, "*rows d_out"]:
    # Given a strided slice, such as a bridge cuts from a joint QKV matrix, oneDNN is a thousand times slower.
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    rows = x.reshape(-1, x.shape[-1])
    if len(rows) > _FEW_ROWS or not weight.is_contiguous():
        return _kernel(x, weight, bias)
    # Each call rearranges the second operand first, so in a decoding step that had better be the activations.
    product = _kernel(weight, rows.contiguous(), None).T.reshape(*x.shape[:-1], -1)
    product = product.clone(memory_format=torch.contiguous_format)
    return product if bias is None else product.add_(bias)


class _Differentiable(torch.autograd.Function):
    """The same kernel, with a gradient for the input alone: the model's weights stay frozen."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return _onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor, None, None]:
        return _onednn(grads[0].contiguous(), ctx.weight.T), None, None


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = (_Differentiable.apply if x.requires_grad else _onednn)(x, weight, bias)
    return product


def _suits(x: Tensor, weight: Tensor) -> bool:
    return (
        type(weight) in (Tensor, torch.nn.Parameter)
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and weight.ndim == 2
        and x.numel() > 0
        and not (torch.is_grad_enabled() and weight.requires_grad)
    )


class OneDnn(TorchFunctionMode):
    """Sends float32 linear layers on the CPU to oneDNN, GPT-2's `addmm` form included."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is linear and not kwargs and _suits(args[0], args[1]):
            return _product(*args)
        if func is torch.addmm and not kwargs and args[0].ndim == 1 and _suits(args[1], args[2]):
            return _product(args[1], args[2].T, args[0])
        return func(*args, **(kwargs or {}))


@cache
def _onednn_wins() -> bool:
    if not (torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return False
    x, weight = torch.ones(256, 512, dtype=torch.float32), torch.ones(1024, 512, dtype=torch.float32)

    def seconds(kernel: Callable[[Tensor, Tensor], Tensor]) -> float:
        start = time.perf_counter()
        kernel(x, weight)
        return time.perf_counter() - start

    # On a busy machine, threads waiting for each other would decide the race.
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        default, onednn = zip(*((seconds(linear), seconds(_onednn)) for _ in range(10)), strict=True)
    finally:
        torch.set_num_threads(threads)
    return bool(min(default) > _WINNING_RATIO * min(onednn))


def fast_matmul() -> AbstractContextManager[object]:
    """Use whichever float32 kernel is faster here, or the one that `UAS_KERNEL` names."""
    choice = os.environ.get("UAS_KERNEL", "auto")
    if choice not in ("auto", "onednn", "torch"):
        raise InputError(f"UAS_KERNEL is {choice!r}; it must be auto, onednn or torch")
    return OneDnn() if choice == "onednn" or (choice == "auto" and _onednn_wins()) else nullcontext()
