"""What the ranks agree on for each step: the batch's counts, its shapes, and whether to save or stop.

It is one small sum on the device, sent a step ahead. The host reads it once it has queued the step before,
so a GPU never stands idle for it.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import chain, pairwise
from typing import NamedTuple

import torch

from czlm.training.data.loader import RankBatch
from czlm.training.trainer import Trainer


class Tally(NamedTuple):
    totals: dict[str, float]
    """The counts of every rank's batch, summed."""
    unsettled: bool
    """Some rank's batch does not fit the shapes that were agreed on."""
    miscompiled: bool
    votes: list[bool]
    """Whether any rank cast each."""


class Step(NamedTuple):
    number: int
    batch: RankBatch
    totals: dict[str, float]
    next_tally: Callable[[], Tally]
    """It holds the votes that were cast as this step began. Call it after the step."""


def steps(trainer: Trainer, first: int, votes: Callable[[], Sequence[bool]] = list) -> Generator[Step]:
    with closing(trainer.loader.steps(first)) as batches:
        sent = None
        for current, following in pairwise(chain(batches, [None])):
            assert current
            number, own = current
            tally = (sent or _send(trainer, own, []))()
            if tally.unsettled:
                own.shapes.agree(own.batch, trainer.group)
            if tally.miscompiled:
                trainer.stop_compiling()
            sent = _send(trainer, following[1] if following else own, votes())
            yield Step(number, own, tally.totals, sent)


def _send(trainer: Trainer, own: RankBatch, votes: Sequence[bool]) -> Callable[[], Tally]:
    flags = [not own.shapes.settled(own.batch), trainer.gradients.obstacle is not None, *votes]
    sums = trainer.group.start_sum(torch.tensor([*own.counts.values(), *flags], dtype=torch.float64))

    def read() -> Tally:
        values = sums().tolist()
        unsettled, miscompiled, *cast = map(bool, values[len(own.counts) :])
        return Tally(dict(zip(own.counts, values, strict=False)), unsettled, miscompiled, cast)

    return read
