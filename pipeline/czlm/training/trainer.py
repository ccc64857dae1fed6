"""One rank's model, engine and data, put together."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from czlm import process
from czlm.training import snapshot
from czlm.training.data.batch import like
from czlm.training.data.counters import Purpose, keys
from czlm.training.data.loader import Loader, RankBatch
from czlm.training.data.shapes import MicroBatch, Shapes
from czlm.training.engine import memory
from czlm.training.engine.flat import FlatObjective, StepMetrics, add
from czlm.training.engine.gradients import Gradients
from czlm.training.engine.hardware import UNCOMPILED, Hardware, on_gpu_branch
from czlm.training.engine.plain import Engine
from czlm.training.engine.zero import ZeroEngine
from czlm.training.group import Group
from czlm.training.job import Job
from czlm.training.model import stock, tuning
from czlm.training.model.attention import use_packed_attention
from czlm.training.objective import Scalars
from czlm.training.records import checkpoint_folder

MOST_WORKERS = 4

log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, job: Job, group: Group, done: int = 0) -> None:
        """As it is after `done` steps."""
        self.job, self.plan, self.group = job, job.plan, group
        settings, checkpoint = job.plan.settings, checkpoint_folder(job.folder, done) if done else None
        hardware = Hardware.choose(job.plan, group)
        if group.device.type == "cpu":
            process.keep_freed_memory()
        torch.manual_seed(job.plan.seed)
        self.objective = job.objective(checkpoint)
        for model in self.objective.parts().values():
            use_packed_attention(model)
            tuning.tune(model, job.plan.positions)
            if settings.activation_checkpointing:
                stock.recompute_layers(model)
        self.module = FlatObjective(self.objective.train(), hardware, muon=settings.uses_muon)
        self.gradients = Gradients(self.module)
        self._sampler, heldout = self.objective.samplers(job, group.ranks)
        micro_tokens = settings.micro_batch_tokens or self._tokens_that_fit()
        self.engine = (ZeroEngine if settings.engine == "deepspeed" else Engine)(self.module, settings, group)
        if checkpoint:
            snapshot.load_moments(checkpoint, self.engine, done)
        shapes = partial(Shapes, micro_tokens, pin=group.device.type == "cuda")
        workers = min(process.cores(), MOST_WORKERS) if on_gpu_branch(group.device) else 0
        rows = self.objective.usual_rows(self._sampler) if hardware.compiled else None
        self.loader = Loader(self._sampler, shapes(rows=rows), workers)
        self.heldout_loader = Loader(heldout, shapes()) if heldout else None

    @property
    def hardware(self) -> Hardware:
        return self.module.hardware

    @property
    def setting(self) -> dict[str, Any]:
        """Where and how this start trains, for the summary."""
        hardware = self.hardware
        return {
            "device": hardware.name,
            "ranks": self.group.ranks.count,
            "engine": self.engine.name,
            "precision": hardware.precision,
            "fast_paths": hardware.fast_paths,
        }

    def announce(self, what: str, parameters: int, done: int) -> None:
        how = [self.hardware.name, self.engine.name, self.hardware.precision, *self.hardware.fast_paths]
        log.info(
            "%s: %s, %.1f M parameters, steps %d to %d; %d x %s",
            *(self.job.stage, what, parameters / 1e6, done + 1, self.plan.steps),
            *(self.group.ranks.count, ", ".join(how)),
        )

    def synchronise(self, own: RankBatch, votes: Sequence[bool] = ()) -> tuple[dict[str, float], list[bool]]:
        """A step's one small exchange: all ranks' counts, summed, and whether any rank cast each vote."""
        flags = [not own.shapes.settled(own.batch), self.gradients.obstacle is not None]
        *sums, unsettled, miscompiled = self.group.sum([*own.counts.values(), *votes, *flags])
        if unsettled:
            own.shapes.agree(own.batch, self.group)
        if miscompiled:
            obstacle, self.gradients.obstacle = self.group.first(self.gradients.obstacle), None
            self.gradients.stop_compiling()
            if self.group.ranks.leader:
                log.warning(UNCOMPILED, obstacle)
        return dict(zip(own.counts, sums, strict=False)), [bool(vote) for vote in sums[len(own.counts) :]]

    def step(self, step: int, own: RankBatch, totals: Mapping[str, float]) -> StepMetrics:
        """`totals` are the counts of every rank's batch, summed."""
        ranks, scalars = self.group.ranks, self.scalars(step, totals)

        prepare = self.objective.look_ahead(own, totals, self.module, self.group)

        def backward(micro_batches: list[MicroBatch]) -> tuple[StepMetrics, list[Tensor]]:
            if self.plan.model.dropout:
                torch.manual_seed(int(keys(self.plan.seed, Purpose.DROPOUT, step, ranks.rank)[0]))
            # The loss is already a part of the global mean, but the engines average over ranks.
            return self.gradients.of(prepare(micro_batches), scalars, scale=ranks.count)

        metrics, gradients = memory.halving(self.job.stage, own, backward)
        norm = self.engine.step(gradients, float(self.plan.learning_rate(step)))
        self.gradients.spare_copies = memory.EXCHANGE_COPIES
        return metrics | {"grad_norm": norm / ranks.count}  # Like the others, it is then summed over ranks.

    @torch.no_grad()
    def heldout(self, step: int) -> StepMetrics:
        """This rank's part of the metrics on held-out text."""
        assert self.heldout_loader
        own = self.heldout_loader.step(step)
        totals = dict(zip(own.counts, self.group.sum(list(own.counts.values())), strict=True))
        scalars = self.scalars(step, totals)
        prepare = self.objective.look_ahead(own, totals, self.module, self.group)

        def measure(micro_batches: list[MicroBatch]) -> StepMetrics:
            sums: StepMetrics = {}
            for micro in prepare(micro_batches):
                sums = add(sums, self.module.metrics(micro.to(self.group.device), scalars))
            return sums

        self.objective.eval()
        metrics = memory.halving(self.job.stage, own, measure)
        self.objective.train()
        return metrics

    def scalars(self, step: int, totals: Mapping[str, float]) -> Scalars:
        """A count of 0 becomes 1: its sum is 0 too."""
        values = {name: max(total, 1) for name, total in totals.items()} | self.objective.schedule_values(
            step
        )
        device = self.group.device
        host = torch.tensor([float(value) for value in values.values()], pin_memory=device.type == "cuda")
        on_device = (value.to(device, non_blocking=True, copy=True) for value in host)
        return dict(zip(values, on_device, strict=True))

    def tokens_within(self, free: int) -> int:
        """The largest micro-batch that every shape of batch can run in that many bytes."""
        return min(self._tokens_within(free, step) for step in self.plan.shapes_at)

    def _tokens_that_fit(self) -> int:
        if self.group.device.type == "cpu":
            return self.objective.cpu_tokens
        return self.group.least(self.tokens_within(torch.cuda.mem_get_info(self.group.device)[0]))

    def _tokens_within(self, free: int, step: int) -> int:
        batch, counts, _ = Loader(self._sampler, Shapes(0)).step(step)
        seq_len: int = batch.ids.shape[1]

        def forward(rows: int) -> object:
            (micro,) = Shapes(rows * seq_len).cut(like(batch, (field[[0] * rows] for field in batch)))
            return self.module.metrics(micro.to(self.group.device), self.scalars(step, counts))

        return (
            memory.rows_that_fit(self.module, forward, self.objective.logits_per_row(batch), free) * seq_len
        )
