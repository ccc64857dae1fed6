"""The engine of one process and of DDP."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
from accelerate.state import AcceleratorState
from torch import Tensor

from czlm.pretrain.data.batches import Counts
from czlm.pretrain.data.feed import MicroBatch
from czlm.pretrain.engine.flat import ALIGNMENT, Figures, FlatObjective
from czlm.pretrain.group import Group
from czlm.pretrain.objectives.terms import Dials
from czlm.pretrain.settings import PretrainSettings

MOMENTS = ("exp_avg", "exp_avg_sq")
Moments = dict[str, list[Tensor]]
"""Each of Adam's moments, laid out like the flat parameters."""


class Engine:
    def __init__(self, module: FlatObjective, settings: PretrainSettings, group: Group) -> None:
        self.module, self.settings, self.group = module, settings, group
        decaying, others = module.flat
        self.optimizer = torch.optim.AdamW(
            [
                {"params": [decaying], "weight_decay": settings.weight_decay},
                {"params": [others], "weight_decay": 0.0},
            ],
            betas=settings.betas,
            eps=settings.epsilon,
            fused=True,
        )
        AcceleratorState._reset_state(reset_partial_state=True)  # It is global, and may be an earlier run's.
        # Left to itself on a CPU, accelerate would silently run each rank as a training of its own.
        PartialState(cpu=group.device.type == "cpu")
        self.accelerator = self._accelerator()
        self.wrapped: Any = self.accelerator.prepare(module, self.optimizer)[0]
        if self.accelerator.num_processes != group.ranks.count:
            raise RuntimeError(
                f"accelerate sees {self.accelerator.num_processes} of {group.ranks.count} ranks"
            )
        module.share_storage()

    @property
    def name(self) -> str:
        return "DDP" if self.group.ranks.count > 1 else "one process"

    def step(
        self, micro_batches: Sequence[MicroBatch], counts: Counts[Tensor], dials: Dials, rate: float
    ) -> Figures:
        """One update. Nothing here waits for the device."""
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = rate
        totals: Figures = {}
        for micro in micro_batches:
            if self.module.hardware.compiled:
                torch.compiler.cudagraph_mark_step_begin()
            figures = self._accumulate(micro.to(self.group.device), counts, dials, micro is micro_batches[-1])
            totals = {name: totals.get(name, 0) + figure.detach() for name, figure in figures.items()}
        # Like the other figures, the norm is then summed over the ranks.
        return totals | {"grad_norm": self._update() / self.group.ranks.count}

    def moments(self) -> Moments:
        """Whole, on every rank; all ranks must ask."""
        states = [self.optimizer.state[group["params"][0]] for group in self.optimizer.param_groups]
        return {name: [state[name] for state in states] for name in MOMENTS}

    def restore(self, moments: Moments, step: int) -> None:
        for number, group in enumerate(self.optimizer.param_groups):
            held = group["params"][0]
            state = {
                name: self._own_part(moments[name][number], held).to(held, copy=True) for name in MOMENTS
            }
            self.optimizer.state[held] = state | {"step": torch.tensor(float(step), device=held.device)}

    def _accelerator(self) -> Any:
        exchange = DistributedDataParallelKwargs(gradient_as_bucket_view=True)
        return Accelerator(
            cpu=self.group.device.type == "cpu", mixed_precision="no", kwargs_handlers=[exchange]
        )

    def _accumulate(self, micro: MicroBatch, counts: Counts[Tensor], dials: Dials, last: bool) -> Figures:
        self.accelerator.sync_gradients = last
        with nullcontext() if last else self._without_exchange():
            figures: Figures = self.wrapped(micro, counts, dials)
            # The loss is already a part of the global mean, but the engines average over ranks.
            self.accelerator.backward(figures["loss"] * self.group.ranks.count)
        return figures

    def _without_exchange(self) -> Any:
        return self.accelerator.no_sync(self.wrapped)

    def _update(self) -> Tensor:
        """Clip and apply the gradient, and give its norm."""
        # In two rounds, since one fp32 sum over a hundred million squares drifts on a CPU.
        norm: Tensor = torch.cat([p.grad.view(-1, ALIGNMENT).norm(dim=1) for p in self.module.flat]).norm()
        torch.nn.utils.clip_grads_with_norm_(self.module.flat, self.settings.clip_norm, norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return norm

    def _own_part(self, whole: Tensor, held: Tensor) -> Tensor:
        return whole
