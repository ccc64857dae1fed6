"""Which text goes into which row.

Picture a source as its documents end to end, with a gap after each for the special tokens of one chunk.
A window of `seq_len - gap` slots then fills a row, however many documents it touches, and the windows
of a pass over the source hold each of its tokens. The windows shift from one pass to the next.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from czlm.stages.pretrain.data.mixing import Mix, Mixer
from czlm.stages.pretrain.data.store import Store
from czlm.stages.tokens.format import SourceSize
from czlm.training.data.counters import Ints, Purpose, below, keys, permute


class Chunks(NamedTuple):
    """Parts of documents, in the order of their rows."""

    row: Ints
    begin: Ints
    length: Ints

    @property
    def end(self) -> Ints:
        return self.begin + self.length


class Reading(NamedTuple):
    """How the sources are read from one row on."""

    first_row: int
    weights: Mapping[str, float]
    sizes: Mapping[str, SourceSize]
    prefer_long: int = 1


class Order:
    """An endless, shuffled sequence of windows, in which each source has its weighted share.

    It gives the rows of the last reading. The earlier ones say which windows have been used.
    """

    def __init__(self, store: Store, readings: Sequence[Reading], seed: int, seq_len: int, gap: int) -> None:
        self.store, self.seq_len, self.gap, self.width = store, seq_len, gap, seq_len - gap
        self.key = keys(seed, seq_len)
        # A source keeps its number, and so the order of its windows, when a branch adds another.
        names = list(dict.fromkeys(name for reading in readings for name in reading.sizes))
        first = np.array([store.first_documents.get(name, 0) for name in names])
        self.begin = store.starts[first] + gap * first
        self.end = self.begin + self._lengths(names, store.sources)
        self.mixer = Mixer([self._mix(names, reading) for reading in readings], self.key)

    def chunks(self, rows: Ints) -> Chunks:
        source, draws = self.mixer.draw(rows)
        if draws.shape[1] > 1:
            candidates = self._chunks(source.repeat(draws.shape[1]), draws.ravel())
            longest = np.zeros(draws.size, np.int64)
            np.maximum.at(longest, candidates.row, candidates.length)
            draws = np.take_along_axis(draws, longest.reshape(draws.shape).argmax(axis=1)[:, None], axis=1)
        return self._chunks(source, draws[:, 0])

    def _lengths(self, names: list[str], sizes: Mapping[str, SourceSize]) -> Ints:
        documents, tokens = np.array([sizes.get(name, (1, 0)) for name in names]).T
        return np.asarray(tokens + self.gap * (documents - 1))

    def _mix(self, names: list[str], reading: Reading) -> Mix:
        lengths = self._lengths(names, reading.sizes)
        # One window more than the length needs, so that they cover it at any shift.
        windows = -(-lengths // self.width) + (lengths > self.width)
        weights = np.array([reading.weights.get(name, 1.0) for name in names], np.float64)
        return Mix(reading.first_row, windows, weights, reading.prefer_long)

    def _chunks(self, source: Ints, draws: Ints) -> Chunks:
        begin, end = self._windows(source, draws)
        first, last = np.split(self.store.document_at(np.concatenate([begin, end - 1]), self.gap), 2)
        count = last - first + 1
        row = np.repeat(np.arange(len(draws)), count)
        document = np.arange(len(row)) + (first - (count.cumsum() - count))[row]
        low = np.maximum(begin[row] - self.gap * document, self.store.starts[document])
        high = np.minimum(end[row] - self.gap * document, self.store.starts[document + 1])
        kept = high > low  # A window may open in a gap.
        return Chunks(row[kept], low[kept], (high - low)[kept])

    def _windows(self, source: Ints, draws: Ints) -> tuple[Ints, Ints]:
        windows = self.mixer.mix.windows[source]
        lap, place = np.divmod(draws, windows)
        window = permute(place, windows, keys(self.key, Purpose.WINDOW, source, lap))
        shift = below(self.width, self.key, Purpose.SHIFT, source, lap)
        # The first and last windows overlap their neighbours, so that they too are full.
        first, end = self.begin[source], self.end[source]
        begin = np.maximum(np.minimum(first + window * self.width - shift, end - self.width), first)
        return begin, np.minimum(begin + self.width, end)
