"""Does what a run is missing: checks first, then each stage's passes, then its manifest."""

import logging
import time
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from czlm import console, recipe
from czlm.errors import InputError
from czlm.stages.inputs import INPUTS, InputFiles, large_ones
from czlm.stages.inventory import WRITTEN, Inventory
from czlm.stages.manifest import MANIFEST, Manifest, library_versions
from czlm.stages.stage import TRAIN, Pass, Workspace
from czlm.training.ranks import Ranks
from czlm.workflow.checks import LOG, check, check_folder, check_intact
from czlm.workflow.states import State, fingerprint_of, state_of
from czlm.workflow.units import Ledger
from czlm.workflow.wiring import STAGES, Run, ancestors
from czlm_core.files import json_digest, remove
from czlm_model.devices import check_grant, gpu_grant

WORK = ".work"
log = logging.getLogger(__name__)


def run_locally(run: Run, until: str = STAGES[-1], restart: str | None = None) -> None:
    check_folder(run.folder)
    on_gpu = [name for name in run.until(until) if run.stages[name].uses_gpu]
    if gpu_grant() and not all(state_of(run, name).finished for name in on_gpu):
        check_grant()
    if not (run.folder / recipe.STORED).exists():
        check(run, until, fetch=True)  # Wrong input leaves no folder behind.
    with exclusive(run.folder), console.logging_to(run.folder / LOG):
        if restart:
            discard(run, restart, until)
        if (run.folder / recipe.STORED).exists():
            _sweep(run, check(run, until, fetch=True))
        recipe.store(run.recipe, run.folder)
        reserve(run)
        for name in run.until(until):
            state = state_of(run, name)
            if state.finished:
                log.info("%s: %s", name, _standing(run, name, state))
                continue
            log.info("%s: %s", name, f"again, as {state.reason}" if state.reason else "starting")
            started, build = time.monotonic(), Build(run, name)
            for work in build.passes:
                build.run_pass(work.name)
            build.commit()
            log.info("%s: done in %s", name, console.duration(time.monotonic() - started))


def reserve(run: Run) -> None:
    for name, stage in run.stages.items():
        if run.owner_of(name) is run and Manifest.of(run.folder / name) is None:
            stage.reserve()


def discard(run: Run, first: str, until: str = STAGES[-1], awaited: Collection[str] = ()) -> None:
    """Delete a stage and those after it, once the recipe is known to be able to rebuild them."""
    check(run, until, first, fetch=True, awaited=awaited)
    for name in reversed(run.onward(first)):
        _drop_ledgers(run, name)
        run.inventory(name).clear()


def _sweep(run: Run, found: dict[str, State]) -> None:
    """Delete what a kill has left, where no job can be at work."""
    Inventory(run.folder, ()).sweep()
    for name in (name for name, state in found.items() if state.kind == "done"):
        _drop_ledgers(run, name)
        run.inventory(name).sweep()
        remove(run.folder / name / WRITTEN)


def _drop_ledgers(run: Run, name: str) -> None:
    for ledger in (run.folder / WORK / name).glob("[0-9a-f]" * 16):
        remove(ledger)
    with suppress(OSError):
        (run.folder / WORK / name).rmdir()


def _standing(run: Run, name: str, state: State) -> str:
    if state.kind == "reused":
        return f"reused {state.reason}"
    gone = run.inventory(name).missing(run.folder)
    return (
        f"up to date, though {len(gone)} of its files are gone, such as {gone[0]}" if gone else "up to date"
    )


def exclusive(folder: Path, name: str = "run") -> AbstractContextManager[object]:
    try:
        return FileLock(folder / WORK / f"{name}.lock").acquire(timeout=2)  # `czlm status` holds it briefly.
    except Timeout:
        raise InputError(
            f"Another czlm is at work in {folder}. Wait for it, or choose another --out."
        ) from None


class Build:
    """One stage on its way to a result. Any number of processes may hold one for the same stage."""

    def __init__(self, run: Run, name: str) -> None:
        for other in run.upstream[name]:
            if Manifest.of(run.folder_of(other)) is None:
                raise InputError(f"{name} needs the {other} stage. Run `czlm run --until {other}` first.")
        check_intact(run, name, ancestors(run.upstream, name))
        self.run, self.name, self.stage = run, name, run.stages[name]
        self.inventory = run.inventory(name)
        self.fingerprint = fingerprint_of(run, name)
        self.passes = self.stage.passes()
        # Units done under other settings, or for another division of the work, do not count.
        division = [(work.name, work.units) for work in self.passes]
        # Nor do those from before an edit that the fingerprint's samples can miss.
        large = large_ones(self.stage.input_files()).values()
        times = [path.stat().st_mtime_ns for files in large for path in files.values()]
        key = json_digest([json_digest(self.fingerprint.model_dump()), division, *times])
        folder = run.folder / WORK / name / key[:16]
        out = run.folder / name if self.stage.in_place else folder / "out"
        self.ledger = Ledger(folder, Workspace(out, folder / "scratch"))
        self.lock = FileLock(run.folder / WORK / f"{name}.commit.lock")

    def run_pass(self, name: str, units: Iterable[int] | None = None) -> None:
        """Do those of a pass's units, by default all, that are not done."""
        work = self.ready_pass(name)
        self.begin()
        self.ledger.run_units(work, range(work.units) if units is None else units, f"{self.name} {name}")

    def ready_pass(self, name: str) -> Pass:
        place = [work.name for work in self.passes].index(name)
        for earlier in self.passes[:place]:
            if self.ledger.pending(earlier):
                raise InputError(
                    f"{self.name}: the pass {earlier.name} is not finished. Run it before {name}."
                )
        return self.passes[place]

    def begin(self) -> None:
        """A stage that writes in place is no longer finished once it starts to change."""
        if not self.stage.in_place:
            return
        with self.lock:
            if (self.inventory.folder / MANIFEST).exists():
                self.stage.check()
            elif (self.inventory.folder / WRITTEN).exists():
                return
            self.inventory.check()
            self.inventory.open()

    def commit(self) -> bool:
        """Write the manifest and put the result in place, if every unit is done."""
        out = self.ledger.workspace.out
        with self.lock:
            if any(self.ledger.pending(work) for work in self.passes):
                return False
            remove(out / MANIFEST)
            built = Inventory(out, self.stage.files_in(out))
            built.sweep()
            if files := self.stage.input_files():
                InputFiles.of(files).write(out / INPUTS, indent=None)
            manifest = Manifest(
                stage=self.name,
                fingerprint=self.fingerprint,
                digest=self.stage.digest(out),
                versions=library_versions(),
                seconds={work.name: self.ledger.seconds(work) for work in self.passes},
                finished=datetime.now(UTC).isoformat(timespec="seconds"),
                files=built.stamps(everything=not self.stage.in_place),
            )
            if self.stage.in_place:
                self.inventory.close(manifest)
            else:
                self.inventory.install(out, manifest)
            _drop_ledgers(self.run, self.name)
        return True


def train_rank(run: Run, name: str) -> None:
    """Be one of the ranks that a scheduler started. Returns when the stage is finished."""
    if state_of(run, name).finished:
        return
    build, ranks, started = Build(run, name), Ranks.from_environment(), time.monotonic()
    work = build.ready_pass(TRAIN)
    if not ranks.leader:
        run.trainings[name].train(ranks)
        return
    with exclusive(run.folder):
        build.begin()
        run.trainings[name].train(ranks)
        build.ledger.mark(work, 0, time.monotonic() - started)
        build.commit()
