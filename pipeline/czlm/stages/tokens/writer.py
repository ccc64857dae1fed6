"""Writing `tokens/` in three passes: plan the shards, encode them, and index them."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from czlm.errors import InputError
from czlm.stages.corpus.batches import packed
from czlm.stages.stage import Workspace
from czlm.stages.tokens.encoder import Encoder
from czlm.stages.tokens.format import (
    SENTENCE_START,
    WORD_START,
    Shard,
    SpecialIds,
    Split,
    SplitReport,
    TokenIndex,
    TokensReport,
    record_type,
)
from czlm.stages.tokens.row_groups import RowGroup, row_groups
from czlm_core.files import atomic, file_digest
from czlm_core.records import Frozen, Record

SHARD_BYTES = 256_000_000
"""Of text. It makes some 800 shards of 206 GB: few enough to map at once, and to share out evenly."""
EXAMPLES = 5

log = logging.getLogger(__name__)


class _Job(Frozen):
    """The row groups that become one shard."""

    split: Split
    source: str
    file: str
    groups: list[RowGroup]


class _Plan(Record):
    jobs: list[_Job]


class _Totals(Record):
    """One shard's totals. Its documents' lengths and its counts of each id lie beside this record."""

    shard: Shard
    words: int
    sentences: int
    empty_documents: int
    empty_examples: list[str]
    vocab_size: int
    special: SpecialIds
    unknown_tokens: int


def plan(corpus: Path, keep: Mapping[str, float], workspace: Workspace, _unit: int) -> None:
    """Cut each source into shards. The cuts depend on the corpus alone, not on units or workers."""
    jobs = []
    for split in get_args(Split):
        sources = row_groups(corpus, split, keep).items()
        runs = [(name, run) for name, own in sources for run in packed(own, attrgetter("size"), SHARD_BYTES)]
        for number, (source, groups) in enumerate(runs):
            jobs.append(_Job(split=split, source=source, file=f"{split}/{number:05}.npy", groups=groups))
    _Plan(jobs=jobs).write(workspace.scratch / "plan.json")


def encode(corpus: Path, tokenizer: Path, units: int, workspace: Workspace, unit: int) -> None:
    for job in _Plan.read(workspace.scratch / "plan.json").jobs[unit::units]:
        _write_shard(job, corpus, _encoder(tokenizer, file_digest(tokenizer / "tokenizer.json")), workspace)


def index(corpus: Path, tokenizer: Path, workspace: Workspace, _unit: int) -> None:
    jobs = _Plan.read(workspace.scratch / "plan.json").jobs
    written = {
        split: [_Totals.read(_scratch(workspace, job.file, "json")) for job in jobs if job.split == split]
        for split in get_args(Split)
    }
    shards = {split: [each.shard for each in own if each.shard.tokens] for split, own in written.items()}
    if not shards["train"]:
        raise InputError(
            f"{corpus / 'train'} holds no text to encode. Check the corpus's report and sources."
        )

    first = written["train"][0]
    unigrams = np.zeros(first.vocab_size, np.int64)
    for shard in shards["train"]:
        unigrams += np.load(_scratch(workspace, shard.file, "counts.npy"))
    with _growing_array(workspace.out / "unigrams.npy", unigrams.dtype) as add:
        add(unigrams)
    shares = unigrams[unigrams > 0] / unigrams.sum()

    reports = {split: _finish_split(workspace, split, own) for split, own in written.items()}
    TokensReport(splits=reports).write(workspace.out / "report.json")
    TokenIndex(
        tokenizer=file_digest(tokenizer / "tokenizer.json"),
        vocab_size=first.vocab_size,
        special=first.special,
        # Rounded, because the last bits of a logarithm differ between processors and this is digested.
        unigram_entropy=round(float(-(shares * np.log(shares)).sum()), 6),
        splits=shards,
    ).write(workspace.out / "index.json")
    log.info("tokens: %s to train on, %s held out", *(f"{report.tokens:,}" for report in reports.values()))


@lru_cache(maxsize=1)
def _encoder(tokenizer: Path, _digest: str) -> Encoder:
    """A worker keeps its encoder, and so the words that it has met, from one unit to the next."""
    return Encoder(tokenizer)


def _scratch(workspace: Workspace, shard_file: str, suffix: str) -> Path:
    return (workspace.scratch / shard_file).with_suffix(f".{suffix}")


def _write_shard(job: _Job, corpus: Path, encoder: Encoder, workspace: Workspace) -> None:
    path = workspace.out / job.file
    counts = np.zeros(encoder.vocab_size, np.int64)
    documents = words = sentences = empty = 0
    examples: list[str] = []
    with (
        _growing_array(path, record_type(encoder.vocab_size)) as add_records,
        _growing_array(_scratch(workspace, job.file, "lengths.npy"), np.dtype("<i8")) as add_lengths,
    ):
        for group in job.groups:
            if not (table := group.read(corpus, ["id", "text"])).num_rows:
                continue
            encoded = encoder.encode(table["text"].combine_chunks())
            kept = encoded.lengths > 0
            add_records(encoded.records)
            add_lengths(encoded.lengths[kept])
            counts += np.bincount(encoded.records["id"], minlength=encoder.vocab_size)
            documents += int(kept.sum())
            words += int(np.count_nonzero(encoded.records["starts"] & WORD_START))
            sentences += int(np.count_nonzero(encoded.records["starts"] & SENTENCE_START))
            empty += int((~kept).sum())
            examples += [str(table["id"][row]) for row in np.flatnonzero(~kept)[: EXAMPLES - len(examples)]]

    with _growing_array(_scratch(workspace, job.file, "counts.npy"), counts.dtype) as add:
        add(counts)
    tokens = int(counts.sum())
    _Totals(
        shard=Shard(
            file=job.file, source=job.source, documents=documents, tokens=tokens, sha256=file_digest(path)
        ),
        words=words,
        sentences=sentences,
        empty_documents=empty,
        empty_examples=examples,
        vocab_size=encoder.vocab_size,
        special=encoder.special,
        unknown_tokens=0 if encoder.unknown_id is None else int(counts[encoder.unknown_id]),
    ).write(_scratch(workspace, job.file, "json"))
    if not tokens:
        path.unlink()


def _finish_split(workspace: Workspace, split: Split, written: Sequence[_Totals]) -> SplitReport:
    """Write where the split's documents start, and total its shards."""
    path = workspace.out / split / "documents.npy"
    tokens = 0
    with _growing_array(path, np.dtype("<i8")) as add:
        add(np.zeros(1, np.int64))
        for each in written:
            add(tokens + np.cumsum(np.load(_scratch(workspace, each.shard.file, "lengths.npy"))))
            tokens += each.shard.tokens
    return SplitReport(
        documents=sum(each.shard.documents for each in written),
        tokens=tokens,
        words=sum(each.words for each in written),
        sentences=sum(each.sentences for each in written),
        unknown_tokens=sum(each.unknown_tokens for each in written),
        empty_documents=sum(each.empty_documents for each in written),
        empty_examples=[example for each in written for example in each.empty_examples][:EXAMPLES],
        documents_sha256=file_digest(path),
    )


@contextmanager
def _growing_array(path: Path, dtype: np.dtype[Any]) -> Iterator[Callable[[NDArray[Any]], object]]:
    """Yield a function that appends to a `.npy` file, which is never in memory as a whole.

    On a full disk, `np.save` would leave a short file in silence, or raise an error that names no cause.
    """
    header = np.lib.format.header_data_from_array_1_0(np.empty(0, dtype))
    with atomic(path) as draft, draft.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        start = stream.tell()
        yield lambda values: stream.write(values.astype(dtype, copy=False).tobytes())
        length = (stream.tell() - start) // dtype.itemsize
        # numpy pads a header so that the length can grow in place.
        stream.seek(0)
        np.lib.format.write_array_header_1_0(stream, header | {"shape": (length,)})
