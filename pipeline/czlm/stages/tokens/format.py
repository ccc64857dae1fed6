"""The layout of a run's `tokens/` folder.

    index.json                  a TokenIndex
    report.json                 a TokensReport: what the index does not say about the shards
    SPLIT/documents.npy         int64: where each document starts in the split, and then the split's end
    SPLIT/NNNNN.npy             one `record_type` record for each token; no special tokens
    unigrams.npy                int64: how often each id occurs in the training split

A split, `train` or `heldout`, is one long sequence of tokens: its shards in the index's order.
A shard holds whole, non-empty documents of one source, and a source's shards are adjacent.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from czlm_core.records import Frozen, Record

Split = Literal["train", "heldout"]

WORD_START = 1
SENTENCE_START = 2
"""Bits of a record's `starts`. A document's first token has both; a sentence starts with a word."""


def record_type(vocab_size: int) -> np.dtype[Any]:
    """Ids and flags lie side by side, so that a training sequence costs one read."""
    return np.dtype([("id", "<u2" if vocab_size <= 2**16 else "<u4"), ("starts", "u1")])


class Shard(Frozen):
    file: str
    """Relative to `tokens/`."""
    source: str
    documents: int
    tokens: int
    sha256: str


class SourceSize(NamedTuple):
    documents: int
    tokens: int


class SpecialIds(Frozen):
    pad: int
    cls: int
    sep: int
    mask: int
    all: list[int]
    """Every special id; none is drawn as a random replacement."""


class TokenIndex(Record):
    tokenizer: str
    """SHA-256 of the `tokenizer.json` that made the ids."""
    vocab_size: int
    special: SpecialIds
    unigram_entropy: float
    """In nats, over the training split: the loss of a model that ignores context."""
    splits: dict[Split, list[Shard]]

    def sizes(self, split: Split) -> dict[str, SourceSize]:
        """Of the sources that have text in the split, in their order."""
        sizes: dict[str, SourceSize] = {}
        for shard in self.splits[split]:
            documents, tokens = sizes.get(shard.source, (0, 0))
            sizes[shard.source] = SourceSize(documents + shard.documents, tokens + shard.tokens)
        return sizes


class SplitReport(Frozen):
    documents: int
    tokens: int
    words: int
    """Word starts, punctuation included."""
    sentences: int
    unknown_tokens: int
    empty_documents: int
    """Left out because they encode to nothing."""
    empty_examples: list[str]
    """A few of their ids."""
    documents_sha256: str
    """Of the split's `documents.npy`."""


class TokensReport(Record):
    splits: dict[Split, SplitReport]
