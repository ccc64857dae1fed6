"""Hands one rank its share of each step, in micro-batches that were prepared ahead."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from czlm.pretrain.data.batches import Batch, Batches, Counts, count
from czlm.pretrain.data.store import Store
from czlm.pretrain.plan import Plan, Stretch
from czlm.pretrain.ranks import Ranks

STEPS_AHEAD = 4
HELDOUT_MASK_RATE = 0.15
"""The same for every run, so that held-out losses can be compared."""


class MicroBatch(NamedTuple):
    batch: Batch[Tensor]
    boundaries: Tensor
    """Where each piece starts in the flattened rows; the total fills the rest."""

    def to(self, device: torch.device) -> "MicroBatch":
        *fields, boundaries = (
            tensor.to(device, non_blocking=True) for tensor in (*self.batch, self.boundaries)
        )
        return MicroBatch(Batch(*fields), boundaries)


class Share(NamedTuple):
    """One rank's part of a global batch."""

    micro_batches: list[MicroBatch]
    counts: Counts[int]


class Feed:
    def __init__(
        self,
        store: Store,
        mix: Mapping[str, float],
        plan: Plan,
        ranks: Ranks,
        micro_tokens: int,
        *,
        pin: bool,
    ) -> None:
        self.plan, self.ranks, self.micro_tokens, self.pin = plan, ranks, micro_tokens, pin
        self._batches = cache(lambda seed, seq_len: Batches(store, mix, seed, seq_len, plan.settings))
        self._room: dict[tuple[int, int], int] = {}

    def steps(self, first: int) -> Iterator[tuple[int, Share]]:
        """Each step from `first` on, with this rank's share of it."""
        steps = range(first, self.plan.steps + 1)
        with ThreadPoolExecutor(2, "loader") as pool:
            ahead = deque(pool.submit(self.step, step) for step in steps[:STEPS_AHEAD])
            for step in steps:
                if step + STEPS_AHEAD in steps:
                    ahead.append(pool.submit(self.step, step + STEPS_AHEAD))
                yield step, ahead.popleft().result()

    def step(self, step: int) -> Share:
        stretch = self.plan.stretch_at(step)
        batches = self._batches(self.plan.seed, stretch.seq_len)
        return self._share(batches, self.plan.first_row(step), stretch.rows, stretch.mask_rate)

    def heldout(self, seq_len: int) -> Share:
        """The same rows and masks at every call, whatever the seed."""
        batches = self._batches(0, seq_len)
        rows = min(batches.order.epoch_rows, max(self.plan.settings.heldout_tokens // seq_len, 1))
        return self._share(batches, 0, rows, HELDOUT_MASK_RATE)

    def sample(self, stretch: Stretch, rows: int) -> MicroBatch:
        """Some rows in the shape of that stretch."""
        batches = self._batches(0, stretch.seq_len)
        return self._share(batches, 0, rows * self.ranks.count, stretch.mask_rate).micro_batches[0]

    def _share(self, batches: Batches, first: int, rows: int, mask_rate: float) -> Share:
        each = -(-rows // self.ranks.count)
        passes = -(-each // max(self.micro_tokens // batches.seq_len, 1))
        size = -(-each // passes)
        mine = first + self.ranks.rank * each
        batch = batches.make(mine + np.arange(passes * size), mask_rate, end=min(mine + each, first + rows))
        tensors = [self._tensor(field) for field in batch]
        micro_batches = [
            MicroBatch(Batch(*(tensor[part] for tensor in tensors)), self._boundaries(batch.positions[part]))
            for part in (slice(start, start + size) for start in range(0, passes * size, size))
        ]
        return Share(micro_batches, count(batch))

    def _boundaries(self, positions: np.ndarray) -> Tensor:
        """Padded to a length that only ever doubles: a new one costs a compilation, but no piece is lost."""
        starts = np.flatnonzero(positions == 0)
        room = self._room.get(positions.shape, 0)
        if len(starts) >= room:
            room = self._room[positions.shape] = 1 << max(len(starts) * 3 // 2, 63).bit_length()
        boundaries = np.full(room, positions.size, np.int32)
        boundaries[: len(starts)] = starts
        return self._tensor(boundaries)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).pin_memory() if self.pin else torch.from_numpy(array)
