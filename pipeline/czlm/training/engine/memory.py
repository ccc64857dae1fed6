"""How many tokens one forward pass can take: an estimate, and what to do when it was too high."""

import gc
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from czlm.errors import Failure
from czlm.training.data.loader import RankBatch
from czlm.training.data.shapes import MicroBatch
from czlm.training.engine.flat import FlatObjective

HEADROOM = 1.5
"""For workspaces and fragments, and for held-out batches, which cannot use the CUDA graphs' memory."""

Result = TypeVar("Result")
log = logging.getLogger(__name__)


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


def rows_that_fit(module: FlatObjective, forward: Callable[[int], object], logits: float, free: float) -> int:
    """Measure `forward(rows)` on one row and on two, and extend the line to `free` bytes.

    The backward pass opens with two fp32 gradients of a row's `logits`, which can outweigh all that is kept.
    """
    one, two = (kept_bytes(module, partial(forward, rows)) for rows in (1, 2))
    return max(int((free - one) / ((two - one + 2 * 4 * logits) * HEADROOM)), 1)


def halving(stage: str, own: RankBatch, work: Callable[[list[MicroBatch]], Result]) -> Result:
    """Do `work` on the rank's micro-batches, and on smaller ones for as long as memory runs out.

    `work` must not talk to other ranks, which know nothing of a second attempt.
    """
    while True:
        try:
            return work(own.micro_batches)
        except Exception as error:
            if not ran_out(error):
                raise
        # Outside the handler, whose traceback holds the failed attempt's tensors.
        if not own.shapes.halve(own.batch):
            raise Failure(
                f"One sequence of {own.batch.ids.shape[1]} tokens does not fit the GPU's memory. "
                f"Set {stage}.activation_checkpointing=true, or use a larger GPU. The checkpoints are whole."
            )
        log.warning(
            "Out of memory: going on with micro-batches of %d tokens. What is learned does not change.",
            own.shapes.micro_tokens,
        )
        free()


def ran_out(error: BaseException) -> bool:
    """By its text, since the compiler, Triton and cuBLAS each raise an error of their own."""
    return any(sign in str(error) for sign in ("out of memory", "ALLOC_FAILED"))


def free() -> None:
    gc.collect()
    torch.cuda.empty_cache()
