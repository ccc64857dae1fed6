"""The DeepSpeed engine. Each rank keeps one slice of the fp32 weights and of the optimizer's state.

ZeRO updates that slice and sends it to the other ranks, in the precision that they compute in.
The flat matrices are laid out so that a slice holds whole ones, as Muon needs.
"""

import importlib
import logging
import os
import sys
from contextlib import redirect_stdout

import torch
from torch import Tensor

from czlm import process
from czlm.training import internals
from czlm.training.engine import probes
from czlm.training.engine.base import Engine, sum_of_squares


class ZeroEngine(Engine):
    zero = True

    @property
    def name(self) -> str:
        return f"DeepSpeed ZeRO-{self.wrapped.zero_optimization_stage()}"

    def _start(self, weights: list[Tensor]) -> None:
        import deepspeed

        internals.ready_deepspeed(deepspeed)
        # Its clipping and its timer would each wait for the device in every step.
        # It has no `bf16` section, which would round the norms too. ZeRO follows each parameter's own type.
        config = {
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": 1,
            "gradient_clipping": 0,
            "steps_per_print": sys.maxsize,
            "timers": {"throughput": {"enabled": False}},
            "zero_allow_untested_optimizer": True,
            "zero_optimization": {
                "stage": self.plan.settings.zero_stage,
                "compute_grad_norm": False,
                "contiguous_gradients": False,
            },
        }
        self.module.compute_with(self.module.rounded(weights))
        flat = self.module.flat
        self.optimizer = self._optimizer_of(list(flat))
        self.wrapped = deepspeed.initialize(model=flat, optimizer=self.optimizer, config=config)[0]
        self.module.compute_with([each.data for each in flat])  # It has moved them.

    def _exchange(self, gradients: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """ZeRO's own backward would all-reduce, which sends twice as much, or reduce once for each rank."""
        parts = []
        while gradients:
            parts.append(self.group.scatter_sum(self._to_send(gradients.pop(0))).float())
        return parts, self.group.add_up(sum_of_squares(parts))

    def _apply(self, parts: list[Tensor]) -> None:
        internals.hand_gradients(self.wrapped, parts)
        self.wrapped.step()


def import_obstacle(device: torch.device) -> str | None:
    """Import DeepSpeed, or say why that fails."""
    # sentence-transformers needs it. Once DeepSpeed shows, it asks accelerate for names that were left out.
    importlib.import_module("transformers.trainer")
    process.allow_deepspeed()
    os.environ.setdefault("DS_ACCELERATOR", device.type)
    try:
        with redirect_stdout(sys.stderr):  # It talks while it is imported, and its logger keeps the stream.
            importlib.import_module("deepspeed")
    except Exception as error:  # Without a CUDA toolkit it can raise an error of its own.
        process.hide_deepspeed()
        return probes.reason_of(error)
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    return None
