"""Everything that decides what a run learns, and what each of its steps looks like."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from czlm.stages.pretrain import cost, rates
from czlm.stages.pretrain.phases import Phase, as_written, spliced
from czlm.stages.pretrain.settings import PretrainSettings, continued_rate
from czlm.stages.tokens.format import SourceSize
from czlm.training.schedule import Schedule, Steps, warmup_of
from czlm.training.settings import ModelSettings

FIRST_CHECK_STEPS, FIRST_CHECK_TOKENS = 300, 600_000


@dataclass(frozen=True)
class Plan(Schedule):
    settings: PretrainSettings
    vocab_size: int
    kept_rate: float | None = None
    """The peak rate of the checkpoints that this plan continues."""
    causal_steps: int = 0
    """In the first so many, an MLM model predicts the next token."""
    mix: Mapping[str, float] = field(default_factory=dict)
    """Each source's weight, until a phase changes it."""
    sizes: Mapping[str, SourceSize] = field(default_factory=dict)
    parent: "Plan | None" = None
    """Of a branch, the plan that took the steps up to `origin`."""

    @classmethod
    def of(cls, seed: int, model: ModelSettings, settings: PretrainSettings, vocab_size: int) -> Self:
        """Turn a budget into the most steps that it pays for, and settle the warm-up and the causal steps."""
        budget = settings.tokens or settings.flops or settings.steps

        def spent(steps: int, causal_steps: int, until: int) -> float:
            plan = cls(seed, model, settings, steps, 0, vocab_size, causal_steps=causal_steps)
            if settings.tokens:
                return plan.tokens_until(until)
            return plan.flops_until(until) if settings.flops else until

        def causal_in(steps: int) -> int:
            share = settings.causal_share * budget
            return bisect_right(range(1, steps), share, key=lambda count: spent(steps, count, count))

        steps = settings.steps
        if settings.tokens or settings.flops:
            steps = max(bisect_right(range(1, 10**12), budget, key=lambda n: spent(n, causal_in(n), n)), 1)
        warmup = warmup_of(settings, steps)
        return cls(seed, model, settings, steps, warmup, vocab_size, causal_steps=causal_in(steps))

    @cached_property
    def written_phases(self) -> list[Phase]:
        return as_written(self.settings, self.steps, self.mix, self.sizes)

    @cached_property
    def phases(self) -> list[Phase]:
        """As they are taken, from the first step of the first parent on."""
        written = self.written_phases
        own = spliced([replace(phase, causal=True) for phase in written], self.causal_steps, written)
        return spliced(self.parent.phases, self.origin, own) if self.parent else own

    @property
    def order_seed(self) -> int:
        """A branch keeps its parent's order of the text. Its own seed draws the masks."""
        return self.parent.order_seed if self.parent else self.seed

    @property
    def peak_rate(self) -> float:
        return self.kept_rate or self.settings.learning_rate or self.suited_rate * self.settings.rate_factor

    @property
    def decay_start(self) -> int:
        """A branch from the plateau decays from the full rate, however few steps it has."""
        return max(super().decay_start, min(self.origin, self.parent.decay_start) if self.parent else 0)

    def learning_rate(self, step: Steps) -> Any:
        own = super().learning_rate(step)
        return np.where(step > self.origin, own, self.parent.learning_rate(step)) if self.parent else own

    def skipped(self, step: int) -> int:
        return super().skipped(step) + (self.parent.skipped(step) if self.parent else 0)

    @cached_property
    def suited_rate(self) -> float:
        if self.model.init_from:
            return continued_rate(self.model)
        batch_tokens = self.tokens_until(self.steps) / self.steps
        return rates.learning_rate(self.model, self.settings, batch_tokens, self.steps)

    @cached_property
    def first_check(self) -> int:
        """The step by which a healthy run has left the unigram loss far behind."""
        enough_text = bisect_right(range(self.steps), FIRST_CHECK_TOKENS, key=self.tokens_until)
        return max(self.warmup, FIRST_CHECK_STEPS, enough_text)

    def measures(self, step: int) -> bool:
        return super().measures(step) or step == self.first_check

    def must_be_scored(self, step: int) -> bool:
        every = self.settings.watch_every
        return every is not None and step % every == 0

    def phase_start(self, step: int) -> int:
        """A larger batch alone leaves the loss comparable."""
        starts = [
            new.start
            for old, new in pairwise(phase for phase in self.phases if phase.steps_until(step))
            if old.problem != new.problem or new.rows < old.rows
        ]
        return max([*starts, self.settings.generator.warmup_steps if self.adversarial(step) else 0])

    def phase_at(self, step: int) -> Phase:
        return next(phase for phase in self.phases if phase.start < step <= phase.end)

    def first_row(self, step: int) -> int:
        """How many rows of this step's length came before it. Each length has its own order of rows."""
        length = self.phase_at(step).seq_len
        alike = [phase for phase in self.phases if phase.seq_len == length and phase.steps_until(step)]
        skipped = self.skipped(step) * max(phase.rows for phase in alike)
        return skipped + sum(phase.rows * phase.steps_until(step - 1) for phase in alike)

    def tokens_until(self, step: int) -> int:
        return sum(phase.batch_tokens * phase.steps_until(step) for phase in self.phases)

    def tokens_by_source(self) -> dict[str, tuple[float, int]]:
        """How many of each it trains on, and how many the source has."""
        found: dict[str, tuple[float, int]] = {}
        for phase in self.phases:
            for name, share in phase.shares.items():
                seen = share * phase.batch_tokens * phase.steps_until(self.steps)
                found[name] = found.get(name, (0, 0))[0] + seen, phase.sizes[name].tokens
        return found

    @property
    def passes(self) -> float:
        """How often it sees a token that it trains on, on average."""
        sources = self.tokens_by_source().values()
        return sum(seen**2 / size for seen, size in sources) / self.tokens_until(self.steps)

    def longest_row(self, step: int) -> int:
        return max(phase.seq_len for phase in self.phases if phase.steps_until(step))

    @property
    def positions(self) -> int:
        """At least 512, so that a table of positions has room for a longer phase that is added later."""
        return max(512, *(phase.seq_len for phase in self.written_phases))

    @property
    def generator(self) -> ModelSettings | None:
        return cost.generator_of(self.model, self.settings) if self.settings.objective == "rtd" else None

    @property
    def models(self) -> list[ModelSettings]:
        return [model for model in (self.model, self.generator) if model]

    @property
    def shapes_at(self) -> list[int]:
        return [phase.end for phase in self.phases if phase.end > self.origin]

    def parameters(self, model: ModelSettings) -> int:
        return cost.parameters(model, self.vocab_size, self.positions)

    def flops_per_token(self, phase: Phase) -> float:
        predicted = 1 if phase.causal else phase.mask_rate
        return cost.flops_per_token(self.model, self.settings, self.vocab_size, phase.seq_len, predicted)

    def flops_until(self, step: int) -> float:
        return sum(self.flops_per_token(s) * s.batch_tokens * s.steps_until(step) for s in self.phases)

    @property
    def flops(self) -> float:
        return self.flops_until(self.steps)

    def temperature(self, step: Steps) -> Any:
        """Of `gumbel` sampling; it falls geometrically."""
        first, last = self.settings.generator.temperature
        return first * (last / first) ** ((step - 1) / max(self.steps - 1, 1))

    def adversarial(self, step: Steps) -> Any:
        """Whether the generator is trained against the discriminator."""
        generator = self.settings.generator
        return (step > generator.warmup_steps) & (generator.training != "mle")


def shaping_keys(seed: int, model: ModelSettings, settings: PretrainSettings) -> dict[str, Any]:
    """The settings that shape the weights. A starting checkpoint counts by its content, elsewhere."""
    return {"seed": seed, "model": model.shape(), "pretrain": settings.shape()}
