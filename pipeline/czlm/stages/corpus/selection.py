"""Scores a source's documents by how much they are like the texts of its `select.like`.

The classifier is naive Bayes on hashed n-grams of four bytes, so it sees capitals, diacritics and
punctuation. A score is the mean log-odds of a document's n-grams.
"""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from czlm.errors import InputError
from czlm.stages.corpus.batches import batched
from czlm.stages.corpus.normalise import normalise
from czlm.stages.corpus.plan import Plan
from czlm.stages.corpus.readers import read
from czlm.stages.corpus.readers.markup import render
from czlm.stages.corpus.report import SCORE_UNIT
from czlm.stages.corpus.scratch import table
from czlm.stages.corpus.settings import CorpusSettings, Source
from czlm.stages.corpus.sources import Listing, examples_of, require_files
from czlm.stages.corpus.tables import rows_of
from czlm.stages.corpus.words import MIX
from czlm.stages.stage import Workspace

BITS = 20
FEWEST_BYTES, MOST_BYTES = 10_000, 200_000_000
"""Of the text under `like`. No more is read of each of its entries."""
SHARDS_READ = 8
"""Of a source, spread over it."""
PRIOR = 0.3
"""Added to an n-gram's count in `like` and to the count that the source predicts, so rare ones say little."""

log = logging.getLogger(__name__)


def train(plan: Plan, workspace: Workspace, unit: int) -> None:
    names = [source.name for source in plan.settings.sources]
    index = names.index(list(plan.settings.kept_shares)[unit])
    source = plan.settings.sources[index]
    assert source.select

    def cleaned(number: int) -> Iterator[bytes]:
        shards = plan.shards_of(number)
        for shard in shards[:: -(-len(shards) // SHARDS_READ)]:
            yield from (text for (text,) in rows_of(table(workspace, "texts", shard), ["text"]))

    texts = [cleaned(names.index(name)) for name in source.select.names]
    texts += [_texts(source, listing, MOST_BYTES) for listing in examples_of(source, plan.settings)]
    wanted = _counts(chain(*texts))
    _require_enough(source, wanted.sum())
    usual = _counts(cleaned(index))
    expected = usual * (wanted.sum() / max(usual.sum(), 1))
    (path := _weights_file(workspace, index)).parent.mkdir(exist_ok=True)
    np.save(path, np.log((wanted + PRIOR) / (expected + PRIOR)).astype(np.float32))


def check(source: Source, settings: CorpusSettings) -> None:
    """All that shows before the corpus is cleaned."""
    assert source.select
    listings = examples_of(source, settings)
    size = sum(len(text) for listing in listings for text in _texts(source, listing, FEWEST_BYTES))
    if not source.select.names:
        _require_enough(source, size)
    if skipped := [name for listing in listings for name in listing.skipped]:
        said = f"`select.like` skips {len(skipped)} files of no known format, such as {skipped[0]}"
        log.warning("%s: %s. Convert them to text.", source.name, said)


class Scorer:
    def __init__(self, workspace: Workspace, source: int) -> None:
        self._weights = np.load(_weights_file(workspace, source))

    def __call__(self, text: bytes) -> int:
        """In `SCORE_UNIT`s."""
        total = float(self._weights.take(_ngrams(text)).sum(dtype=np.float64))
        return round(total / max(len(text), 1) / SCORE_UNIT)


def _ngrams(text: bytes) -> NDArray[np.int64]:
    """The hash of the one that begins at each byte."""
    ngrams = np.ndarray(len(text), "<u4", text + bytes(3), strides=(1,))
    return np.asarray(ngrams * MIX >> np.uint64(64 - BITS)).view(np.int64)


def _counts(texts: Iterable[bytes]) -> NDArray[np.int64]:
    counts = np.zeros(2**BITS, np.int64)
    for batch in batched(texts, len, enough=2**BITS, most=2**BITS):
        counts += np.bincount(_ngrams(b"\n".join(batch)), minlength=len(counts))
    return counts


def _texts(source: Source, listing: Listing, most_bytes: int) -> Iterator[bytes]:
    place = f"`select.like` of source {source.name!r}"
    if not (listing.files or listing.skipped):
        raise InputError(f"{place}: there is no file at {listing.source.path}. Check the path.")
    try:
        require_files(listing)
        for entry in (entry for file in listing.files for entry in read(file) if not entry.left_out):
            yield (text := normalise(render(entry)[0]).encode(errors="ignore"))
            if (most_bytes := most_bytes - len(text)) <= 0:
                return
    except InputError as error:
        remedy = (
            "To give those files such keys, add them as a source with `weight: 0`, and name it in `like`."
        )
        raise InputError(f"{place}: {error} {remedy}") from None


def _require_enough(source: Source, size: int) -> None:
    if size < FEWEST_BYTES:
        raise InputError(
            f"Source {source.name!r}: `select.like` has {size:,} bytes of text, and needs {FEWEST_BYTES:,}. "
            "Add more, such as a few hundred posts or ten pages."
        )


def _weights_file(workspace: Workspace, source: int) -> Path:
    return workspace.scratch / "classifiers" / f"{source:05d}.npy"
