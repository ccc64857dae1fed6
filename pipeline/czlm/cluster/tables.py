"""Submissions and statuses as the terminal shows them."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.table import Column, Table
from rich.text import Text

from czlm import console
from czlm.cluster.status import RunStatus, StageStatus, StudyStatus, Training
from czlm.cluster.submit import Submitted
from czlm_slurm import Job, JobStatus
from czlm_slurm.jobs import CHAIN_SCRIPT

SCORES_SHOWN = 4
STYLES = {"done": "green", "reused": "green", "running": "cyan", "failed": "red", "stopped": "red"}


def show_submitted(runs: Sequence[Submitted], out: Path) -> None:
    if not any(run.new or run.kept for run in runs):
        console.out.print("Nothing to queue: everything is up to date.")
        return
    in_study = runs[0].folder != out.absolute()
    table = Table(Column("job", overflow="fold"), "id", "asks for", box=None, pad_edge=False)
    for run in runs:
        if in_study:
            table.add_row(
                Text(run.folder.name, style="bold"), "", "" if run.new or run.kept else "up to date"
            )
        for kept in run.kept:
            table.add_row(kept.name, str(kept.id), f"already {kept.state}")
        if run.new:
            for job in run.new.jobs:
                table.add_row(job.name, str(run.new.ids.get(job.name, "-")), _request(job))
    console.out.print(table)
    advice = f"Follow it with: czlm status {shlex.quote(str(out))}"
    if written := next((run.new for run in runs if run.new and not run.new.ids), None):
        script = (out if in_study else written.folder) / CHAIN_SCRIPT
        advice = f"Nothing was queued. To queue these scripts: bash {shlex.quote(str(script))}"
    console.out.print(advice, soft_wrap=True)


def _request(job: Job) -> str:
    wanted = job.resources
    parts = [
        job.array and _count(len(job.array), "task"),
        job.nodes and _count(job.nodes, "node"),
        wanted.gpus and _count(wanted.gpus, "GPU") + (" a node" if job.nodes else ""),
        wanted.cpus and _count(wanted.cpus, "CPU") + (" a rank" if job.nodes else ""),
        wanted.memory_gb and f"{wanted.memory_gb} GB",
        wanted.hours and f"{wanted.hours:g} h",
        wanted.partition and f"in {wanted.partition}",
    ]
    return ", ".join(str(part) for part in parts if part)


def show_status(status: RunStatus) -> None:
    table = Table("stage", "state", "job", "", box=None, pad_edge=False)
    for stage in status.stages:
        table.add_row(stage.name, _state(stage.state), *_job_cells(stage))
        if len(stage.jobs) > 1 and stage.state not in ("done", "reused"):
            for job in stage.jobs:
                table.add_row(f"  {job.name.partition('-')[2]}", _state(job.state), str(job.id), _detail(job))
    console.out.print(table)
    # Below the table, where a message or a path is neither cut nor wrapped.
    training = status.training
    lines = [_pace(training), *_scores(training), *_troubles(training)] if training else []
    for stage in status.stages:
        if stage.state in ("failed", "stopped"):
            lines.append(f"{stage.name} {stage.state}: {stage.reason}")
        if stage.log:
            lines.append(f"Log: {stage.log}")
    if status.unanswered:
        lines.append(f"Jobs are shown as they last recorded, since Slurm gave no answer: {status.unanswered}")
    if lines:
        console.out.print("\n" + "\n".join(lines), soft_wrap=True)


def show_study(study: StudyStatus) -> None:
    """A line for each run, about its first stage that is not finished."""
    table = Table(Column("run", overflow="fold"), "stage", "state", "", box=None, pad_edge=False)
    lines = []
    for run in study.runs:
        stage = next((each for each in run.stages if each.state not in ("done", "reused")), run.stages[-1])
        detail = _job_cells(stage)[1].replace(f"{study.folder}/", "")
        if (training := run.training) and (training.stage, "running") == (stage.name, stage.state):
            detail = f"step {training.step:,} of {training.steps:,}, loss {training.loss:.3f}"
        lines += [f"{run.folder.name}: {line}" for line in _troubles(training)] if training else []
        table.add_row(run.folder.name, stage.name, _state(stage.state), detail)
        if stage.state in ("failed", "stopped"):
            lines += [f"{run.folder.name}: {stage.name} {stage.state}: {stage.reason}", f"Log: {stage.log}"]
    console.out.print(table)
    lines += [study.verdict] if study.verdict else []
    if lines:
        console.out.print("\n" + "\n".join(lines), soft_wrap=True)


def _state(state: str) -> Text:
    return Text(state, style=STYLES.get(state, ""))


def _job_cells(stage: StageStatus) -> tuple[str, str]:
    match stage.jobs:
        case [only]:
            return str(only.id), _detail(only) if only.state == stage.state else stage.reason
        case [first, *_, last]:
            return f"{first.id}..{last.id}", stage.reason if stage.state in ("stale", "waiting") else ""
    return "", "" if stage.state == "stopped" else stage.reason


def _detail(job: JobStatus) -> str:
    parts = [f"{count} {state}" for state, count in job.tasks.items()] if sum(job.tasks.values()) > 1 else []
    parts += [_count(job.requeues, "requeue")] if job.requeues else []
    parts += [job.cause] if job.cause and job.state != "failed" else []
    return ", ".join(parts)


def _pace(training: Training) -> str:
    trend = training.trend
    parts = [
        f"Step {training.step:,} of {training.steps:,}",
        f"loss {training.loss:.3f}" + (f" ({trend.change:+.3f} in {trend.steps:,} steps)" if trend else ""),
        f"{training.tokens_per_second:,.0f} tokens/s",
        training.seconds_left and f"{console.duration(training.seconds_left)} left",
        training.checkpoint and f"saved at {training.checkpoint:,}",
    ]
    return ", ".join(str(part) for part in parts if part) + f" ({training.stage})"


def _scores(training: Training) -> list[str]:
    """Each watched task's latest few."""
    return [
        f"{task}: " + ", ".join(f"{own[step]:.1f} at step {step:,}" for step in list(own)[-SCORES_SHOWN:])
        for task, own in training.scores.items()
    ]


def _troubles(training: Training) -> list[str]:
    return [*map(str, training.roll_backs), *(f"Warning: {warning}" for warning in training.warnings)]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
