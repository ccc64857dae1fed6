"""Reads pairs and passages, leaves out those that the tasks hold out, and stores the rest."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from czlm.errors import InputError
from czlm.stages.corpus.contamination import texts_digest
from czlm.stages.corpus.normalise import normalise
from czlm.stages.corpus.passages import PassageIndex
from czlm.stages.corpus.personal import mask
from czlm.stages.embed import labels
from czlm.stages.embed.records import Examples
from czlm.stages.embed.settings import EmbedSettings, PairSource
from czlm.stages.tokens.sample import sample
from czlm.stages.tokens.sentences import ending, opening, sentence_starts
from czlm_core.files import atomic
from czlm_core.tables import FIRST_TEXT, SECOND_TEXT, Column, read_table

Example = tuple[str, ...]
"""A text; or a query and its document; or those and a hard negative."""

SCHEMA = pa.schema({"texts": pa.list_(pa.string())})
FEWEST_WORDS, PASSAGE_WORDS = 4, 50
TEXTS = "text", "text2", "negative"

log = logging.getLogger(__name__)
_ending, _opening = (lru_cache(2**18)(kind) for kind in (ending, opening))


def of_tables(
    files: Iterable[Path], source: PairSource, settings: EmbedSettings, left_out: Counter[str]
) -> Iterator[Example]:
    chosen = source.columns
    columns = {"text": Column(chosen.text, f"{FIRST_TEXT}|text|query|question|anchor|dotaz|otazka")}
    if not source.single:
        columns["text2"] = Column(chosen.text2, f"{SECOND_TEXT}|document|positive|answer|dokument|odpoved")
        columns["negative"] = Column(chosen.negative, "(hard)?negative", optional=True)
        columns |= labels.columns_of(source)
    for file in files:
        for where, cells, *_ in read_table(file, source, columns, left_out):
            texts = [normalise(cells[key]).strip() for key in TEXTS if key in cells]
            texts = list(map(mask, texts)) if source.mask_personal_data else texts
            if not all(texts[:2]):
                left_out["empty text"] += 1
            elif source.single:
                yield from _passages(texts[0], settings, left_out)
            elif labels.is_match(cells, source, f"{file}, {where}"):
                yield tuple(filter(None, texts))
            else:
                left_out["not relevant"] += 1


def of_corpus(
    corpus: Path, keep: Mapping[str, float], settings: EmbedSettings, left_out: Counter[str]
) -> Iterator[Example]:
    for _, text in sample(corpus, "train", int(settings.corpus_mb * 1e6), keep):
        yield from _passages(text, settings, left_out)


def store(
    name: str,
    found: Iterator[Example],
    single: bool,
    left_out: Counter[str],
    tasks: Mapping[str, Sequence[str]],
    folder: Path,
) -> int:
    """Returns their count. `left_out` fills up as `found` is read."""
    count = _write(_clean(found, tasks, left_out), Examples.path(folder, name, "arrow"))
    said = f"{name} gives {count:,} {'texts' if single else 'pairs'}"
    said += "".join(f"; left out {rows:,}: {reason}" for reason, rows in left_out.items())
    if count < 2:
        raise InputError(f"embed: {said}. Training needs at least two. Add more, or remove this source.")
    log.info("embed: %s", said)
    digests = list(map(texts_digest, tasks.values()))
    record = Examples(
        name=name, count=count, single=single, left_out=left_out, decontaminated=list(tasks), digests=digests
    )
    record.write(Examples.path(folder, name))
    return count


def matcher(texts: Sequence[str]) -> Callable[[Example], set[int]]:
    """From an example to the places of the texts that it repeats.

    Unlike a document of the corpus, an example can be a task's short text whole, so those count too.
    """
    index, whole = PassageIndex.of({"": texts}), defaultdict(set)
    for number, text in enumerate(map(normalise, texts)):
        for form in {_bare(text), _bare(mask(text))} - {""}:
            whole[form].add(number)

    def repeated(example: Example) -> set[int]:
        found = {number for own in index.search(example) for passage in own for number in passage.texts}
        return found.union(*(whole.get(_bare(text), ()) for text in example))

    return repeated


def _clean(
    examples: Iterable[Example], tasks: Mapping[str, Sequence[str]], left_out: Counter[str]
) -> Iterator[Example]:
    repeated = matcher([text for texts in tasks.values() for text in texts])
    for example in examples:
        if repeated(example):
            left_out["held out by a task"] += 1
        else:
            yield example


def _write(examples: Iterator[Example], path: Path) -> int:
    count = 0
    with atomic(path) as draft, pa.ipc.new_file(str(draft), SCHEMA) as writer:
        while batch := list(islice(examples, 10_000)):
            writer.write(pa.record_batch([batch], SCHEMA))
            count += len(batch)
    return count


def _passages(text: str, settings: EmbedSettings, left_out: Counter[str]) -> Iterator[Example]:
    """Sentences for distillation, and runs of sentences for the other objectives."""
    words = re.findall(r"\s*\S+", text)
    endings, openings = (np.array(list(map(kind, words)), np.uint8) for kind in (_ending, _opening))
    starts = np.flatnonzero(sentence_starts(endings[:-1], openings[1:])) + 1
    enough, first = FEWEST_WORDS if settings.objective == "distill" else PASSAGE_WORDS, 0
    for end in [*starts.tolist(), len(words)]:
        if end - first >= enough or (end == len(words) and (not first or end - first >= FEWEST_WORDS)):
            for begin in range(first, end, 2 * PASSAGE_WORDS):  # A list or a table has no sentences.
                yield (" ".join("".join(words[begin : min(begin + 2 * PASSAGE_WORDS, end)]).split()),)
            first = end
    left_out.update(["a short end of a text"] * (first < len(words)))


def _bare(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
