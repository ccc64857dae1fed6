"""What a run is missing -> a chain of jobs, for the passes that have work left."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from czlm.cluster import sizing
from czlm.cluster.profile import Cluster
from czlm.stages.stage import TRAIN
from czlm.workflow.runner import Build
from czlm.workflow.wiring import Run, ancestors
from czlm_slurm import Job

LENT = "other-"
"""Before a stage's name, it names the job of another run that builds that stage for this one."""


def stage_of(job: str) -> str:
    return job.partition("-")[0]


def chain(
    run: Run, stages: Sequence[str], cluster: Cluster, folder: Path, *, awaited: Collection[str], afresh: bool
) -> list[Job]:
    """Jobs that finish these stages from the recipe in `folder`.

    Other runs are still building the `awaited` stages. `afresh` counts no unit as done.
    """
    jobs: list[Job] = []
    for stage in stages:
        passes, effort = run.stages[stage].passes(), run.effort_of(stage)
        # Units that were done on an upstream result that is about to be rebuilt may not count.
        rebuilt = {*stages, *awaited} & set(ancestors(run.upstream, stage))
        ledger = None if afresh or rebuilt else Build(run, stage).ledger
        for request in sizing.requests(stage, passes, effort, cluster):
            work, shares = request.passes[-1], request.shares
            left = [ledger.pending(each) if ledger else range(each.units) for each in request.passes]
            if not any(left) and work is not passes[-1]:  # The last pass also commits the stage.
                continue
            jobs.append(
                job(
                    cluster,
                    folder,
                    (stage, work.name),
                    shares,
                    units=left[-1] or [0],
                    name=stage if len(passes) == 1 else f"{stage}-{work.name}",
                    resources=request.resources,
                    after=(jobs[-1].name,) if jobs else tuple(LENT + name for name in awaited),
                    nodes=cluster.nodes(stage) if work.name == TRAIN else None,
                )
            )
    return jobs


def job(
    cluster: Cluster,
    folder: Path,
    what: Sequence[str],
    shares: int = 1,
    units: Iterable[int] = (),
    **fields: Any,
) -> Job:
    """A job that calls `czlm work`. Of an array, it has the tasks of these units, by default all."""
    flags = [f"--shares={shares}"] if shares > 1 else []
    command = (cluster.interpreter, "-m", "czlm", "work", str(folder), *what, *flags)
    array = sorted({unit % shares for unit in units} or range(shares)) if shares > 1 else ()
    return Job(command=command, progress=(*command, "--progress"), array=tuple(array), **fields)
