"""One rank's model, engine and data, put together."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from czlm import process
from czlm.training import preflight, snapshot
from czlm.training.data.batch import Batch, like
from czlm.training.data.counters import Purpose, keys
from czlm.training.data.loader import Loader, RankBatch
from czlm.training.data.shapes import MicroBatch, Shapes
from czlm.training.engine import memory
from czlm.training.engine.flat import FlatObjective, StepMetrics, add, means
from czlm.training.engine.gradients import Gradients
from czlm.training.engine.hardware import UNCOMPILED, Hardware, on_gpu_branch
from czlm.training.group import Group
from czlm.training.job import Job
from czlm.training.model import fast_layers, stock
from czlm.training.model.attention import Layout, largest_logit, use_packed_attention
from czlm.training.objective import TRIAL, Scalars
from czlm.training.records import SUMMARY, TrainingSummary

MOST_WORKERS = 4

log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, job: Job, group: Group, done: int = 0, setup: preflight.Setup | None = None) -> None:
        """As it is after `done` steps."""
        self.job, self.plan, self.group, self.done = job, job.plan, group, done
        settings, checkpoint = job.plan.settings, job.checkpoint(done) if done else None
        hardware, engine = setup or preflight.check(job.plan, group)
        if group.device.type == "cpu":
            process.keep_freed_memory()
        torch.manual_seed(job.plan.seed)
        self.objective = job.objective(checkpoint)
        for model in self.objective.parts().values():
            use_packed_attention(model)
            fast_layers.tune(model, job.plan.positions)
            if settings.activation_checkpointing:
                stock.recompute_layers(model)
        self.module = FlatObjective(
            self.objective.train(), hardware, for_muon=settings.uses_muon, ranks=group.ranks.count
        )
        self.engine = engine(self.module, job.plan, group)
        if checkpoint:
            snapshot.load_moments(checkpoint, self.engine, done)
        spare_bytes = self.engine.footprint.update_bytes
        self.gradients = Gradients(self.module, spare_bytes, dropout=bool(job.plan.model.dropout))
        self._sampler, heldout = self.objective.samplers(job, group.ranks)
        micro_tokens = settings.micro_batch_tokens or self._tokens_that_fit()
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

    def announce(self, what: str, summary: TrainingSummary) -> None:
        summary.write(self.job.folder / SUMMARY)
        how = [summary.device, summary.engine, summary.precision, *summary.fast_paths]
        log.info(
            "%s: %s, %.1f M parameters, steps %d to %d; %d x %s",
            *(self.job.stage, what, summary.parameters / 1e6, self.done + 1, self.plan.steps),
            *(self.group.ranks.count, ", ".join(how)),
        )

    def stop_compiling(self) -> None:
        """On all ranks, once any has met an obstacle."""
        obstacle, self.gradients.obstacle = self.group.first(self.gradients.obstacle), None
        self.gradients.stop_compiling()
        if self.group.ranks.leader:
            log.warning(UNCOMPILED, obstacle)

    def step(self, step: int, own: RankBatch, totals: Mapping[str, float]) -> StepMetrics:
        """`totals` are the counts of every rank's batch, summed."""
        ranks, scalars = self.group.ranks, self.scalars(step, totals)
        self.objective.enter(step)
        prepare = self.objective.look_ahead(own, totals, self.module, self.group)

        def backward(micro_batches: list[MicroBatch]) -> tuple[StepMetrics, list[Tensor]]:
            if self.plan.model.dropout:
                torch.manual_seed(int(keys(self.plan.seed, Purpose.DROPOUT, step, ranks.rank)[0]))
            # The loss is already a part of the global mean, but the engines average over ranks.
            return self.gradients.of(prepare(micro_batches), scalars, scale=ranks.count)

        metrics, gradients = memory.halving(self.job.stage, own, backward)
        rate = float(self.plan.learning_rate(step))
        return metrics | self.engine.step(gradients, rate, measure=self.plan.logs(step))

    @torch.no_grad()
    def heldout(self, step: int) -> tuple[StepMetrics, float]:
        """This rank's part of the metrics on held-out text, and the largest attention logit of all ranks."""
        assert self.heldout_loader
        own = self.heldout_loader.step(step)
        totals = dict(zip(own.counts, self.group.sum(list(own.counts.values())), strict=True))
        scalars = self.scalars(step, totals)
        prepare = self.objective.look_ahead(own, totals, self.module, self.group)
        logits: list[Tensor] = []

        def watched(batch: Batch, layout: Layout) -> Any:
            def watch(*layer: Any) -> None:
                logits.append(largest_logit(batch.positions, *layer))

            return self.objective(batch, layout._replace(watch=watch), scalars)

        def measure(micro_batches: list[MicroBatch]) -> StepMetrics:
            sums: StepMetrics = {}
            for micro in prepare(micro_batches):
                sums = add(sums, means(self.module.call(watched, micro.to(self.group.device)), scalars))
            return sums

        self.objective.eval()
        metrics = memory.halving(self.job.stage, own, measure)
        self.objective.train()
        return metrics, max(self.group.each(max(map(float, logits), default=-torch.inf)))

    def widen(self) -> None:
        """After the last step: let the leader's stock models compute with the fp32 weights. All ranks ask."""
        self.gradients.release()
        if weights := self.engine.gather(self.engine.optimizer.weights):
            self.module.compute_with([flat.to(self.group.device) for flat in self.module.join(weights)])

    def close(self) -> None:
        """Another trainer, or fine-tuning, may follow in this process."""
        self.gradients.release()

    def scalars(self, step: int, totals: Mapping[str, float]) -> Scalars:
        """A count of 0 becomes 1: its sum is 0 too."""
        counts = {name: max(total, 1) for name, total in totals.items()}
        values = counts | self.objective.schedule_values(step) | {TRIAL: 0}
        device = self.group.device
        host = torch.tensor([float(value) for value in values.values()], pin_memory=device.type == "cuda")
        on_device = (value.to(device, non_blocking=True, copy=True) for value in host)
        return dict(zip(values, on_device, strict=True))

    def tokens_within(self, free: int) -> int:
        """The largest micro-batch that every shape of batch can run, if that many bytes are free now."""
        footprint = self.engine.footprint
        room = 0.9 * free - footprint.gradient_bytes - footprint.update_bytes
        return min(self._tokens_within(room, step) for step in self.plan.shapes_at)

    def _tokens_that_fit(self) -> int:
        if self.group.device.type == "cpu":
            return self.objective.cpu_tokens
        return self.group.least(self.tokens_within(torch.cuda.mem_get_info(self.group.device)[0]))

    def _tokens_within(self, free: float, step: int) -> int:
        batch, counts, _ = Loader(self._sampler, Shapes(0)).step(step)
        seq_len: int = batch.ids.shape[1]

        def forward(rows: int) -> object:
            (micro,) = Shapes(rows * seq_len).cut(like(batch, (field[[0] * rows] for field in batch)))
            return self.module.metrics(micro.to(self.group.device), self.scalars(step, counts))

        return (
            memory.rows_that_fit(self.module, forward, self.objective.logits_per_row(batch), free) * seq_len
        )
