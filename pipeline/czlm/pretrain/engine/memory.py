"""How many tokens one forward pass can take."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from czlm.pretrain.engine.flat import FlatObjective

CPU_TOKENS = 2048
"""Larger micro-batches are no faster on a CPU. A fixed size also keeps resumed runs bit-exact."""
HEADROOM = 1.5
"""For workspaces and fragments, and for held-out batches, which cannot use the CUDA graphs' memory."""


def kept_bytes(module: FlatObjective, forward: Callable[[], object]) -> int:
    """What a forward pass keeps for the backward pass, apart from the weights."""
    storages: dict[int, Tensor] = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = detached = tensor.detach()
        return detached

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        forward()
    for flat in module.flat:
        storages.pop(flat.untyped_storage().data_ptr(), None)
    return sum(tensor.untyped_storage().nbytes() for tensor in storages.values())


def rows_that_fit(module: FlatObjective, forward: Callable[[int], object], logits: float, free: int) -> int:
    """Measure `forward(rows)` on one row and on two, and extend the line to `free` bytes.

    The backward pass opens with two fp32 gradients of a row's `logits`, which can outweigh all that is kept.
    """
    one, two = (kept_bytes(module, partial(forward, rows)) for rows in (1, 2))
    # Still to come: two moments, the gradient, and three copies of it on its way to the other ranks.
    state = 6 * sum(flat.nbytes for flat in module.flat)
    return max(int((0.9 * free - state - one) / ((two - one + 2 * 4 * logits) * HEADROOM)), 1)
