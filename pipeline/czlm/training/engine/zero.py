"""The DeepSpeed engine: ZeRO-1 or 2, where each rank keeps one slice of Adam's moments.

DeepSpeed is given fp32 parameters and the objective casts for itself, as under the plain engine, so that
both compute the same thing.
"""

import logging
import os
import sys
from contextlib import redirect_stdout
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from czlm import process
from czlm.errors import InputError
from czlm.training import internals
from czlm.training.engine.plain import Engine


class ZeroEngine(Engine):
    @property
    def name(self) -> str:
        return f"DeepSpeed ZeRO-{self.wrapped.zero_optimization_stage()}"

    def _wrap(self, weights: nn.Module) -> Any:
        # DeepSpeed's clipping and its timer would each wait for the device in every step.
        config = {
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": 1,
            "gradient_clipping": 0,
            "steps_per_print": sys.maxsize,
            "timers": {"throughput": {"enabled": False}},
            "communication_data_type": "bf16" if self.module.hardware.bf16_exchange else "fp32",
            "zero_optimization": {
                "stage": self.settings.zero_stage,
                "reduce_bucket_size": sum(len(flat) for flat in self.flat),
                "compute_grad_norm": False,
                "reduce_scatter": False,  # Its all-reduce either way, with two more copies.
            },
        }
        deepspeed = _import_deepspeed(self.group.device)
        return deepspeed.initialize(model=weights, optimizer=self.optimizer, config=config)[0]

    def _exchange(self, loss: Tensor) -> list[Tensor]:
        self.wrapped.backward(loss)
        return internals.averaged_gradients(self.wrapped)

    def _total(self, of_own_parts: Tensor) -> Tensor:
        dist.all_reduce(of_own_parts)
        return of_own_parts

    def _apply(self) -> None:
        self.wrapped.step()

    def _own_part(self, whole: Tensor, held: Tensor) -> Tensor:
        ranks = self.group.ranks
        return F.pad(whole, (0, len(held) * ranks.count - len(whole))).view(ranks.count, -1)[ranks.rank]

    def _whole(self, own_part: Tensor, flat: Tensor) -> Tensor:
        whole = own_part.new_empty(self.group.ranks.count, len(own_part))
        dist.all_gather(list(whole), own_part)
        return whole.flatten()[: len(flat)]


def _import_deepspeed(device: torch.device) -> Any:
    process.allow_deepspeed()
    os.environ.setdefault("DS_ACCELERATOR", device.type)
    try:
        with redirect_stdout(sys.stderr):  # It talks while it is imported, and its logger keeps the stream.
            import deepspeed
    except Exception as error:
        raise InputError(
            f"DeepSpeed cannot be imported here ({error}). On a GPU node it needs a CUDA "
            "toolkit: load that module or set CUDA_HOME. Or set `engine: ddp`; checkpoints carry over."
        ) from error
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    internals.ready_deepspeed(deepspeed)
    return deepspeed
