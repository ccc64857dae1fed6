"""The output folder as a cache: one outcome for each unit, and the best fine-tuned model of each row."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from czlm_eval.units import Outcome


@dataclass(frozen=True)
class Slot:
    """Where one unit's work goes."""

    out: Path
    row: str
    """Shared by the units that differ only in seed, fold and rate."""
    key: str

    @property
    def record(self) -> Path:
        return self.out / "units" / f"{self.key}.json"

    @property
    def model(self) -> Path:
        return self.out / "models" / self.row / self.key

    def lock(self, name: str) -> FileLock:
        (self.out / "units" / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.out / "units" / ".locks" / name)

    def best_kept(self) -> tuple["Slot", Outcome] | None:
        """The row's kept model. A folder counts only once its unit's record is written."""
        slots = [Slot(self.out, self.row, folder.name) for folder in self.model.parent.glob("*")]
        finished = [(slot, Outcome.read(slot.record)) for slot in slots if slot.record.exists()]
        return max(finished, key=lambda pair: (pair[1].dev, pair[0].key), default=None)

    def commit(self, outcome: Outcome, save_model: Callable[[Path], None] | None = None) -> None:
        """Record the outcome, and keep its model if it beats the row's best on development data."""
        with self.lock(self.row):
            best = self.best_kept()
            # The key breaks ties, so that the order in which units end does not matter.
            wins = best is None or (outcome.dev, self.key) > (best[1].dev, best[0].key)
            if self.model.exists():
                shutil.rmtree(self.model)  # Left by a kill.
            if save_model and wins:
                self.model.mkdir(parents=True)
                save_model(self.model)
            outcome.write(self.record, indent=None)
            if save_model and wins:
                for folder in self.model.parent.iterdir():
                    if folder != self.model:
                        shutil.rmtree(folder)
