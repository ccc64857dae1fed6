"""Cuts chunks in two, and makes the pairs of next-sentence and sentence-order prediction."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from czlm.stages.pretrain.data.order import Chunks
from czlm.stages.pretrain.data.store import Store
from czlm.stages.pretrain.settings import PretrainSettings
from czlm.stages.tokens.format import SENTENCE_START, WORD_START
from czlm.training.data.counters import Ints, Keys, Purpose, below, uniform

Flags = NDArray[np.bool_]


class Segments(NamedTuple):
    """For each chunk, where its two segments lie among the records. The second may be empty."""

    first: Ints
    first_length: Ints
    second: Ints
    second_length: Ints


def divide(
    store: Store, records: NDArray[Any], chunks: Chunks, chunk_keys: Keys, settings: PretrainSettings
) -> tuple[NDArray[Any], Segments, Ints]:
    """The records with any decoys after them, the segments, and each chunk's pair label or -1.

    Segments that meet inside a sentence are not scored: their edges would give the label away.
    """
    marks = records["starts"]
    segments = _split(marks, chunks.length, chunk_keys, settings.two_segments)
    if settings.pair_task == "none":
        return records, segments, np.full(len(chunk_keys), -1)
    paired, labels = segments.second_length > 0, below(2, chunk_keys, Purpose.PAIR)
    if settings.pair_task == "nsp":
        paired &= (marks.take(segments.second, mode="clip") & SENTENCE_START) > 0  # As a decoy begins.
        records, segments = _with_decoys(store, records, segments, paired & (labels == 1), chunk_keys)
    else:
        whole, enough = _whole_sentences(marks, chunks.length, store.ends_document(chunks.end), chunk_keys)
        paired &= enough
        swapped = whole.second, whole.second_length, whole.first, whole.first_length
        segments = Segments(*np.where(paired, np.where(labels == 1, swapped, whole), segments))
    return records, segments, np.where(paired, labels, -1)


def _split(marks: NDArray[np.uint8], lengths: Ints, chunk_keys: Keys, share: float) -> Segments:
    """Cut that share of the chunks at a random sentence start or, failing that, a word start."""
    ends = lengths.cumsum()
    begins, cuts = ends - lengths, ends
    wanted = uniform(chunk_keys, Purpose.SEGMENTS) < share
    for mark in WORD_START, SENTENCE_START:
        places = np.append(np.flatnonzero((marks & mark) > 0), len(marks))
        low, high = np.searchsorted(places, [begins + 1, ends])
        chosen = places[low + below(np.maximum(high - low, 1), chunk_keys, Purpose.CUT)]
        cuts = np.where(wanted & (high > low), chosen, cuts)
    return Segments(begins, cuts - begins, cuts, ends - cuts)


def _whole_sentences(
    marks: NDArray[np.uint8], lengths: Ints, closes_document: Flags, chunk_keys: Keys
) -> tuple[Segments, Flags]:
    """Segments without the broken sentences at a chunk's ends, and which chunks have two whole ones."""
    ends = lengths.cumsum()
    places = np.append(np.flatnonzero(marks & SENTENCE_START), len(marks))
    low, high = np.searchsorted(places, [ends - lengths, ends])
    sentences = high - low - ~closes_document
    cuts = places.take(low + 1 + below(np.maximum(sentences - 1, 1), chunk_keys, Purpose.CUT), mode="clip")
    begins, ends = places[low], np.where(closes_document, ends, places[high - 1])
    return Segments(begins, cuts - begins, cuts, ends - cuts), sentences >= 2


def _with_decoys(
    store: Store, records: NDArray[Any], segments: Segments, replace: Flags, chunk_keys: Keys
) -> tuple[NDArray[Any], Segments]:
    """Replace some second segments with as much text from anywhere, from a sentence start if one is near."""
    if not replace.any():
        return records, segments
    total = int(store.starts[-1])
    lengths = segments.second_length[replace]
    spans = np.minimum(lengths + 128, total)
    begins = below(total - spans + 1, chunk_keys[replace], Purpose.DECOY)
    decoys = store.read(begins, begins + spans)
    offsets = spans.cumsum() - spans
    sentences = np.append(np.flatnonzero(decoys["starts"] & SENTENCE_START), len(decoys))
    second = segments.second.copy()
    second[replace] = len(records) + np.minimum(
        sentences[np.searchsorted(sentences, offsets)], offsets + spans - lengths
    )
    return np.concatenate([records, decoys]), segments._replace(second=second)
