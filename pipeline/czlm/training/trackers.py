"""Copies `metrics.jsonl` to W&B or MLflow, in a thread whose failure or delay never reaches training.

A tracker says which steps it already holds, and is sent the rest. So one run goes on across requeues,
and catches up after an outage. accelerate's trackers cannot say that, so these call the clients.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from urllib.parse import quote

from czlm.training.records import WATCHED, Metrics, read_metrics
from czlm.trees import Tree, flatten
from czlm_core.files import json_digest, remove

PROJECT, FOLDER = "czlm", "tracking"
PATIENCE_SECONDS = 30
"""With each tracker at the end of a job, which may be close to its time limit."""

Send = Callable[[Metrics], None]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tracked:
    id: str
    name: str
    steps: int
    settings: Tree
    folder: Path
    """For the tracker's own files."""


@contextmanager
def wandb(tracked: Tracked) -> Iterator[tuple[int, Send]]:
    in_a_job = "SLURM_JOB_ID" in os.environ or "PBS_JOBID" in os.environ
    if offline := os.environ.get("WANDB_MODE", "offline" * in_a_job) == "offline":
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    # An offline run cannot be resumed, so it is written anew.
    superseded = list(tracked.folder.glob(f"wandb/offline-run-*-{tracked.id}")) if offline else []
    for folder in superseded:
        remove(folder)
    run = wandb.init(
        project=os.environ.get("WANDB_PROJECT", PROJECT),
        id=tracked.id,
        name=tracked.name,
        config=tracked.settings,
        dir=tracked.folder,
        mode="offline" if offline else None,
        resume=None if offline else "allow",
        settings=wandb.Settings(console="off", silent=True),
    )
    # W&B takes nothing for a past step, so the watched scores get an axis of their own.
    run.define_metric(f"{WATCHED}*", step_metric="watched_step")

    def send(line: Metrics) -> None:
        if scores := {key: value for key, value in line.items() if key.startswith(WATCHED)}:
            scores["watched_step"] = line["step"]
        if "loss" in line:
            run.log(line | scores, step=int(line["step"]), commit=True)
        else:  # They go with the next step, unless there is none.
            run.log(scores, commit=run.step > tracked.steps)

    try:
        yield run.step - 1, send
    finally:
        run.finish()


@contextmanager
def mlflow(tracked: Tracked) -> Iterator[tuple[int, Send]]:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    own_store = f"sqlite:///{quote(str(tracked.folder))}/mlflow.db"
    client = MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or own_store)
    project = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
    found = client.get_experiment_by_name(project)
    experiment = found.experiment_id if found else client.create_experiment(project)
    if runs := client.search_runs([experiment], f"tags.czlm_id = '{tracked.id}'"):
        run = runs[0]
    else:
        run = client.create_run(experiment, tags={"czlm_id": tracked.id}, run_name=tracked.name)
        settings = [Param(key, str(value)[:500]) for key, value in flatten(tracked.settings).items()]
        client.log_batch(run.info.run_id, params=settings)

    def send(line: Metrics) -> None:
        now, step = round(time.time() * 1000), int(line["step"])
        figures = {key: value for key, value in line.items() if key != "step" or "loss" in line}
        client.log_batch(run.info.run_id, [Metric(key, value, now, step) for key, value in figures.items()])

    client.update_run(run.info.run_id, "RUNNING")
    yield int(run.data.metrics.get("step", 0)), send
    client.set_terminated(run.info.run_id)


TRACKERS: dict[str, Callable[[Tracked], AbstractContextManager[tuple[int, Send]]]] = {
    "wandb": wandb,
    "mlflow": mlflow,
}


@contextmanager
def tracking(name: str, stage: Path, settings: Tree) -> Iterator[Send]:
    """Yields the function to call with each line, once that is in the stage's `metrics.jsonl`."""
    queue = SimpleQueue[Metrics | None]()
    thread = Thread(target=_mirror, args=(name, iter(queue.get, None), stage, settings), daemon=True)
    thread.start()
    try:
        yield lambda line: queue.put(line) if thread.is_alive() else None
    finally:
        queue.put(None)
        thread.join(PATIENCE_SECONDS)
        if thread.is_alive():
            log.warning("%s is slow, and may lack the last steps. %s has them all.", name, stage)


def _mirror(name: str, new: Iterator[Metrics], stage: Path, settings: Tree) -> None:
    try:
        if not (latest := next(new, None)):
            return
        # The first line holds a time, so it tells a training from one that replaced it.
        # A run that is extended goes back to before its decay, and so gets a curve of its own.
        first = {
            key: value for key, value in next(read_metrics(stage)).items() if not key.startswith(WATCHED)
        }
        identity = json_digest([first, latest["steps"]])[:16]
        title = f"{stage.parent.name}/{stage.name}"
        tracked = Tracked(identity, title, int(latest["steps"]), settings, stage.parent / FOLDER)
        tracked.folder.mkdir(exist_ok=True)
        with TRACKERS[name](tracked) as (held, send):
            for line in chain(read_metrics(stage), new):
                if line["step"] > held or "loss" not in line:
                    send(line)
                    held = max(held, int(line["step"]))
    except Exception as error:
        log.warning("%s failed, and training goes on without it: %s", name, error)
