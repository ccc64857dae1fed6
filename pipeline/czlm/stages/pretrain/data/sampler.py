"""Which rows of a step belong to one rank."""

from dataclasses import dataclass, field

import numpy as np

from czlm.stages.pretrain.data.batches import Arrays, Batch, Batches
from czlm.stages.pretrain.data.order import Order, Reading
from czlm.stages.pretrain.data.store import Store
from czlm.stages.pretrain.phases import Phase
from czlm.stages.pretrain.plan import Plan
from czlm.training.ranks import Ranks

HELDOUT_MASK_RATE = 0.15
"""The same for every run, so that held-out losses can be compared."""


@dataclass(frozen=True)
class Sampler:
    """Every rank gets the same number of rows. Those that fill an uneven split count for nothing."""

    store: Store
    plan: Plan
    ranks: Ranks
    heldout: bool = False
    """Give the same rows and masks in every step of one length, whatever the seed and the phase's mix."""
    _batches: dict[int, Batches] = field(default_factory=dict)

    def step(self, step: int) -> Batch[Arrays]:
        plan, phase = self.plan, self.plan.phase_at(step)
        if phase.start not in self._batches:
            self._batches[phase.start] = self._batches_of(phase)
        batches = self._batches[phase.start]
        if self.heldout:
            first, mask_rate = 0, HELDOUT_MASK_RATE
            rows = min(batches.order.mixer.epochs.rows, max(plan.settings.heldout_tokens // phase.seq_len, 1))
        else:
            first, rows, mask_rate = plan.first_row(step), phase.rows, phase.mask_rate
        each = -(-rows // self.ranks.count)
        return batches.make(first + self.ranks.rank * each + np.arange(each), mask_rate, end=first + rows)

    def _batches_of(self, phase: Phase) -> Batches:
        plan, settings, gap = self.plan, self.plan.settings, 3 if self.plan.settings.two_segments else 2
        order_seed, seed = (0, 0) if self.heldout else (plan.order_seed, plan.seed)
        if phase.causal:
            settings = settings.model_copy(update={"objective": "causal", "two_segments": 0})
        return Batches(
            Order(self.store, self._readings(phase), order_seed, phase.seq_len, gap), seed, settings
        )

    def _readings(self, last: Phase) -> list[Reading]:
        """One for each change of the mix among the phases of this length, up to that one."""
        plan, sources = self.plan, self.store.sources
        if self.heldout:
            return [Reading(0, plan.mix if any(plan.mix.get(name, 1) for name in sources) else {}, sources)]
        readings: list[Reading] = []
        for phase in plan.phases:
            if phase.start <= last.start and phase.seq_len == last.seq_len:
                first_row = plan.first_row(phase.start + 1)
                reading = Reading(first_row, phase.weights, phase.sizes or sources, phase.prefer_long)
                if not readings or reading[1:] != readings[-1][1:]:
                    readings.append(reading)
        return readings
