"""A shortcut through DeBERTa's attention that changes no result.

Every layer projects and scores a table of 512 relative positions, however short the input. An input of
n tokens can only reach the middle 2n, and on a CPU the rest take much of the time.
"""

from typing import Any

import torch


def trim_positions(model: Any, length: int) -> None:
    """Drop, for good, the relative positions that no input of up to `length` tokens can reach."""
    if model.config.model_type != "deberta-v2" or not model.base_model.encoder.relative_attention:
        return
    encoder = model.base_model.encoder
    table = encoder.rel_embeddings.weight
    middle = len(table) // 2
    span = min(length, middle)
    encoder.rel_embeddings.weight = torch.nn.Parameter(table[middle - span : middle + span], requires_grad=False)
    for layer in encoder.layer:
        layer.attention.self.pos_ebd_size = span
