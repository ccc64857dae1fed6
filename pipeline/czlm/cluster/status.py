"""Where a run stands: its stages, their jobs, and training. Needs neither Slurm nor the user's files."""

import fcntl
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Literal

from pydantic import BaseModel

import czlm_slurm
from czlm.cluster import graph
from czlm.training import records
from czlm.workflow import pilot
from czlm.workflow.checks import LOG
from czlm.workflow.comparison import is_evaluation
from czlm.workflow.runner import WORK
from czlm.workflow.states import Kind, State, states
from czlm.workflow.study import Study, run_folders
from czlm.workflow.wiring import JOBS, Run, open_run
from czlm_core.records import Record
from czlm_eval import RESULTS_FILE
from czlm_slurm import JobStatus

TREND_LINES = 10

StageState = Kind | Literal["pending", "running", "failed", "cancelled", "stopped"]


class Trend(BaseModel):
    """Of the loss, between the medians of two neighbouring stretches of logged steps."""

    change: float
    steps: int


class Training(BaseModel):
    stage: str
    step: int
    steps: int
    loss: float
    tokens_per_second: float
    seconds_left: float | None
    """Of training at the latest speed, without time in the queue."""
    checkpoint: int | None
    trend: Trend | None
    warnings: list[str]
    roll_backs: list[records.RollBack]
    scores: dict[str, dict[int, float]]
    """On the watched tasks, by step."""


class StageStatus(BaseModel):
    name: str
    state: StageState
    reason: str = ""
    log: Path | None = None
    jobs: list[JobStatus] = []


class RunStatus(Record):
    format: int = 2
    folder: Path
    stages: list[StageStatus]
    training: Training | None
    unanswered: str | None
    """Why Slurm could not be asked about jobs that may be live."""


class StudyStatus(Record):
    format: int = 2
    folder: Path
    runs: list[RunStatus]
    verdict: str | None = None
    """Of a pilot whose runs have ended."""


def status_in(folder: Path) -> RunStatus | StudyStatus:
    """Of a run, a study or an evaluation."""
    if Study.of(folder):
        runs = [status_of(open_run(run)) for run in run_folders(folder)]
        return StudyStatus(folder=folder.absolute(), runs=runs, verdict=pilot.verdict(folder))
    if not is_evaluation(folder):
        return status_of(open_run(folder))
    survey = czlm_slurm.survey(folder / JOBS)
    finished = (folder / RESULTS_FILE).exists() and all(job.state == "done" for job in survey.jobs)
    stage = _stage("eval", State("done" if finished else "missing"), survey.jobs)
    unanswered = None if finished else survey.unanswered
    return RunStatus(folder=folder.absolute(), stages=[stage], training=None, unanswered=unanswered)


def status_of(run: Run) -> RunStatus:
    # Jobs before stages: a job that is seen to be done has then left its manifest.
    survey = czlm_slurm.survey(run.folder / JOBS)
    stages = [
        _stage(name, state, [job for job in survey.jobs if graph.stage_of(job.name) == name])
        for name, state in states(run, inputs=False).items()
    ]
    under_way = any(stage.state in ("pending", "running") for stage in stages)
    if not under_way:
        _add_local_run(run.folder, stages)
    return RunStatus(
        folder=run.folder,
        stages=stages,
        training=_training(run, stages),
        unanswered=survey.unanswered if under_way else None,
    )


def _stage(name: str, state: State, jobs: Sequence[JobStatus]) -> StageStatus:
    # A failure is history once the stage has been finished or submitted again.
    newest = None if state.finished else max((int(job.script.parent.name) for job in jobs), default=None)
    jobs = [job for job in jobs if job.live or job.state == "done" or int(job.script.parent.name) == newest]
    status = StageStatus(name=name, state=state.kind, reason=state.reason, jobs=jobs)
    if not state.finished and (job := next((job for job in jobs if job.state != "done"), None)):
        status.state = "running" if job.state == "stopping" else job.state
        status.reason, status.log = job.cause, job.log
    return status


def _add_local_run(folder: Path, stages: Sequence[StageStatus]) -> None:
    """What `czlm run` is doing with the first unfinished stage, or why it ended there."""
    log = folder / LOG
    stage = next((stage for stage in stages if stage.state not in ("done", "reused")), None)
    if stage is None or not log.exists():
        return
    if _locked(folder / WORK / "run.lock"):
        stage.state, stage.reason, stage.log = "running", "", log
    elif stage.log is None or stage.log.stat().st_mtime < log.stat().st_mtime:
        last = log.read_text(encoding="utf-8", errors="replace").rstrip("\n").rpartition("\n")[2]
        if error := re.fullmatch(r"\S+ \S+ ERROR (.*)", last):
            stage.state, stage.reason, stage.log = "stopped", error[1], log


def _locked(path: Path) -> bool:
    """Opens for reading only, so that it works in a colleague's folder."""
    try:
        with path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _training(run: Run, stages: Sequence[StageStatus]) -> Training | None:
    """Of the first training that is under way or, if none is, of the last one."""
    lines = {name: found for name in run.trainings if (found := records.recent_metrics(run.folder_of(name)))}
    if not lines:
        return None
    name = next(
        (stage.name for stage in stages if stage.name in lines and stage.state != "done"), [*lines][-1]
    )
    line, health = lines[name][-1], records.Health.of(run.folder_of(name))
    step, steps, speed = int(line["step"]), int(line["steps"]), line["tokens_per_second"]
    return Training(
        stage=name,
        step=step,
        steps=steps,
        loss=line["loss"],
        tokens_per_second=speed,
        seconds_left=(steps - step) * line["tokens"] / step / speed if step and speed else None,
        checkpoint=max(records.checkpoint_steps(run.folder_of(name)), default=None),
        trend=_trend(lines[name]),
        warnings=list(health.warnings),
        roll_backs=list(health.roll_backs),
        scores=records.watched_scores(run.folder_of(name)),
    )


def _trend(lines: Sequence[records.Metrics]) -> Trend | None:
    if not (count := min(len(lines) // 2, TREND_LINES)):
        return None
    before, now = lines[-2 * count : -count], lines[-count:]
    change = median(line["loss"] for line in now) - median(line["loss"] for line in before)
    return Trend(change=round(change, 6), steps=int(now[-1]["step"] - before[-1]["step"]))
