"""Muon: momentum for the weight matrices, orthogonalised before it is applied.

ZeRO's slices would cut through matrices, and torch's own Muon wants a parameter for each and always computes
in bf16, which most CPUs emulate. So both engines leave the matrices to this class. Each rank owns a run of
whole matrices: it keeps their momentum, orthogonalises them, and sends the others the result.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from czlm.training.engine.flat import FlatObjective
from czlm.training.group import Group

MOMENTUM = 0.9
QUINTIC = 3.4445, -4.775, 2.0315
ITERATIONS = 5
ADAM_RMS = 0.2
"""About the size of an entry of AdamW's update. Scaled to it, Muon shares AdamW's rate and weight decay."""


class Share(NamedTuple):
    """One rank's matrices."""

    span: slice
    """Of the flat parameter."""
    shapes: Sequence[torch.Size]


class Muon:
    def __init__(self, module: FlatObjective, weight_decay: float, group: Group) -> None:
        self.weights, self.hardware = module.flat[-1].data, module.hardware
        self.weight_decay, self.group = weight_decay, group
        self.shares = divide(module.matrices, group.ranks.count)
        self.own = self.shares[group.ranks.rank]
        self.momentum = torch.zeros_like(self.weights[self.own.span])
        self._whole(self.weights)  # Unlike processors can draw unlike first weights.

    def average(self, gradient: Tensor) -> Tensor:
        """Over the ranks."""
        if self.group.ranks.count == 1:
            return gradient
        share = gradient.div_(self.group.ranks.count)
        return self.group.add_up(share.bfloat16() if self.hardware.bf16_exchange else share).float()

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        span, dtype = self.own.span, torch.bfloat16 if self.hardware.bf16 else torch.float32
        ahead = gradient[span].lerp(
            self.momentum.lerp_(gradient[span], 1 - MOMENTUM), MOMENTUM
        )  # Nesterov's.
        update = torch.zeros_like(self.weights, dtype=dtype)
        alike = [(shape, len(list(run))) for shape, run in groupby(self.own.shapes)]
        sizes = [count * shape.numel() for shape, count in alike]
        for (shape, _), given, out in zip(alike, ahead.split(sizes), update[span].split(sizes), strict=True):
            directions = orthogonalise(given.view(-1, *shape).to(dtype))
            out.view(-1, *shape).copy_(directions).mul_(ADAM_RMS * max(shape) ** 0.5)
        self.weights.mul_(1 - learning_rate * self.weight_decay).add_(
            self._whole(update), alpha=-learning_rate
        )

    def whole_momentum(self) -> Tensor:
        """All ranks must ask."""
        momentum = torch.zeros_like(self.weights)
        momentum[self.own.span] = self.momentum
        return self._whole(momentum)

    def restore(self, whole_momentum: Tensor) -> None:
        self.momentum.copy_(whole_momentum[self.own.span])

    def _whole(self, flat: Tensor) -> Tensor:
        """Fill in the other ranks' shares."""
        owners = [(rank, share) for rank, share in enumerate(self.shares) if share.shapes and self.group.host]
        for sending in [dist.broadcast(flat[share.span], rank, async_op=True) for rank, share in owners]:
            sending.wait()
        return flat


def orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz on [count, rows, columns]: the singular values go to about 1, and the vectors stay."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = QUINTIC
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def divide(shapes: Sequence[torch.Size], ranks: int) -> list[Share]:
    """Runs of matrices that take about equal work. With few matrices, some ranks get none."""
    work = np.array([shape.numel() * min(shape) for shape in shapes], float)
    firsts = np.searchsorted((work.cumsum() - work / 2) / work.sum(), np.arange(ranks + 1) / ranks)
    starts = np.cumsum([0, *(shape.numel() for shape in shapes)]).tolist()
    return [Share(slice(starts[first], starts[end]), shapes[first:end]) for first, end in pairwise(firsts)]
