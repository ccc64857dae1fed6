"""Which source a row comes from, and which of that source's draws it is. Sources are numbers here.

The first mix shuffles its draws within epochs. A later mix takes each source's draws in order, beginning with
those that the first has left. So a change of the mix neither repeats a draw nor skips one.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from czlm.training.data.counters import Ints, Keys, Purpose, keys, permute

BLOCK = 1 << 14
"""Draws that are searched at once for unused ones."""
SHARE_BITS = 30


class Mix(NamedTuple):
    first_row: int
    windows: Ints
    weights: NDArray[np.float64]
    """These two are by source, and 0 for one that the corpus lacked."""
    candidates: int
    """Draws that each row takes, of which it keeps one."""

    def counts(self, rows: Ints) -> Ints:
        """[sources, rows]: how many of its first so many rows each source gets. Each row adds to just one."""
        amounts, counts = self.windows * self.weights, []
        for amount, left in zip(amounts, amounts[::-1].cumsum()[::-1], strict=True):
            counts.append(rows * round(amount / (left or 1) * 2**SHARE_BITS) >> SHARE_BITS)
            rows = rows - counts[-1]
        return np.stack(counts)


class Epochs:
    """An epoch is one pass over the heaviest source, and the others' shares of as many rows."""

    def __init__(self, mix: Mix, key: Keys) -> None:
        present = mix.windows * mix.weights > 0
        wanted = np.rint(mix.windows * mix.weights / mix.weights[present].max())
        self.draws: Ints = np.maximum(wanted, present).astype(np.int64)
        self.firsts, self.rows, self._key = self.draws.cumsum() - self.draws, int(self.draws.sum()), key

    def draw(self, rows: Ints) -> tuple[Ints, Ints]:
        epoch, place = np.divmod(rows, self.rows)
        draw = self.shuffled(place, epoch)
        source = np.searchsorted(self.firsts + self.draws, draw, side="right")
        return source, epoch * self.draws[source] + draw - self.firsts[source]

    def shuffled(self, index: Ints, epoch: Ints | int, *, inverse: bool = False) -> Ints:
        return permute(index, self.rows, keys(self._key, Purpose.MIX, epoch), inverse=inverse)


class Leftovers:
    """The draws of one source that the first `rows` rows of the epochs have not taken, in order.

    Those of the broken epoch are searched block by block, as far as they are asked for.
    """

    def __init__(self, epochs: Epochs, source: int, rows: int) -> None:
        self._epochs, self._first, self._draws = epochs, epochs.firsts[source], int(epochs.draws[source])
        self._epoch, self._taken = divmod(rows, epochs.rows)
        self._before = [0]
        """How many lie before each block that has been searched, and after the last."""
        self._latest = -1, np.empty(0, np.int64)

    def at(self, places: Ints) -> Ints:
        before = self._before
        while before[-1] <= places.max() and (len(before) - 1) * BLOCK < self._draws:
            before.append(before[-1] + len(self._in(len(before) - 1)))
        found = self._draws + places - before[-1]  # Right for those beyond the broken epoch.
        blocks = np.searchsorted(before, places, side="right") - 1
        for block in np.unique(blocks[places < before[-1]]).tolist():
            found[blocks == block] = self._in(block)[places[blocks == block] - before[block]]
        return self._epoch * self._draws + found

    def _in(self, block: int) -> Ints:
        if self._latest[0] != block:
            draws = np.arange(block * BLOCK, min((block + 1) * BLOCK, self._draws))
            rows = self._epochs.shuffled(self._first + draws, self._epoch, inverse=True)
            self._latest = block, draws[rows >= self._taken]
        return self._latest[1]


class Mixer:
    """For the rows of the last of these mixes."""

    def __init__(self, mixes: Sequence[Mix], key: Keys) -> None:
        self.mix, self.epochs = mixes[-1], Epochs(mixes[0], key)
        self._later = mixes[1:] if mixes[0].candidates == 1 else mixes
        sources = range(len(self.mix.windows)) if self._later else ()
        self._leftovers = [Leftovers(self.epochs, source, self._later[0].first_row) for source in sources]
        self._taken = np.zeros_like(self.mix.windows)
        for mix, following in pairwise(self._later):
            self._taken += mix.candidates * mix.counts(np.array([following.first_row - mix.first_row]))[:, 0]

    def draw(self, rows: Ints) -> tuple[Ints, Ints]:
        """Each row's source, and the numbers of its draws as [rows, candidates]."""
        if not self._later:
            source, draws = self.epochs.draw(rows)
            return source, draws[:, None]
        before, after = (self.mix.counts(rows - self.mix.first_row + more) for more in (0, 1))
        source, candidates = (after - before).argmax(axis=0), self.mix.candidates
        first = self._taken[source] + candidates * before[source, np.arange(len(rows))]
        draws = first[:, None] + np.arange(candidates)
        for own in np.unique(source):
            draws[source == own] = self._leftovers[own].at(draws[source == own])
        return source, draws
