"""Random access to one split of the token shards."""

import os
import resource
from bisect import bisect_right
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from czlm.errors import InputError
from czlm.stages.tokens.format import Split, TokenIndex, record_type
from czlm.training.data.counters import Ints


class Store:
    def __init__(self, folder: Path, split: Split) -> None:
        self._place = folder, split
        self.index = TokenIndex.read(folder / "index.json")
        shards = self.index.splits[split]
        self.record = record_type(self.index.vocab_size)
        self.starts: Ints = np.asarray(np.load(folder / split / "documents.npy", mmap_mode="r"))
        self.sources = self.index.sizes(split)
        counts = accumulate((size.documents for size in self.sources.values()), initial=0)
        self.first_documents = dict(zip(self.sources, counts, strict=False))
        self._paths = [folder / shard.file for shard in shards]
        self._edges = [0, *accumulate(shard.tokens for shard in shards)]
        self._open = cache(self._open_shard)
        _allow_open_files(len(shards))

    def __reduce__(self) -> tuple[type["Store"], tuple[Path, Split]]:
        """Another process opens the files for itself."""
        return Store, self._place

    def ends_document(self, places: Ints) -> NDArray[np.bool_]:
        return np.asarray(self.starts[np.searchsorted(self.starts, places)] == places)

    def document_at(self, slots: Ints, gap: int) -> Ints:
        """The last document to start by each slot, were every document followed by `gap` empty slots."""
        found = np.zeros_like(slots)
        last = len(self.starts) - 2
        for bit in reversed(range(last.bit_length())):
            guess = np.minimum(found + (1 << bit), last)
            found = np.where(self.starts[guess] + gap * guess <= slots, guess, found)
        return found

    def read(self, begins: Ints, ends: Ints) -> NDArray[Any]:
        """The records of these ranges of tokens, end to end.

        `pread` and not a memory map: a page fault on a cold network file would hold the interpreter
        lock, and with it the training thread, and would fetch far more than one row.
        """
        size, edges, parts = self.record.itemsize, self._edges, []
        for begin, end in zip(begins.tolist(), ends.tolist(), strict=True):
            while begin < end:
                shard = bisect_right(edges, begin) - 1
                stop = min(end, edges[shard + 1])
                file, header = self._open(shard)
                parts.append(
                    os.pread(file.fileno(), (stop - begin) * size, header + (begin - edges[shard]) * size)
                )
                begin = stop
        return np.frombuffer(b"".join(parts), self.record)

    def _open_shard(self, shard: int) -> tuple[BinaryIO, int]:
        path = self._paths[shard]
        records = (self._edges[shard + 1] - self._edges[shard]) * self.record.itemsize
        with suppress(FileNotFoundError):
            file = path.open("rb", buffering=0)
            # Not `np.load`: it parses the header with `ast`, which in Python 3.11 is not safe in threads.
            header = 10 + int.from_bytes(file.read(10)[8:], "little")
            if path.stat().st_size == header + records:
                return file, header
            file.close()
        raise InputError(f"{path} is missing or cut short. Restore it, or delete {path.parents[1]}.")


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count + 1024:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count + 1024, hard), hard))


def log_unigrams(tokens: Path) -> NDArray[np.float32]:
    counts = np.load(tokens / "unigrams.npy") + 1.0
    return np.asarray(np.log(counts / counts.sum()), np.float32)
