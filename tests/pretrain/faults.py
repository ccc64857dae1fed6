"""Faults that belong to some batches, as real ones do: a run that passes over those does not meet them."""

from contextlib import contextmanager
from unittest import mock

from czlm.training.trainer import Trainer


def not_a_number(trainer, step, own, totals, honest):
    return honest(trainer, step, own, dict.fromkeys(totals, float("nan")))


def lasting_spike(trainer, step, own, totals, honest):
    """One update of three hundred times the size wrecks the weights, under any engine."""
    update = trainer.engine.step
    with mock.patch.object(
        trainer.engine, "step", lambda gradients, rate, **options: update(gradients, 300 * rate, **options)
    ):
        return honest(trainer, step, own, totals)


def collapse(trainer, step, own, totals, honest):
    """The last norm lets nothing through and stays so, which leaves an MLM head its bias."""
    metrics = honest(trainer, step, own, totals)
    norm = trainer.objective.model.head.norm
    norm.forward = lambda hidden: 0 * hidden
    return metrics


@contextmanager
def in_batches(fault, *batches, always=False):
    """Those that an undisturbed run takes in these steps. With `always`, whatever those steps take."""
    honest = Trainer.step

    def step(trainer, number, own, totals):
        if number + (0 if always else trainer.plan.skipped(number)) in batches:
            return fault(trainer, number, own, totals, honest)
        return honest(trainer, number, own, totals)

    with mock.patch.object(Trainer, "step", step):
        yield
