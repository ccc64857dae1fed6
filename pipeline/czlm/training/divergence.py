"""Notices that a training has diverged, and knows up to which step its weights were healthy.

It reads only the steps' metrics, and checkpoints carry its state. So every rank, and every restart,
comes to the same verdict at the same step. docs/training.md gives the rules in words.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from pydantic import BaseModel

WINDOW = 20
"""Steps whose median is a signal's level. A spike counts once it fills half of them."""
OPENING = 3
"""Steps at the start of a run that are taken as they come. Also the fewest that show more than noise."""
PATIENCE = 1000
"""Steps after which a loss that stays a little high no longer counts against the checkpoints."""
MEMORY = 100
"""Steps over which the noise is averaged."""
GRACE = 200
"""Steps that a model may spend at chance in a new phase, as with positions that it has never met."""


class Signal(NamedTuple):
    """A figure of one step that falls as the model learns."""

    value: float
    far: float
    """A rise that no healthy run shows, noise aside."""
    chance: float | None = None
    """What a model that ignores its input would score."""


@dataclass
class Diverged(Exception):
    step: int
    cause: str
    healthy: int
    """The last step whose weights can be trusted."""
    learned: bool
    """Whether the model had ever been clearly better than chance."""


class Level(BaseModel):
    """One signal, since the current phase began."""

    count: int = 0
    recent: list[float] = []
    best: float = 0
    noise: float = 0
    """The mean change from one step to the next."""
    far: float = 0
    gains: list[float] = []
    """Over chance on the same batch, in the recent steps. They vary less than the values do."""
    learned: bool = False
    fine_at: int
    """The last step in which it was close to its best."""
    suspect: bool = False

    @property
    def now(self) -> float:
        return median(self.recent)

    @property
    def tolerance(self) -> float:
        return self.far + 2 * self.noise

    @property
    def beside_chance(self) -> str:
        return f"{self.now:.3g}, where chance gives {self.now + median(self.gains):.3g}"

    def add(self, signal: Signal, opening: int) -> None:
        self.count, self.far = self.count + 1, signal.far
        if self.recent:
            # Capped, so that a divergence does not pass for noise.
            change = min(abs(signal.value - self.recent[-1]), self.tolerance)
            self.noise += (change - self.noise) / min(self.count - 1, MEMORY)
        if signal.chance is not None:
            self.gains = [*self.gains, signal.chance - signal.value][-WINDOW:]
        self.recent = [*self.recent, signal.value][-WINDOW:]
        if self.count <= opening:
            self.best = max(self.recent)
        elif self.count >= WINDOW:
            self.best = min(self.best, self.now)

    def beats_chance(self, by: float) -> bool:
        return not self.gains or median(self.gains) > by


class Watch(BaseModel):
    healthy: int = 0
    """The last step whose weights are known to be sound. It is the next step's loss that shows it."""
    phase: int = 0
    levels: dict[str, Level] = {}
    learned: list[str] = []
    """The signals that have been clearly better than chance, in any phase."""

    def add(self, step: int, phase: int, signals: Mapping[str, Signal]) -> None:
        """Raise `Diverged`, or note the step. Signals of different phases are not compared."""
        if phase != self.phase:
            self._require_no_spike(step - 1)
            self.phase, self.levels = phase, {}
        for name, signal in signals.items():
            self.require_finite(step, signal.value)
            level = self.levels.setdefault(name, Level(fine_at=step - 1))
            # A new phase's first step still has weights that were judged in the last.
            level.add(signal, 1 if phase else OPENING)
            if cause := self._judge(step, name, level):
                raise self._diverged(step, cause)
        fine_at = min((level.fine_at for level in self.levels.values() if level.suspect), default=step)
        self.healthy = max(self.healthy, fine_at - 1)

    def require_finite(self, step: int, value: float) -> None:
        if not math.isfinite(value):
            raise self._diverged(step, "the loss or its gradient was not finite")

    def require_learning(self, step: int) -> None:
        """For a rate that is far too high. Such a run can be at chance from its first steps on."""
        for name, level in self.levels.items():
            if not level.beats_chance(by=level.far):
                cause = f"{name} was still {level.beside_chance}"
                raise Diverged(step, cause, self.healthy, learned=False)

    def finish(self, step: int) -> None:
        self._require_no_spike(step)
        self.healthy = step

    def _require_no_spike(self, step: int) -> None:
        """One in the last steps of a phase has no time to fill the window."""
        for name, level in self.levels.items():
            if (last := min(level.recent[-OPENING:])) > level.best + level.tolerance:
                raise self._diverged(step, f"{name} rose from {level.best:.3g} to {last:.3g}")

    def _diverged(self, step: int, cause: str) -> Diverged:
        return Diverged(step, cause, self.healthy, bool(self.learned))

    def _judge(self, step: int, name: str, level: Level) -> str | None:
        at_chance = name in self.learned and not level.beats_chance(by=level.far / 4)
        # The median lags, so the latest steps count too.
        high = max(level.now, *level.recent[-OPENING:]) > level.best + level.tolerance / 2
        blank = level.learned and min(level.gains[-OPENING:], default=math.inf) < level.far / 4
        level.suspect = at_chance or high or blank
        level.fine_at = max(level.fine_at, step - PATIENCE) if level.suspect else step
        if level.count < WINDOW:
            return None
        if level.now > level.best + level.tolerance:
            return f"{name} rose from {level.best:.3g} to {level.now:.3g}"
        if at_chance and (level.learned or level.count >= GRACE):
            return f"{name} collapsed to {level.beside_chance}"
        if not level.learned and level.beats_chance(by=level.far + level.noise / 2):
            level.learned, self.learned = True, sorted({*self.learned, name})
        return None
