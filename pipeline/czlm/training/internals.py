"""Every private name of a library that training relies on. Tests notice when one of them changes.

`model/reference.py` is the one exception: it implements two of torch's private operators.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch._functorch.config
import torch.distributed as dist
import torch.nn.attention.varlen
from torch._dynamo.callback import callback_handler
from torch._dynamo.exc import TorchDynamoException

CompileError = TorchDynamoException
"""The compiler's errors have no public base class."""


def tolerating_side_effects(compiled: Callable[..., Any]) -> Any:
    """ModernBERT's attention sets a global and restores it, which breaks the graph in a recomputed layer."""
    return torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=True)(compiled)


@contextmanager
def after_each_compilation(callback: Callable[..., None], *, backward_too: bool) -> Iterator[None]:
    """No public hook tells a benchmark that compiling is over and the device is about to be used."""
    callback_handler.register_end_callback(callback)
    try:
        with torch._functorch.config.patch(force_non_lazy_backward_lowering=backward_too):
            yield
    finally:
        callback_handler.clear()


def cpu_has_bf16() -> bool:
    """Without one of these instruction sets bf16 is emulated, and slower than fp32."""
    return torch.cpu._is_amx_tile_supported() or torch.cpu._is_avx512_bf16_supported()


def keep_varlen_off_cudnn() -> None:
    """Boundaries are padded with empty sequences, which FlashAttention takes and cuDNN before 9.25 does not.

    From 2.14 on torch prefers cuDNN, and has no public switch.
    """
    torch.nn.attention.varlen._should_use_cudnn = lambda device_index: False  # type: ignore[assignment]


def abort_collectives() -> None:
    """Leave the process group at once. Under NCCL, the public way waits for all the other ranks."""
    dist.distributed_c10d._abort_process_group()


def ready_deepspeed(deepspeed: Any) -> None:
    # On a CPU this compiles for a minute, and a kill meanwhile leaves a lock that hangs the next start.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    # Its own copy of the world group would have another timeout, and would outlive this training.
    deepspeed.utils.groups._WORLD_GROUP = dist.group.WORLD


def hand_gradients(engine: Any, slices: list[torch.Tensor]) -> None:
    """Put a rank's slices of the averaged gradient where ZeRO's backward would leave them."""
    engine.optimizer.averaged_gradients = {number: [part] for number, part in enumerate(slices)}
