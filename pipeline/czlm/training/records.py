"""The files in the folder of a stage that trains, and readers that need no torch."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from czlm.training.divergence import Watch
from czlm_core.errors import InputError
from czlm_core.records import Frozen, Record

METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
CHECKPOINTS = "checkpoints"
PARENT = "parent"
"""In a branch, its copy of the checkpoint that it goes on from."""
STATE = "state.json"
HEALTH = "health.json"
DIVERGED = "diverged"

WATCHED = "watch_"
"""Before a task's name, the key of its score in the metrics."""

Metrics = dict[str, float]
"""A line of `metrics.jsonl`. Each has step, steps, loss, lr, tokens_per_second and seconds."""


class RollBack(Frozen):
    """A divergence, and what the run did differently after it."""

    step: int
    """In which it was noticed."""
    cause: str
    to: int
    """The step of the last healthy checkpoint; 0 if the run started again."""
    skip_from: int
    batches: int
    """So many are passed over, just before step `skip_from`."""
    peak_rate: float
    """For the steps after `to`."""
    lowered: bool
    attempt: int
    """At this place."""
    stopped: bool
    """The run stopped here, and left it to the user to go on."""
    seconds: float
    device_seconds: float

    def __str__(self) -> str:
        place = f"step {self.to:,}" if self.to else "the start"
        deeds = ["stopped"] * self.stopped + [f"rolled back to {place}"]
        deeds += [f"skipped {self.batches:,} batch{'es' * (self.batches > 1)}"] * bool(self.batches)
        deeds += [f"lowered the peak learning rate to {self.peak_rate:.2g}"] * self.lowered
        listed = " and ".join(filter(None, [", ".join(deeds[:-1]), deeds[-1]]))
        return f"At step {self.step:,} {self.cause}. Training {listed}."


class Health(Record):
    """`health.json`: what has gone wrong in a training. It exists only if something has."""

    remedy = "Delete it: the checkpoints hold the roll-backs too."

    training: str = ""
    """A digest of the settings and inputs that this belongs to."""
    roll_backs: tuple[RollBack, ...] = ()
    warnings: tuple[str, ...] = ()
    """From the latest measurement on held-out text."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        return cls.read(folder / HEALTH) if (folder / HEALTH).exists() else cls()

    def store(self, folder: Path) -> None:
        if self.roll_backs or self.warnings:
            self.write(folder / HEALTH)
        else:
            (folder / HEALTH).unlink(missing_ok=True)


class CheckpointState(Record):
    """A checkpoint's `state.json`. Each stage adds its settings."""

    step: int
    seconds: float
    device_seconds: float
    real_tokens: int = 0
    roll_backs: tuple[RollBack, ...] = ()
    """Those before it was written."""
    watch: Watch | None = None
    inputs: dict[str, str]
    """Digests of what was trained on."""
    files: dict[str, str] = {}
    """SHA-256 of the checkpoint's other files."""

    @property
    def lineage(self) -> object:
        """Equal for checkpoints that grew from the same first weights."""
        return self.inputs

    @classmethod
    def kept_in(cls, folder: Path) -> list[Self]:
        """Of a stage's checkpoints, newest first. Damage is reported when one is loaded, not here."""
        states = []
        for step in reversed(checkpoint_steps(folder)):
            try:
                states.append(cls.read(checkpoint_folder(folder, step) / STATE))
            except FileNotFoundError:
                continue
            except InputError as error:
                if error.__cause__ is None:  # Not damaged, but from a newer czlm.
                    raise
        return states


class TrainingSummary(Record):
    """Written when training starts, and again, with `final`, when it ends. Each stage adds its settings."""

    parameters: int
    """Of the released model."""
    device: str
    """This and the four fields after it describe the latest start."""
    ranks: int
    engine: str
    precision: str
    fast_paths: list[str] = []
    warnings: list[str] = []
    final: Metrics | None = None
    """The last line of `metrics.jsonl`; its `seconds` and `device_seconds` cover all starts."""


def read_metrics(folder: Path) -> Iterator[Metrics]:
    path = folder / METRICS
    if path.exists():
        with path.open("rb") as lines:
            # A kill, or a writer at work, can leave the last line unfinished.
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


def watched_scores(folder: Path) -> dict[str, dict[int, float]]:
    """By task and step."""
    scores = defaultdict[str, dict[int, float]](dict)
    for line in read_metrics(folder):
        for key in (key for key in line if key.startswith(WATCHED)):
            scores[key.removeprefix(WATCHED)][int(line["step"])] = line[key]
    return dict(scores)


def recent_metrics(folder: Path) -> list[Metrics]:
    """The last hundred or so whole lines, found without reading the file."""
    path = folder / METRICS
    if not path.exists():
        return []
    with path.open("rb") as stream:
        start = stream.seek(max(path.stat().st_size - 65_536, 0))
        return [json.loads(line) for line in stream.read().split(b"\n")[start > 0 : -1]]


def checkpoint_folder(folder: Path, step: int) -> Path:
    return folder / CHECKPOINTS / f"step-{step:08d}"


def checkpoint_steps(folder: Path) -> list[int]:
    """The steps of the kept checkpoints, oldest first."""
    names = (path.name.removeprefix("step-") for path in (folder / CHECKPOINTS).glob("step-*"))
    return sorted(int(name) for name in names if name.isdecimal())
