"""Which text goes into which row.

Picture a source as its documents end to end, with a gap after each for the special tokens of one chunk.
A window of `seq_len - gap` slots then fills a row, however many documents it touches, and the windows
of a pass over the source hold each of its tokens. The windows shift from one pass to the next.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from czlm.stages.pretrain.data.store import Store
from czlm.training.data.counters import Ints, Purpose, below, keys, permute


class Chunks(NamedTuple):
    """Parts of documents, in the order of their rows."""

    row: Ints
    begin: Ints
    length: Ints

    @property
    def end(self) -> Ints:
        return self.begin + self.length


class Order:
    """An endless, shuffled sequence of windows, in which each source has its weighted share."""

    def __init__(self, store: Store, mix: Mapping[str, float], seed: int, seq_len: int, gap: int) -> None:
        self.store, self.gap, self.width = store, gap, seq_len - gap
        self.key = keys(seed, seq_len)
        first, end, _ = np.array(list(store.sources.values())).T
        self.begin = store.starts[first] + gap * first
        self.end = store.starts[end] + gap * (end - 1)
        # One window more than the length needs, so that they cover it at any shift.
        self.windows = -(-(self.end - self.begin) // self.width) + (self.end - self.begin > self.width)
        weights = np.array([mix.get(name, 1.0) for name in store.sources])
        # An epoch is one pass over the heaviest source, so that none repeats before it has been used up.
        self.draws = np.maximum(np.rint(self.windows * weights / weights.max()), 1).astype(np.int64)
        self.epoch_rows = int(self.draws.sum())

    def chunks(self, rows: Ints) -> Chunks:
        begin, end = self._windows(rows)
        first, last = np.split(self.store.document_at(np.concatenate([begin, end - 1]), self.gap), 2)
        count = last - first + 1
        row = np.repeat(np.arange(len(rows)), count)
        document = np.arange(len(row)) + (first - (count.cumsum() - count))[row]
        low = np.maximum(begin[row] - self.gap * document, self.store.starts[document])
        high = np.minimum(end[row] - self.gap * document, self.store.starts[document + 1])
        kept = high > low  # A window may open in a gap.
        return Chunks(row[kept], low[kept], (high - low)[kept])

    def _windows(self, rows: Ints) -> tuple[Ints, Ints]:
        epoch, place = np.divmod(rows, self.epoch_rows)
        draw = permute(place, self.epoch_rows, keys(self.key, Purpose.MIX, epoch))
        ends = self.draws.cumsum()
        source = np.searchsorted(ends, draw, side="right")
        drawn = epoch * self.draws[source] + draw - (ends - self.draws)[source]
        lap, place = np.divmod(drawn, self.windows[source])
        window = permute(place, self.windows[source], keys(self.key, Purpose.WINDOW, source, lap))
        shift = below(self.width, self.key, Purpose.SHIFT, source, lap)
        # The first and last windows overlap their neighbours, so that they too are full.
        first, end = self.begin[source], self.end[source]
        begin = np.maximum(np.minimum(first + window * self.width - shift, end - self.width), first)
        return begin, np.minimum(begin + self.width, end)
