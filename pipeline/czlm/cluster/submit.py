"""Checks a run, writes the scripts for what it is missing, and queues them."""

import logging
import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import czlm_slurm
from czlm import recipe as recipes
from czlm.cluster import graph
from czlm.cluster.profile import Cluster
from czlm.errors import InputError
from czlm.stages.inventory import Inventory
from czlm.trees import flatten
from czlm.workflow import checks, runner
from czlm.workflow.study import STUDY_FILES, Work
from czlm.workflow.wiring import JOBS, STAGES, Run, ancestors, first_reader, position, trained_in
from czlm_core.errors import ExplainedError
from czlm_core.files import remove, write_whole
from czlm_slurm import Job, JobStatus, SlurmError, Submission, client
from czlm_slurm.jobs import CHAIN_SCRIPT
from czlm_slurm.secrets import refuse_secrets

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Submitted:
    folder: Path
    kept: list[JobStatus]
    """Jobs of earlier submissions that are still queued or running."""
    new: Submission | None
    """None if nothing else is missing."""


def submit_all(
    work: Work, cluster: Cluster, until: str, restart: str | None, *, dry_run: bool
) -> list[Submitted]:
    """A run, or the runs of a study. If one is refused, those before it stay in the queue."""
    check_slurm(dry_run)
    if dry_run and restart:
        raise InputError("--restart deletes results, which --dry-run never does. Leave out one of the two.")
    work.open(until, fetch=False, restart=restart)
    done: list[Submitted] = []
    for run in work.runs:
        unqueued = [each.new for each in done if each.new and dry_run]
        try:
            done.append(submit(run, cluster, until, restart, dry_run=dry_run, unqueued=unqueued))
        except ExplainedError:
            if not dry_run and (queued := [each.folder.name for each in done if each.new]):
                log.warning("These runs were queued, and stay so: %s", ", ".join(queued))
            raise
    if work.study and dry_run:
        scripts = [shlex.join(["bash", str(each.new.folder / CHAIN_SCRIPT)]) for each in done if each.new]
        with Inventory(work.folder, STUDY_FILES).writing():
            write_whole(work.folder / CHAIN_SCRIPT, os.fsencode("\n".join(["set -e", *scripts, ""])))
    return done


def submit(
    run: Run,
    cluster: Cluster,
    until: str = STAGES[-1],
    restart: str | None = None,
    *,
    dry_run: bool = False,
    unqueued: Sequence[Submission] = (),
) -> Submitted:
    """`unqueued` are other runs' scripts that are only written, and will be queued before this run's."""
    checks.check_folder(run.folder)
    refuse_secrets(run.recipe.model_dump_json(indent=1), "The stored recipe")
    with _claimed(run.folder):
        live = live_jobs(run.folder, dry_run=dry_run)
        _check_live(run, live, restart)
        awaited = _awaited(run, until, dry_run, unqueued)
        stages = _unfinished(run, until, restart, awaited)

        folder = czlm_slurm.next_folder(run.folder / JOBS)
        wanted = graph.chain(run, stages, cluster, folder, awaited=awaited, afresh=bool(restart))
        submission = None
        if jobs := _not_yet_queued(run, wanted, live):
            ids: dict[str, int | Path] = {name: job.id for name, job in live.items() if job.id}
            ids |= {graph.LENT + stage: job for stage, job in awaited.items()}
            logs = run.folder / "logs"
            submission = czlm_slurm.write(jobs, cluster, folder, logs=logs, label=run.folder.name, live=ids)
            recipes.store(run.recipe, folder)
        # Later runs of a study read this recipe, so a dry run stores it too while nothing rests on the last.
        begun = live or any(
            (run.folder / top / name).exists() for top in ("", runner.WORK) for name in STAGES
        )
        if not (run.folder / recipes.STORED).exists() or (dry_run and not begun):
            recipes.store(run.recipe, run.folder)
        if not dry_run:
            if submission:
                czlm_slurm.check(submission)
            if restart:
                runner.discard(run, restart, until, awaited)
            recipes.store(run.recipe, run.folder)
            runner.reserve(run)
            submission = submission and czlm_slurm.submit(submission)
    return Submitted(run.folder, list(live.values()), submission)


def check_slurm(dry_run: bool) -> None:
    if not dry_run and not client.installed():
        raise InputError(
            "Slurm's sbatch is not on PATH. Submit from a login node, or use `czlm run` here. "
            "In a container, add --dry-run, and queue the scripts from outside."
        )


def live_jobs(folder: Path, *, dry_run: bool) -> dict[str, JobStatus]:
    survey = czlm_slurm.survey(folder / JOBS)
    if survey.unanswered and not dry_run:
        raise SlurmError(f"Nothing was queued. {survey.unanswered}")
    return {job.name: job for job in survey.jobs if job.live}


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    fresh = not folder.exists()
    with runner.exclusive(folder, "submit"):
        try:
            yield
        finally:
            if fresh and not (folder / JOBS).exists():
                remove(folder)  # Wrong input leaves no folder behind.


def _awaited(run: Run, until: str, dry_run: bool, unqueued: Sequence[Submission]) -> dict[str, int | Path]:
    """For each stage that another run is building for this one, the job that will finish it."""
    found: dict[str, int | Path] = {}
    owners = {name: run.owner_of(name).folder.resolve() for name in run.until(until)}
    for owner in set(owners.values()) - {run.folder.resolve()}:
        jobs: dict[str, int | Path] = {
            name: job.id for name, job in live_jobs(owner, dry_run=dry_run).items() if job.id
        }
        for written in (each for each in unqueued if each.folder.parents[1] == owner):
            jobs |= {job.name: written.id_file(job) for job in written.jobs}
        found |= {
            stage: job for name, job in jobs.items() if owners.get(stage := graph.stage_of(name)) == owner
        }
    return found


def _unfinished(run: Run, until: str, restart: str | None, awaited: Collection[str]) -> list[str]:
    found = checks.check(run, until, restart, awaited=awaited)
    own = [name for name in run.until(until) if name not in awaited]
    # A result that is up to date now will not be, once the other run has rebuilt what it rests on.
    # Training is never replaced unasked.
    untrained = set(own) - set(trained_in(run.folder))
    outdated = [name for name in untrained if set(awaited) & set(ancestors(run.upstream, name))]
    stages = [name for name in own if not found[name].finished or name in outdated]
    for name in run.inputs_needed_by(stages):
        if run.stages[name].needs_fetch():
            raise InputError(
                f"The {name} stage needs files that are not downloaded, and jobs use no network. "
                "Run `czlm fetch` with the same recipe first."
            )
    return stages


def _check_live(run: Run, live: Mapping[str, JobStatus], restart: str | None) -> None:
    """Refuse what the jobs in the queue would contradict."""
    if not live:
        with runner.exclusive(run.folder):  # Refuses while `czlm run` is at work here.
            return
    if restart:
        raise _in_the_way(run, "--restart would delete what its jobs are working on")
    for job in live.values():
        if job.state in ("failed", "cancelled", "stopping"):
            raise _in_the_way(run, f"job {job.id} ({job.name}) cannot succeed any more, but has not ended")
    ours = flatten(run.recipe.as_tree())
    for folder, last in {job.script.parent: graph.stage_of(job.name) for job in live.values()}.items():
        theirs = flatten(recipes.load_stored(folder).as_tree())
        for key in ours | theirs:
            if position(first_reader(key)) <= position(last) and ours.get(key) != theirs.get(key):
                raise _in_the_way(run, f"they were given {key}={theirs.get(key)}, not {ours.get(key)}")


def _not_yet_queued(run: Run, wanted: Sequence[Job], live: Mapping[str, JobStatus]) -> list[Job]:
    for earlier, later in pairwise(job.name for job in wanted):
        if later in live and earlier not in live:
            raise _in_the_way(run, f"{later} would not wait for {earlier}, which must run first")
    return [job for job in wanted if job.name not in live]


def _in_the_way(run: Run, problem: str) -> InputError:
    return InputError(
        f"{run.folder} has jobs in the queue, and {problem}. "
        "Wait for them, or end them with `czlm cancel`; then submit again."
    )
