"""What the loader needs of an objective's batches."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from czlm.training.schedule import Schedule


class Batch(Protocol):
    """A named tuple of arrays or tensors, rows first. Each row is a sequence of packed documents."""

    @property
    def ids(self) -> Any:
        """[rows, seq_len]"""

    @property
    def positions(self) -> Any:
        """[rows, seq_len]; 0 where a document starts."""

    def __iter__(self) -> Iterator[Any]: ...

    def counts(self) -> dict[str, int]:
        """What the sums of losses are divided by. One of them is `tokens`."""

    def discount(self, rows: slice) -> None:
        """Make those rows count for nothing."""


def like(batch: Any, fields: Iterable[Any]) -> Batch:
    """A batch of the same kind, with other fields."""
    other: Batch = type(batch)(*fields)
    return other


def with_other_ids(batch: Any) -> Batch:
    """A batch of the same shapes, whose rows read backwards."""
    other: Batch = batch._replace(ids=batch.ids.flip(1))
    return other


class Sampler(Protocol):
    """Makes one rank's part of any step's batch, from the seed and the step alone. It must pickle."""

    @property
    def plan(self) -> Schedule: ...

    def step(self, step: int) -> Batch: ...
