"""The training loop: fetch, step, log, save, check for a stop. After a divergence it starts again."""

from contextlib import closing

from czlm.errors import Paused
from czlm.training import checkpoints, lockstep, metrics_log, preflight, recovery
from czlm.training.checkpoints import Checkpointer
from czlm.training.divergence import Diverged
from czlm.training.engine import memory
from czlm.training.engine.cache import CompileCache
from czlm.training.group import Group
from czlm.training.job import Job
from czlm.training.monitor import Monitor
from czlm.training.ranks import Ranks
from czlm.training.rendezvous import join
from czlm.training.trainer import Trainer


def train(job: Job, ranks: Ranks) -> None:
    """Be one rank of a run, from its last checkpoint to its exported model."""
    settings = job.plan.settings
    with join(ranks, settings.timeout_minutes, always=settings.engine == "deepspeed") as group:
        setup = preflight.check(job.plan, group)
        while not attempt(job, group, setup):
            memory.free()


def attempt(job: Job, group: Group, setup: preflight.Setup) -> bool:
    """Whether it reached the end. A roll-back takes the same way in as a requeued job does."""
    resumed, roll_backs = group.on_leader(lambda: checkpoints.resume_point(job))
    job, done = job.after(roll_backs), resumed.step if resumed else 0
    with closing(Trainer(job, group, done, setup)) as trainer:
        group.on_leader(lambda: job.begin(trainer))
        try:
            with (
                metrics_log.writing(trainer) as write,
                job.watching(trainer, write) as watch,
                closing(Checkpointer(trainer, watch)) as checkpointer,
            ):
                monitor = Monitor(trainer, resumed, write)
                take_steps(trainer, monitor, checkpointer)
        except Diverged as error:
            diverged = error.with_traceback(None)  # That would keep this trainer on the device.
            group.on_leader(lambda: recovery.roll_back(job, diverged, monitor.clock()))
            return False
        trainer.widen()
        group.on_leader(lambda: job.finish(trainer))
    return True


def take_steps(trainer: Trainer, monitor: Monitor, checkpointer: Checkpointer) -> None:
    compile_cache = CompileCache(trainer.job.folder, trainer.hardware)

    with closing(lockstep.steps(trainer, trainer.done + 1, checkpointer.votes)) as steps:
        for step, batch, totals, next_tally in steps:
            metrics = trainer.step(step, batch, totals)
            monitor.record(step, metrics, real_tokens=totals["tokens"])

            stopping, saving = next_tally().votes
            if checkpointer.due(step) or saving or stopping:
                checkpointer.save(step, monitor.progress())
                trainer.group.on_leader(compile_cache.save)
            if stopping and step < trainer.plan.steps:
                checkpointer.wait()
                raise Paused(
                    f"Saved and stopped at step {step} of {trainer.plan.steps}. The same command goes on."
                )
    checkpointer.wait()
