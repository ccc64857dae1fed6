"""A training's steps, and the learning rate in each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from czlm.training.records import RollBack
from czlm.training.settings import ModelSettings, TrainingSettings

Steps = int | NDArray[np.int64]

FAR_OFF = 5
"""A learning rate that is this many times the suited one, or as many times less, wastes much of a run."""
LONG_RUN = 30
"""The peak rate times the steps. At 100, Muon's attention logits reach thousands under a decay of 0.01."""
FEWEST_TO_LEARN = 100
"""Steps. A shorter run may learn nothing at any rate."""


@dataclass(frozen=True)
class Schedule(ABC):
    """Steps count from 1: step N is the Nth update, and its checkpoint holds the weights after it."""

    seed: int
    model: ModelSettings
    settings: TrainingSettings
    steps: int
    warmup: int
    roll_backs: tuple[RollBack, ...] = field(default=(), kw_only=True)
    origin: int = field(default=0, kw_only=True)
    """The step that it starts after. A branch takes over the earlier ones from another run."""

    @property
    @abstractmethod
    def positions(self) -> int:
        """No sequence is longer."""

    @abstractmethod
    def tokens_until(self, step: int) -> int: ...

    @property
    def peak_rate(self) -> float:
        return self.settings.learning_rate or self.suited_rate

    @property
    @abstractmethod
    def suited_rate(self) -> float:
        """The peak rate of a recipe that sets none."""

    @property
    def weight_decay(self) -> float:
        if self.settings.weight_decay is not None:
            return self.settings.weight_decay
        return 0.1 if self.settings.uses_muon and self.peak_rate * self.steps > LONG_RUN else 0.01

    @cached_property
    def first_check(self) -> int:
        """The step by which a healthy run has left chance far behind."""
        return max(self.warmup, FEWEST_TO_LEARN)

    def far_too_fast(self, step: int) -> bool:
        """Whether the rate has been far too high in any step up to that one."""
        return bool(self.learning_rate(np.arange(1, step + 1)).max() > FAR_OFF * self.suited_rate)

    def must_have_learned(self, step: int) -> bool:
        """Whether a model that is still at chance after this step has been ruined by its rate."""
        return step == min(self.first_check, self.steps) >= FEWEST_TO_LEARN and self.far_too_fast(step)

    def phase_start(self, step: int) -> int:
        """Losses can be compared between the steps after that one."""
        return 0

    def skipped(self, step: int) -> int:
        """How many batches the roll-backs have passed over, before this step's."""
        total = skipped = 0
        for roll_back in self.roll_backs:
            total += roll_back.batches  # So that it gets past all that earlier attempts have read.
            skipped = total if step >= roll_back.skip_from else skipped
        return skipped

    def logs(self, step: int) -> bool:
        return step % self.settings.log_every == 0 or self.measures(step) or self.must_be_scored(step)

    def must_be_scored(self, step: int) -> bool:
        """Whether the user has asked for this step's scores on the watched tasks, whatever they cost."""
        return False

    def measures(self, step: int) -> bool:
        """Whether this step is followed by a measurement on held-out text."""
        return step % self.settings.heldout_every == 0 or step == self.steps

    def progress(self, step: int, real_tokens: int) -> dict[str, float]:
        """How much has been read, for the metrics. `real_tokens` leaves out padding."""
        return {"tokens": self.tokens_until(step)}

    @property
    def shapes_at(self) -> list[int]:
        """One step for each shape of batch."""
        return [1]

    @property
    def models(self) -> list[ModelSettings]:
        return [self.model]

    @property
    def decay_start(self) -> int:
        """The last step at the full learning rate."""
        if self.settings.schedule != "wsd":
            return self.warmup
        return max(self.steps - round(self.steps * self.settings.decay_share), self.warmup)

    def learning_rate(self, step: Steps) -> Any:
        """Zero falls just outside the run at either end, so that no step is wasted."""
        decayed = np.maximum(step - self.decay_start, 0) / (self.steps - self.decay_start + 1)
        falling = (1 + np.cos(np.pi * decayed)) / 2 if self.settings.schedule == "cosine" else 1 - decayed
        peak: Any = self.peak_rate
        for roll_back in self.roll_backs:
            peak = np.where(step > roll_back.to, roll_back.peak_rate, peak)
        return peak * np.minimum(step / max(self.warmup, 1), falling)


def warmup_of(settings: TrainingSettings, steps: int) -> int:
    return min(steps // 10, 10_000) if settings.warmup_steps is None else settings.warmup_steps
