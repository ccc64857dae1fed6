"""A rank's gradient for one step: forward and backward over its micro-batches, compiled if that works."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from czlm.training import internals
from czlm.training.data.shapes import MicroBatch, Shapes
from czlm.training.engine import memory, probes
from czlm.training.engine.flat import FlatObjective, StepMetrics, add
from czlm.training.objective import Scalars

Forward = Callable[..., StepMetrics]


class Gradients:
    def __init__(self, module: FlatObjective) -> None:
        self.module = module
        self.obstacle: str | None = None
        """Why this rank has stopped compiling."""
        self.spare_copies = memory.MOMENT_COPIES + memory.EXCHANGE_COPIES
        """Of the weights, that the next update will allocate."""
        self._compiled: Forward | None = None
        self._sound_for: list[torch.Size] = []

    def of(
        self, micro_batches: Sequence[MicroBatch], scalars: Scalars, scale: int = 1
    ) -> tuple[StepMetrics, list[Tensor]]:
        """The metrics, and `scale` times the gradient of their loss, laid out like the flat parameters."""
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
        self.release()
        compiled = probes.compile_for(hardware.device, self.module.forward)
        self._compiled = forward = internals.tolerating_side_effects(compiled)
        # The compiler picks kernels by size, so only a trial at the real size shows a wrong one.
        with self._trial():
            try:
                _, found = self._accumulate(forward, [micro], scalars)
            except internals.CompileError as error:
                if memory.ran_out(error):
                    raise
                return probes.reason_of(error)
            quarters = Shapes(micro.batch.ids.numel() // 4).cut(micro.batch)  # Uncompiled takes more memory.
            _, expected = self._accumulate(self.module, quarters, scalars)
        obstacle = probes.gradient_obstacle(self.module.split(found), self.module.split(expected))
        del found, expected
        memory.free()
        self._sound_for = shapes
        return obstacle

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
    ) -> tuple[StepMetrics, list[Tensor]]:
        flats = list(self.module.flat)
        # Held until the passes are over, so that memory runs out here and not in the update.
        _for_update = flats[0].new_empty(self.spare_copies * sum(map(len, flats)))
        totals: StepMetrics = {}
        sums: list[Tensor] = []
        for micro in micro_batches:
            torch.compiler.cudagraph_mark_step_begin()
            metrics = forward(micro.to(flats[0].device), scalars)
            gradients = torch.autograd.grad(metrics["loss"], flats)
            if sums:
                sums = [total.add_(more, alpha=scale) for total, more in zip(sums, gradients, strict=True)]
            else:
                sums = [gradient * scale for gradient in gradients]  # A copy, which the next replay spares.
            totals = add(totals, metrics)
            del metrics, gradients
        return totals, sums
