"""Randomness as a hash of counters: any draw can be had without making those before it."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

Keys = NDArray[np.uint64]
Ints = NDArray[np.int64]


class Purpose(IntEnum):
    """Keeps the draws for different ends independent. Renumbering would change every run."""

    MIX = 1
    WINDOW = 2
    SHIFT = 3
    ROW = 4
    SEGMENTS = 5
    CUT = 6
    PAIR = 7
    DECOY = 8
    SPAN = 9
    MASK = 10
    CORRUPTION = 11
    REPLACEMENT = 12
    SAMPLE = 13
    GUMBEL = 14
    DROPOUT = 15
    EPOCH = 16
    CROP = 17


def keys(*counters: ArrayLike) -> Keys:
    """SplitMix64 folded over the counters, which broadcast against one another."""
    state = np.zeros(1, np.uint64)
    for counter in counters:
        state = state + np.asarray(counter).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return state


def uniform(*counters: ArrayLike) -> NDArray[np.float32]:
    """In [0, 1)."""
    return (keys(*counters) >> 40).astype(np.float32) * np.float32(2**-24)


def below(limit: ArrayLike, *counters: ArrayLike) -> Ints:
    return (keys(*counters) % np.asarray(limit).astype(np.uint64)).astype(np.int64)


def permute(index: Ints, size: ArrayLike, key: Keys, *, inverse: bool = False) -> Ints:
    """Where a keyed shuffle of `range(size)`, or its inverse, puts `index`, without making the shuffle.

    A Feistel network shuffles the cells of a near-square grid. The few that land beyond `size` go
    through it again until they are inside, which keeps the mapping one to one.
    """
    index, sizes, key = np.broadcast_arrays(index, size, key)
    width = np.ceil(np.sqrt(sizes)).astype(np.int64)
    height = -(-sizes // width)
    row, column = np.divmod(index, width)
    sign = -1 if inverse else 1
    for turn in range(6)[::sign]:
        if turn % 2 == 0:
            row = (row + sign * below(height, key + (column * 8 + turn).astype(np.uint64))) % height
        else:
            column = (column + sign * below(width, key + (row * 8 + turn).astype(np.uint64))) % width
    placed: Ints = row * width + column
    if (outside := placed >= sizes).any():
        placed[outside] = permute(placed[outside], sizes[outside], key[outside], inverse=inverse)
    return placed
