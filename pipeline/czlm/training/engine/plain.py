"""The engine of one process and of DDP. Every rank does all of AdamW's work, and its share of Muon's."""

from typing import Any

import torch.distributed as dist
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn
from torch.autograd import Function
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from czlm.training.engine.base import Engine, sum_of_squares


class PlainEngine(Engine):
    zero = False

    @property
    def name(self) -> str:
        return "DDP" if self.group.ranks.count > 1 else "one process"

    def _start(self, weights: list[Tensor]) -> None:
        own = [self.group.own_slice(flat) for flat in weights[2:]]
        if self.module.hardware.bf16:
            own = [part.clone() for part in own]  # A view would keep the whole alive.
        self.optimizer = self._optimizer_of([nn.Parameter(flat) for flat in (*weights[:2], *own)])
        self._wrapped = self._wrap(_Weights(self.optimizer.weights[:2]))
        # accelerate may have moved them. What is not rounded shares its storage with the optimizer.
        wholes = [*(flat.data for flat in self.optimizer.weights[:2]), *weights[2:]]
        self.module.compute_with(self.module.rounded(wholes))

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

    def _exchange(self, gradients: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        loss = self._wrapped(gradients[:2])
        matrices = [self.group.add_up(self._to_send(gradient)).float() for gradient in gradients[2:]]
        gradients.clear()  # Autograd copies a gradient that something else still holds.
        loss.backward()
        others = [flat.grad for flat in self.optimizer.weights[:2] if flat.grad is not None]
        return [*others, *map(self.group.own_slice, matrices)], sum_of_squares(others + matrices)

    def _apply(self, parts: list[Tensor]) -> None:
        for weights, part in zip(self.optimizer.weights, parts, strict=True):
            weights.grad = part
        self.optimizer.step()
        self.optimizer.zero_grad()
        for weights, flat in zip(self.optimizer.weights, self.module.flat, strict=True):
            if len(weights) < len(flat):
                self.group.gather(self.group.own_slice(flat.data).copy_(weights.data), into=flat.data)
            elif weights.dtype != flat.dtype:
                flat.data.copy_(weights.data)


class _Weights(nn.Module):
    """What DDP wraps: a model whose loss has the gradients that it was given."""

    def __init__(self, flats: list[Tensor]) -> None:
        super().__init__()
        self.flat = nn.ParameterList(flats)

    def forward(self, gradients: list[Tensor]) -> Tensor:
        loss: Tensor = _GivenGradients.apply(gradients, *self.flat)  # type: ignore[no-untyped-call]
        return loss


class _GivenGradients(Function):
    @staticmethod
    def forward(context: Any, gradients: list[Tensor], *flats: Tensor) -> Tensor:
        context.gradients = list(gradients)
        return flats[0].new_zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *vars(context).pop("gradients")


def _exchange_in_bf16(group: Any, bucket: dist.GradBucket) -> Future[Tensor]:  # type: ignore[name-defined]
    """torch's hook under another name: by its own, DDP refuses it without NCCL, though gloo has bf16 too."""
    return bf16_compress_hook(group, bucket)
