"""A rank's gradient for one step: forward and backward over its micro-batches, compiled if that works."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from czlm.training import internals
from czlm.training.data.batch import with_other_ids
from czlm.training.data.shapes import MicroBatch, Shapes
from czlm.training.engine import gradient_check, memory, probes
from czlm.training.engine.flat import FlatObjective, StepMetrics, add
from czlm.training.objective import TRIAL, Scalars

Forward = Callable[..., StepMetrics]

CALLS_BEFORE_A_REPLAY = 2
"""A CUDA graph is warmed up in its first call and recorded in its second. Training runs on replays."""


class Gradients:
    def __init__(self, module: FlatObjective, spare_bytes: float, *, dropout: bool) -> None:
        """`spare_bytes` are what an update will allocate."""
        self.module, self.spare_bytes, self.dropout = module, spare_bytes, dropout
        self.obstacle: str | None = None
        """Why this rank has stopped compiling."""
        self._compiled: Forward | None = None
        self._sound_for: list[torch.Size] = []

    def of(
        self, micro_batches: Sequence[MicroBatch], scalars: Scalars, scale: int = 1
    ) -> tuple[StepMetrics, list[Tensor]]:
        """The metrics, and `scale` times the gradient of their loss as flat tensors in fp32."""
        if self.module.hardware.compiled and (obstacle := self._compile(micro_batches[0], scalars)):
            self.obstacle = obstacle
            self.stop_compiling()
        forward = self._compiled if self._compiled and self.module.hardware.compiled else self.module
        return self._accumulate(forward, micro_batches, scalars, scale)

    def stop_compiling(self) -> None:
        self.release()
        self.module.hardware = replace(self.module.hardware, compiled=False)

    def release(self) -> None:
        """Free the compiled graph. A CUDA graph holds the memory of a whole forward pass."""
        if self._compiled:
            self._compiled, self._sound_for = None, []
            torch.compiler.reset()
            memory.free()

    def _compile(self, micro: MicroBatch, scalars: Scalars) -> str | None:
        """Have a graph for these shapes, or say what is in the way. Earlier shapes never come back."""
        hardware = self.module.hardware
        shapes = [tensor.shape for tensor in (*micro.batch, *[micro.boundaries] * hardware.variable_length)]
        if shapes == self._sound_for:
            return None
        trial = scalars | {TRIAL: torch.ones_like(scalars[TRIAL])}
        # The compiler draws dropout's masks in its own way, so the strict check is of a graph without it.
        self.module.objective.train(not self.dropout)
        try:
            obstacle = self._build(micro, trial, gradient_check.ROUNDING_MARGIN)
        finally:
            self.module.objective.train()
        if self.dropout and not obstacle:
            obstacle = self._build(micro, trial, gradient_check.DROPOUT_MARGIN)
        memory.free()
        self._sound_for = shapes
        return obstacle

    def _build(self, micro: MicroBatch, scalars: Scalars, margin: float) -> str | None:
        """The compiler picks kernels by size, so only a trial at the real size shows a wrong one."""
        self.release()
        compiled = probes.compile_for(self.module.hardware.device, self.module.forward)
        self._compiled = compiled = internals.tolerating_side_effects(compiled)
        other = micro._replace(batch=with_other_ids(micro.batch))  # A replay must not reuse these.
        with self._trial():
            try:
                for _ in range(CALLS_BEFORE_A_REPLAY):
                    self._accumulate(compiled, [other], scalars)
                _, found = self._accumulate(compiled, [micro], scalars)
            except internals.CompileError as error:
                if memory.ran_out(error):
                    raise
                return probes.reason_of(error)
            # Uncompiled takes more memory, and fp32 more again.
            quarters, eighths = (Shapes(micro.batch.ids.numel() // n).cut(micro.batch) for n in (4, 8))
            _, uncompiled = self._accumulate(self.module, quarters, scalars, reserve=False)
            with self.module.in_fp32():
                _, exact = self._accumulate(self.module, eighths, scalars, reserve=False)
        split = self.module.split
        return gradient_check.obstacle(split(found), split(uncompiled), split(exact), margin)

    @contextmanager
    def _trial(self) -> Iterator[None]:
        """Leaves no trace. A matrix of zeros, such as a new detection head, hides the gradients below it."""
        device, weights = self.module.hardware.device, [flat.data for flat in self.module.flat]
        blank = [each for each in self.module.split(weights).values() if each.ndim > 1 and not each.any()]
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            try:
                for matrix in blank:
                    matrix.normal_(std=0.02)
                yield
            finally:
                for matrix in blank:
                    matrix.zero_()

    def _accumulate(
        self,
        forward: Forward,
        micro_batches: Sequence[MicroBatch],
        scalars: Scalars,
        scale: int = 1,
        *,
        reserve: bool = True,
    ) -> tuple[StepMetrics, list[Tensor]]:
        flats = list(self.module.flat)
        # Held until the passes are over, so that memory runs out here and not in the update.
        _for_update = flats[0].new_empty(round(self.spare_bytes) * reserve, dtype=torch.uint8)
        totals: StepMetrics = {}
        sums: list[Tensor] = []
        for micro in micro_batches:
            torch.compiler.cudagraph_mark_step_begin()
            metrics = forward(micro.to(flats[0].device), scalars)
            gradients = torch.autograd.grad(metrics["loss"], flats)
            if sums:
                sums = [total.add_(more, alpha=scale) for total, more in zip(sums, gradients, strict=True)]
            else:
                # A copy, which the next replay spares.
                sums = [gradient.to(torch.float32, copy=True).mul_(scale) for gradient in gradients]
            totals = add(totals, metrics)
            del metrics, gradients
        return totals, sums
