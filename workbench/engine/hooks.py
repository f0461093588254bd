"""Adding hooks to TransformerLens hook points, and removing exactly those again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

Hook = Callable[[Tensor], Tensor | None]


@contextmanager
def hooked(hooks: Iterable[tuple[Any, Hook]]) -> Iterator[None]:
    """Attach each function to its hook point. The user's own hooks stay, and their resets spare ours."""
    added = []
    try:
        for point, function in hooks:
            point.add_hook(lambda activation, hook, function=function: function(activation), is_permanent=True)
            added.append((point, point.fwd_hooks[-1]))
        yield
    finally:
        for point, handle in added:
            handle.hook.remove()
            point.fwd_hooks[:] = [other for other in point.fwd_hooks if other is not handle]
