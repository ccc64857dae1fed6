"""A batch: packed rows, the tokens to predict in them, and the noise that its objective will need."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from czlm.stages.pretrain.data import masking
from czlm.stages.pretrain.data.order import Chunks, Order
from czlm.stages.pretrain.data.packing import Rows, pack
from czlm.stages.pretrain.data.segments import Flags
from czlm.stages.pretrain.settings import PretrainSettings
from czlm.training.data.counters import Ints, Keys, Purpose, below, keys, uniform

Array = TypeVar("Array")
Arrays = NDArray[np.generic]


class Batch(NamedTuple, Generic[Array]):
    """Arrays or tensors of shapes that depend on the settings alone, rows first."""

    ids: Array  # [rows, seq_len], with the masks applied
    positions: Array  # [rows, seq_len]
    types: Array  # [rows, seq_len]
    real: Array  # [rows, seq_len]; false for padding and for rows that only fill an uneven split
    masked_at: Array  # [rows, slots]; a causal batch has a slot at each position
    masked: Array  # [rows, slots]; false for an unused slot
    targets: Array  # [rows, slots]
    noise: Array  # [rows, slots, 2], uniform, for the generator's samples
    noise_keys: Array  # [rows, slots], for noise that is too large to be made here
    pair_at: Array  # [rows, pairs]
    pair_labels: Array  # [rows, pairs]

    @property
    def causal(self: "Batch[Any]") -> bool:
        """Whether each token predicts the next. The shapes tell, so a compiled graph knows it too."""
        return bool(self.masked.shape[1] == self.ids.shape[1])

    def counts(self: "Batch[Any]") -> dict[str, int]:
        flags = {"tokens": self.real, "masked": self.masked, "pairs": self.pair_labels != -1}
        return {name: int(np.count_nonzero(own)) for name, own in flags.items()}

    def discount(self: "Batch[Any]", rows: slice) -> None:
        self.real[rows], self.masked[rows], self.pair_labels[rows] = False, False, -1


class Batches:
    """Makes any rows of one length on demand. A row depends on its number alone, not on its neighbours."""

    def __init__(self, order: Order, seed: int, settings: PretrainSettings) -> None:
        self.order, self.store, self.seq_len, self.settings = order, order.store, order.seq_len, settings
        self._key, index = keys(seed, order.seq_len), order.store.index
        self._ordinary_ids = np.setdiff1d(np.arange(index.vocab_size), index.special.all)

    def make(self, numbers: Ints, mask_rate: float, *, end: int | None = None) -> Batch[Arrays]:
        """The rows with these numbers. Those from `end` on count for nothing."""
        row_keys = keys(self._key, Purpose.ROW, numbers)
        chunks = self.order.chunks(numbers)
        rows = pack(self.store, chunks, row_keys, self.seq_len, self.settings)
        if self.settings.objective == "causal":
            at, used, targets = self._next_tokens(rows, chunks)
            slot_keys = np.empty((len(numbers), 0), np.uint64)
        else:
            at, used = masking.choose(rows, row_keys, mask_rate, self.settings.masking)
            slot_keys = keys(row_keys[:, None], at)
            targets = self._hide(rows, at, used, slot_keys)
        counted = (numbers < end)[:, None] if end is not None else np.True_
        return Batch(
            ids=rows.ids,
            positions=rows.positions,
            types=rows.types,
            real=rows.real & counted,
            masked_at=at,
            masked=used & counted,
            targets=targets,
            noise=uniform(slot_keys[..., None] + np.array([Purpose.SAMPLE, Purpose.GUMBEL], np.uint64)),
            noise_keys=(slot_keys >> 33).astype(np.int64),
            pair_at=rows.pair_at,
            pair_labels=np.where(counted, rows.pair_labels, -1),
        )

    def _hide(self, rows: Rows, at: Ints, used: Flags, slot_keys: Keys) -> Ints:
        """Mask the rows in place, and give the tokens that were there."""
        flat = at + np.arange(len(at))[:, None] * self.seq_len
        targets = rows.ids.take(flat)
        # BERT: 80% [MASK], 10% a random token, 10% as it was. ELECTRA: 85% [MASK], 15% as it was.
        hidden, changed = (0.8, 0.9) if self.settings.objective == "mlm" else (0.85, 0.85)
        draw = uniform(slot_keys + np.uint64(Purpose.CORRUPTION))
        random = self._ordinary_ids[
            below(len(self._ordinary_ids), slot_keys + np.uint64(Purpose.REPLACEMENT))
        ]
        shown = np.where(draw < hidden, self.store.index.special.mask, random)
        rows.ids.put(flat, np.where(used & (draw < changed), shown, targets))
        return targets

    def _next_tokens(self, rows: Rows, chunks: Chunks) -> tuple[Ints, Flags, Ints]:
        """A chunk's [SEP] is a target only where its document ends, and not where the row has cut it."""
        wanted = rows.text.copy()
        wanted[rows.real & ~rows.text & (rows.positions > 0)] = self.store.ends_document(chunks.end)
        at = np.tile(np.arange(self.seq_len), (len(wanted), 1))
        return at, np.roll(wanted, -1, axis=1), np.roll(rows.ids, -1, axis=1)
