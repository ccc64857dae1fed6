"""After a divergence: where the run goes back to, what it does differently, and when it gives up."""

import json
import logging
import shlex

from czlm.errors import Failure
from czlm.training import checkpoints
from czlm.training.divergence import WINDOW, Diverged
from czlm.training.job import Job
from czlm.training.records import (
    DIVERGED,
    METRICS,
    Health,
    RollBack,
    checkpoint_steps,
    read_metrics,
)
from czlm.training.schedule import Schedule
from czlm_core.files import write_whole

MOST_AT_ONE_PLACE = 3
MOST_IN_ALL = 10
"""Roll-backs since the run began, or since it last stopped for a divergence."""

log = logging.getLogger(__name__)


def roll_back(job: Job, diverged: Diverged, clock: tuple[float, float]) -> None:
    """Record it, so that this start and any later one go on alike. It raises if the run must stop."""
    plan, folder = job.plan, job.folder
    decided = decide(plan, diverged, checkpoint_steps(folder), clock)
    history = (*plan.roll_backs, decided)
    abandoned = (json.dumps(line) + "\n" for line in read_metrics(folder) if line["step"] > decided.to)
    write_whole(
        folder / DIVERGED / f"{len(history)}-{job.identity[:8]}-{METRICS}", "".join(abandoned).encode()
    )
    Health(training=job.identity, roll_backs=history).store(folder)
    checkpoints.set_aside_diverged(job, history)
    if decided.stopped:
        raise Failure(_advice(job, decided))
    log.warning("%s: %s", job.stage, decided)


def decide(plan: Schedule, diverged: Diverged, kept: list[int], clock: tuple[float, float]) -> RollBack:
    """`kept` are the steps that have a checkpoint."""
    last = plan.roll_backs[-1] if plan.roll_backs else None
    # An unstable rate does not fail at the very same step again.
    again = last is not None and diverged.healthy <= last.step + max(plan.steps // 100, 2 * WINDOW)
    rate = last.peak_rate if last else plan.peak_rate
    if not diverged.learned and diverged.step <= plan.first_check and plan.far_too_fast(diverged.step):
        # Its loss can look sound while its weights grow past saving, and it has nothing to keep.
        to, skip_from, new_rate = plan.origin, diverged.step + 1, min(rate, plan.suited_rate)
    else:
        to = max((step for step in kept if step <= diverged.healthy), default=plan.origin)
        # The batches that tip a run over come shortly before its loss rises.
        skip_from = max(diverged.healthy - WINDOW, to) + 1
        new_rate = min(rate / 2, plan.suited_rate) if again else rate
    attempt = last.attempt + 1 if last and again and not last.stopped else 1
    stops = [number for number, each in enumerate(plan.roll_backs, 1) if each.stopped]
    exhausted = attempt > MOST_AT_ONE_PLACE or len(plan.roll_backs) - max(stops, default=0) >= MOST_IN_ALL
    return RollBack(
        step=diverged.step,
        cause=diverged.cause,
        to=to,
        skip_from=skip_from,
        batches=diverged.step - skip_from + 1,
        peak_rate=new_rate,
        lowered=new_rate < rate,
        attempt=attempt,
        stopped=exhausted or plan.settings.on_divergence == "stop",
        seconds=clock[0],
        device_seconds=clock[1],
    )


def _advice(job: Job, decided: RollBack) -> str:
    earlier = len(job.plan.roll_backs)
    after = f" after {earlier} roll-back{'s' * (earlier > 1)}" * (earlier > 0)
    text = f"Training diverged at step {decided.step}{after}: {decided.cause}. "
    rate = "other batches and " * bool(decided.batches) + f"a peak learning rate of {decided.peak_rate:.2g}"
    if not decided.to:
        return (
            f"{text}No checkpoint was healthy. The same command starts again with {rate}. "
            f"You can also change {job.stage}.learning_rate or {job.stage}.warmup_steps first."
        )
    healthy = shlex.quote(str(job.checkpoint(decided.to)))
    return (
        f"{text}The last healthy checkpoint is whole, and the same command goes on from it with {rate}. "
        f"To use it as it is, run `czlm export {healthy} --out MODEL`."
    )
