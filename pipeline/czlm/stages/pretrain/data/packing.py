"""Lays chunks out in rows, each as `[CLS] A [SEP]` or `[CLS] A [SEP] B [SEP]` with its own positions."""

from typing import Any, NamedTuple

import numpy as np

from czlm.stages.pretrain.data.order import Chunks
from czlm.stages.pretrain.data.segments import Flags, divide
from czlm.stages.pretrain.data.store import Store
from czlm.stages.pretrain.settings import PretrainSettings
from czlm.stages.tokens.format import WORD_START
from czlm.training.data.counters import Ints, Keys, keys


class Rows(NamedTuple):
    """[rows, seq_len], but for the last two, which are [rows, pairs]."""

    ids: Ints
    positions: Ints
    """0 at the start of each chunk, and of the padding, which so becomes a chunk of its own."""
    types: Ints
    real: Flags
    """Not padding."""
    text: Flags
    """Neither padding nor `[CLS]` or `[SEP]`."""
    word_starts: Flags
    pair_at: Ints
    pair_labels: Ints
    """0 for segments that follow one another, 1 for those that do not, -1 for an unused slot."""


def pack(store: Store, chunks: Chunks, row_keys: Keys, seq_len: int, settings: PretrainSettings) -> Rows:
    opens_row = np.flatnonzero(np.diff(chunks.row, prepend=-1))
    closes_row = np.append(opens_row[1:], len(chunks.row)) - 1
    records = store.read(chunks.begin[opens_row], chunks.end[closes_row])
    place_in_row = np.arange(len(chunks.row)) - opens_row[chunks.row]
    chunk_keys = keys(row_keys[chunks.row], place_in_row)

    records, segments, labels = divide(store, records, chunks, chunk_keys, settings)

    # A chunk is three runs of slots: `[CLS] A [SEP]`, `B [SEP]` and, if it ends its row, the padding.
    lengths = np.zeros((len(chunks.row), 3), np.int64)
    lengths[:, 0] = segments.first_length + 2
    lengths[:, 1] = segments.second_length + (segments.second_length > 0)
    lengths[closes_row, 2] = seq_len - np.add.reduceat(lengths.sum(axis=1), opens_row)
    starts = (lengths.cumsum() - lengths.ravel()).reshape(-1, 3)
    slots = np.arange(len(row_keys) * seq_len)

    def spread(*per_run: Any) -> Any:
        return np.repeat(np.stack(np.broadcast_arrays(*per_run), axis=1).ravel(), lengths.ravel())

    offsets = segments.first - 1 - starts[:, 0], segments.second - starts[:, 1], -starts[:, 2]
    taken = np.minimum(slots + spread(*offsets), len(records) - 1)
    run = spread(np.zeros(len(starts), np.int8), np.int8(1), np.int8(2))
    real = run < 2
    separators = (starts + lengths - 1)[:, :2][lengths[:, :2] > 0]
    ids, text, special = records["id"].astype(np.int64).take(taken), real.copy(), store.index.special
    ids[~real], ids[starts[:, 0]], ids[separators] = special.pad, special.cls, special.sep
    text[starts[:, 0]] = text[separators] = False

    pairs = max(seq_len // 32, 2) if settings.pair_task != "none" else 0
    pair_at, pair_labels = np.zeros((len(row_keys), pairs), np.int64), np.full((len(row_keys), pairs), -1)
    scored = place_in_row < pairs
    pair_at[chunks.row[scored], place_in_row[scored]] = starts[scored, 0] % seq_len
    pair_labels[chunks.row[scored], place_in_row[scored]] = labels[scored]

    return Rows(
        ids=ids.reshape(-1, seq_len),
        positions=(slots - spread(starts[:, 0], starts[:, 0], starts[:, 2])).reshape(-1, seq_len),
        types=(run == 1).astype(np.int64).reshape(-1, seq_len),
        real=real.reshape(-1, seq_len),
        text=text.reshape(-1, seq_len),
        word_starts=((records["starts"] & WORD_START) > 0).take(taken).reshape(-1, seq_len),
        pair_at=pair_at,
        pair_labels=pair_labels,
    )
