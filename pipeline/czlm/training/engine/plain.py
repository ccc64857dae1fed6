"""The engine of one process and of DDP.

An engine is handed a rank's finished gradient, once a step. So nothing before that involves another rank,
and a rank that runs out of memory can start its part again.
"""

from typing import Any

import torch
import torch.distributed as dist
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from czlm.training.engine.flat import ALIGNMENT, FlatObjective
from czlm.training.engine.muon import Muon
from czlm.training.group import Group
from czlm.training.settings import TrainingSettings

MOMENTS = ("exp_avg", "exp_avg_sq")
Moments = dict[str, list[Tensor]]
"""Each of Adam's moments, laid out like the flat parameters. Muon's momentum counts as a first moment."""


class Engine:
    def __init__(self, module: FlatObjective, settings: TrainingSettings, group: Group) -> None:
        self.module, self.settings, self.group = module, settings, group
        self.muon = Muon(module, settings.weight_decay, group) if module.matrices else None
        self.flat = decaying, others = module.flat[:2]
        self.optimizer = torch.optim.AdamW(
            [
                {"params": [decaying], "weight_decay": settings.weight_decay},
                {"params": [others], "weight_decay": 0.0},
            ],
            betas=settings.betas,
            eps=settings.epsilon,
            fused=True,
        )
        self.wrapped = self._wrap(_Weights(self.flat))
        module.share_storage()

    @property
    def name(self) -> str:
        return "DDP" if self.group.ranks.count > 1 else "one process"

    def step(self, gradients: list[Tensor], learning_rate: float) -> Tensor:
        """Average the ranks' gradients, clip and apply the result, and give its norm. It empties the list.

        Nothing here waits for the device.
        """
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = learning_rate
        loss = self.wrapped(gradients[:2])
        matrices = [self.muon.average(gradients[2])] if self.muon else []
        gradients.clear()  # Autograd copies a gradient that something else still holds.
        parts = self._exchange(loss)
        squares = self._total(torch.stack([_squares(part) for part in parts]).sum())
        norm = sum(map(_squares, matrices), squares).sqrt()
        scale = (self.settings.clip_norm / (norm + 1e-6)).clamp(max=1)
        for part in parts + matrices:
            part.mul_(scale)
        self._apply()
        if self.muon:
            self.muon.step(matrices[0], learning_rate)
        return norm

    def moments(self) -> Moments:
        """Whole, on every rank; all ranks must ask."""
        states = [self.optimizer.state[group["params"][0]] for group in self.optimizer.param_groups]
        moments = {
            name: [self._whole(state[name], flat) for state, flat in zip(states, self.flat, strict=True)]
            for name in MOMENTS
        }
        if self.muon:
            moments["exp_avg"].append(self.muon.whole_momentum())
        return moments

    def restore(self, moments: Moments, step: int) -> None:
        for number, group in enumerate(self.optimizer.param_groups):
            held = group["params"][0]
            state = {
                name: self._own_part(moments[name][number], held).to(held, copy=True) for name in MOMENTS
            }
            self.optimizer.state[held] = state | {"step": torch.tensor(float(step), device=held.device)}
        if self.muon:
            self.muon.restore(moments["exp_avg"][2])

    def _wrap(self, weights: nn.Module) -> Any:
        if self.group.ranks.count == 1:
            return weights
        # Without `cpu`, accelerate would silently run each rank on a CPU as a training of its own.
        exchange = DistributedDataParallelKwargs(gradient_as_bucket_view=True)
        wrapped = Accelerator(
            cpu=self.group.device.type == "cpu", mixed_precision="no", kwargs_handlers=[exchange]
        ).prepare(weights)
        if not isinstance(wrapped, DistributedDataParallel):
            raise RuntimeError(f"accelerate does not see the {self.group.ranks.count} ranks")
        if self.module.hardware.bf16_exchange:
            wrapped.register_comm_hook(dist.group.WORLD, _exchange_in_bf16)
        return wrapped

    def _exchange(self, loss: Tensor) -> list[Tensor]:
        """The parts of the averaged gradient that this rank applies."""
        loss.backward()
        return [flat.grad for flat in self.flat]

    def _total(self, of_own_parts: Tensor) -> Tensor:
        return of_own_parts

    def _apply(self) -> None:
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _own_part(self, whole: Tensor, held: Tensor) -> Tensor:
        return whole

    def _whole(self, own_part: Tensor, flat: Tensor) -> Tensor:
        return own_part


class _Weights(nn.Module):
    """What DDP and DeepSpeed wrap: a model whose loss has the gradients that it was given."""

    def __init__(self, flat: nn.ParameterList) -> None:
        super().__init__()
        self.flat = flat

    def forward(self, gradients: list[Tensor]) -> Tensor:
        loss: Tensor = _GivenGradients.apply(gradients, *self.flat)  # type: ignore[no-untyped-call]
        return loss


class _GivenGradients(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gradients: list[Tensor], *flats: Tensor) -> Tensor:
        context.gradients = list(gradients)
        return flats[0].new_zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *vars(context).pop("gradients")


def _squares(part: Tensor) -> Tensor:
    """In two rounds, since one fp32 sum over a hundred million squares drifts on a CPU."""
    rows, rest = part.flatten().split([part.numel() - part.numel() % ALIGNMENT, part.numel() % ALIGNMENT])
    return torch.cat([rows.view(-1, ALIGNMENT).norm(dim=1), rest]).square().sum()


def _exchange_in_bf16(group: Any, bucket: dist.GradBucket) -> Future[Tensor]:  # type: ignore[name-defined]
    """torch's hook under another name: by its own, DDP refuses it without NCCL, though gloo has bf16 too."""
    return bf16_compress_hook(group, bucket)
