"""Choosing attention heads."""

import numpy as np
from jaxtyping import Float


def top_heads(previous: Float[np.ndarray, "sequence head"], n: int = 3) -> list[int]:
    """The `n` heads that most often attend most to the previous token, ties going to the larger mean."""
    picks = np.bincount(previous.argmax(axis=1), minlength=previous.shape[1])
    return [int(head) for head in np.lexsort((-previous.mean(axis=0), -picks))[:n]]
