"""A training's steps, and the learning rate in each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from czlm.training.settings import ModelSettings, TrainingSettings

Steps = int | NDArray[np.int64]


@dataclass(frozen=True)
class Schedule(ABC):
    """Steps count from 1: step N is the Nth update, and its checkpoint holds the weights after it."""

    seed: int
    model: ModelSettings
    settings: TrainingSettings
    steps: int
    warmup: int

    @property
    @abstractmethod
    def positions(self) -> int:
        """No sequence is longer."""

    @abstractmethod
    def tokens_until(self, step: int) -> int: ...

    @property
    @abstractmethod
    def peak_rate(self) -> float: ...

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
        return self.peak_rate * np.minimum(step / max(self.warmup, 1), falling)


def warmup_of(settings: TrainingSettings, steps: int) -> int:
    return min(steps // 10, 10_000) if settings.warmup_steps is None else settings.warmup_steps
