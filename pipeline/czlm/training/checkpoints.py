"""Which checkpoint a run resumes from, when the next is due, and which are kept."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from czlm import stop
from czlm.errors import Failure, InputError
from czlm.training import snapshot
from czlm.training.job import Job
from czlm.training.records import (
    CHECKPOINTS,
    DIVERGED,
    METRICS,
    STATE,
    CheckpointState,
    Health,
    RollBack,
    checkpoint_folder,
    checkpoint_steps,
)
from czlm.training.trainer import Trainer
from czlm_core.files import remove

log = logging.getLogger(__name__)


def resume_point(job: Job) -> tuple[CheckpointState | None, tuple[RollBack, ...]]:
    """The newest sound checkpoint that the plan leads to, and the roll-backs that shape the steps from there.

    Later checkpoints are set aside, never deleted.
    """
    for leftover in (job.folder / CHECKPOINTS).glob(".*.partial"):
        remove(leftover)
    health = Health.of(job.folder)
    set_aside_diverged(job, health.roll_backs)  # A kill may have come between the record and the move.
    damaged: list[Path] = []
    superseded: list[Path] = []
    for step in reversed(checkpoint_steps(job.folder)):
        folder = checkpoint_folder(job.folder, step)
        if damage := snapshot.damage(folder, job.state_type):
            log.warning("%s is damaged: %s.", folder, damage)
            damaged.append(folder)
        elif not job.leads_to(state := job.state_type.read(folder / STATE)):
            superseded.append(folder)
        else:
            if superseded:
                # The roll-backs in a shorter run's decay are no part of this run, so their record goes first.
                (health := Health()).store(job.folder)
                _supersede(job, superseded)
            for checkpoint in damaged:
                _set_aside(job, checkpoint, "damaged")
            roll_backs = max(health.roll_backs, state.roll_backs, key=len)
            health.model_copy(update={"roll_backs": roll_backs}).store(job.folder)
            return state, roll_backs
    if superseded and not damaged and job.plan.origin:  # A longer branch, which had decayed from its start.
        (health := Health()).store(job.folder)
        _supersede(job, superseded)
    elif damaged or superseded:
        raise InputError(
            f"{job.folder / CHECKPOINTS} holds no checkpoint that can be used. "
            f"Restore one from a backup, or start again with --restart {job.stage}."
        )
    if health.training != job.identity:  # With no checkpoint to hold them, the settings were free to change.
        (health := Health()).store(job.folder)
    return job.first_state(), health.roll_backs


def set_aside_diverged(job: Job, roll_backs: Sequence[RollBack]) -> None:
    for state in job.state_type.kept_in(job.folder):
        if any(later.to < state.step for later in roll_backs[len(state.roll_backs) :]):
            _set_aside(job, checkpoint_folder(job.folder, state.step), DIVERGED)


def _supersede(job: Job, checkpoints: list[Path]) -> None:
    target, *_ = [_set_aside(job, checkpoint, "superseded") for checkpoint in checkpoints]
    log.info("%s: the shorter run's end is kept in %s", job.stage, target)
    for path in filter(Path.exists, (job.folder / name for name in (*job.exports, METRICS))):
        (shutil.copy if path.is_file() else shutil.move)(path, target)


def _set_aside(job: Job, checkpoint: Path, why: str) -> Path:
    target = job.folder / why / checkpoint.name
    while target.exists():
        target = target.with_name(f"{target.name}+")
    target.parent.mkdir(exist_ok=True)
    return checkpoint.rename(target)


class Checkpointer:
    """The leader writes in the background, one checkpoint at a time."""

    def __init__(self, trainer: Trainer, on_written: Callable[[int], None]) -> None:
        self.trainer, self.job, self.settings = trainer, trainer.job, trainer.plan.settings
        self.on_written = on_written
        self.milestones = set(self.settings.milestones)
        if self.settings.schedule == "wsd":  # It is extended from the step at which it began to decay.
            self.milestones.add(trainer.plan.decay_start)
        self._write_seconds = 0.0
        self._last_save = time.monotonic()
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None

    def due(self, step: int) -> bool:
        named = step in (*self.milestones, self.job.plan.steps) or self.job.plan.must_be_scored(step)
        return named or step % self.settings.checkpoint_every == 0

    def votes(self) -> list[bool]:
        """Whether this rank wants to stop, and whether it wants to save. The ranks agree before they act."""
        # Leave time for a checkpoint that is being written, and for the last one.
        out_of_time = time.time() + 2 * self._write_seconds >= self.job.deadline
        overdue = time.monotonic() - self._last_save >= self.settings.checkpoint_minutes * 60
        failed = self._writing is not None and self._writing.done() and self._writing.exception() is not None
        return [stop.requested() or out_of_time, overdue or failed]

    def save(self, step: int, progress: dict[str, Any]) -> None:
        self.wait()
        self._last_save = time.monotonic()
        job = self.job
        state = job.state(step=step, inputs=job.inputs, roll_backs=job.plan.roll_backs, **progress)
        write = snapshot.take(state, self.trainer.engine)
        if self.trainer.group.ranks.leader:
            self._writing = self._writer.submit(self._write, state, write)

    def wait(self) -> None:
        """Until the last checkpoint is on disk. If it could not be written, every rank raises."""
        self.trainer.group.on_leader(lambda: self._writing and self._writing.result())

    def close(self) -> None:
        """Let a checkpoint that is being written land, even when training has failed."""
        self._writer.shutdown()

    def _write(self, state: CheckpointState, write: Callable[[Path], None]) -> None:
        started, folder = time.monotonic(), self.job.folder
        try:
            write(new := checkpoint_folder(folder, state.step))
        except (OSError, SafetensorError) as error:
            raise Failure(
                f"Step {state.step} could not be saved in {folder / CHECKPOINTS}: {error}. "
                "The earlier checkpoints are whole. Free some space, and run the same command again."
            ) from error
        self._write_seconds = time.monotonic() - started
        self.on_written(state.step)
        # Only now, so that there is a good checkpoint at every moment.
        assert state.watch
        steps = checkpoint_steps(folder)
        last_healthy = [step for step in steps if step <= state.watch.healthy][-1:]
        for step in set(steps[: -self.settings.keep_checkpoints]) - {*self.milestones, *last_healthy}:
            old = checkpoint_folder(folder, step)
            # One that the user has put a file into stays.
            if all((new / file.name).exists() for file in old.iterdir()):
                remove(old.rename(old.with_name(f".{old.name}.partial")))
