"""One rank's model, engine and data, put together."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from czlm.pretrain import objectives, snapshot
from czlm.pretrain.data.batches import Counts
from czlm.pretrain.data.counters import Purpose, keys
from czlm.pretrain.data.feed import Feed, Share
from czlm.pretrain.data.store import Store
from czlm.pretrain.engine import memory
from czlm.pretrain.engine.flat import Figures, FlatObjective
from czlm.pretrain.engine.hardware import Hardware
from czlm.pretrain.engine.plain import Engine
from czlm.pretrain.engine.zero import ZeroEngine
from czlm.pretrain.group import Group
from czlm.pretrain.job import Job
from czlm.pretrain.model import start, stock
from czlm.pretrain.model.attention import take_packed_rows
from czlm.pretrain.objectives.terms import Dials, Objective
from czlm.pretrain.plan import Stretch


class Trainer:
    def __init__(self, job: Job, group: Group, checkpoint: Path | None = None) -> None:
        self.job, self.plan, self.group = job, job.plan, group
        settings = job.plan.settings
        self.hardware = Hardware.choose(job.plan, group)
        self.objective = snapshot.load_objective(checkpoint) if checkpoint else first_objective(job)
        for model in self.objective.parts().values():
            take_packed_rows(model)
            if settings.activation_checkpointing:
                stock.recompute_layers(model)
        self.module = FlatObjective(self.objective.train(), self.hardware)
        self.micro_tokens = settings.micro_batch_tokens or self._tokens_that_fit()
        self.engine = (ZeroEngine if settings.engine == "deepspeed" else Engine)(self.module, settings, group)
        if checkpoint:
            snapshot.load_moments(checkpoint, self.engine)
        self.feed = self._feed(Store(job.tokens, "train"), self.micro_tokens)
        heldout = Store(job.tokens, "heldout")
        self.has_heldout = bool(heldout.sources)
        self._heldout: Callable[[int], Share] = cache(self._feed(heldout, self.micro_tokens).heldout)

    def step(self, step: int, share: Share, totals: Sequence[float]) -> Figures:
        """`totals` are the counts of every rank's share, summed."""
        if self.plan.model.dropout:
            torch.manual_seed(int(keys(self.plan.seed, Purpose.DROPOUT, step, self.group.ranks.rank)[0]))
        counts, dials = self.scalars(step, totals)
        return self.engine.step(share.micro_batches, counts, dials, float(self.plan.learning_rate(step)))

    @torch.no_grad()
    def heldout(self, step: int) -> Figures:
        """This rank's part of the figures on held-out text, with what ignoring all context would score."""
        share = self._heldout(self.plan.stretch_at(step).seq_len)
        counts, dials = self.scalars(step, self.group.sum(share.counts))
        log_unigrams = start.log_unigrams(self.job.tokens).to(self.group.device)
        totals: Figures = {}
        self.objective.eval()
        for micro in (micro.to(self.group.device) for micro in share.micro_batches):
            unigram_loss = -(log_unigrams[micro.batch.targets] * micro.batch.masked).sum() / counts.masked
            figures = self.module.figures(micro, counts, dials) | {"unigram_loss": unigram_loss}
            totals = {name: totals.get(name, 0) + figure for name, figure in figures.items()}
        self.objective.train()
        return totals

    def scalars(self, step: int, totals: Sequence[float]) -> tuple[Counts[Tensor], Dials]:
        """A count of 0 becomes 1: its sum is 0 too."""
        values = [
            *(max(total, 1) for total in totals),
            self.plan.adversarial(step),
            self.plan.temperature(step),
        ]
        host = torch.tensor([float(value) for value in values], pin_memory=self.group.device.type == "cuda")
        *counts, adversarial, temperature = (
            value.to(self.group.device, non_blocking=True, copy=True) for value in host
        )
        return Counts(*counts), Dials(adversarial, temperature)

    def _feed(self, store: Store, micro_tokens: int) -> Feed:
        return Feed(
            store,
            self.job.mix,
            self.plan,
            self.group.ranks,
            micro_tokens,
            pin=self.group.device.type == "cuda",
        )

    def _tokens_that_fit(self) -> int:
        if self.group.device.type == "cpu":
            return memory.CPU_TOKENS
        return self.group.least(self.tokens_within(torch.cuda.mem_get_info(self.group.device)[0]))

    def tokens_within(self, free: int) -> int:
        """The largest micro-batch that every phase can run in that many bytes."""
        store, fits = Store(self.job.tokens, "train"), []
        for stretch in filter(lambda stretch: stretch.end > stretch.start, self.plan.stretches):

            def forward(rows: int, stretch: Stretch = stretch) -> object:
                micro = self._feed(store, rows * stretch.seq_len).sample(stretch, rows)
                return self.module.figures(micro.to(self.group.device), *self.scalars(1, [1, 1, 1]))

            logits = stretch.mask_rate * stretch.seq_len * self.plan.vocab_size
            fits.append(memory.rows_that_fit(self.module, forward, logits, free) * stretch.seq_len)
        return min(fits)


def first_objective(job: Job) -> Objective:
    """The same on every rank, since it follows from the seed."""
    torch.manual_seed(job.plan.seed)
    return objectives.build(
        job.plan,
        lambda _, shape, head: start.first_weights(
            shape, head, job.plan.positions, job.tokenizer, job.tokens
        ),
    )
