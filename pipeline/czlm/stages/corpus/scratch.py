"""What the passes hand to each other."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import pyarrow as pa
from pydantic import Field

from czlm.stages.corpus.personal import mask
from czlm.stages.corpus.report import EXAMPLES, Amount, Example, Reason, TaskReport
from czlm.stages.stage import Workspace
from czlm_core.records import Record

EXCERPT_CHARS = 200
SCORES_A_BAND = 10
INDEX, TASKS = "evaluation.npz", "evaluation.json"
Step = Literal["clean", "write"]
Tally = TypeVar("Tally", Amount, Reason)

Kind = Literal[
    "spool",  # By first shard: the entries of a file that several shards share.
    "texts",  # By shard: the documents that passed cleaning.
    "paragraphs",  # By shard: hashes of their paragraphs.
    "keys",  # By shard: a hash of each text, and its MinHash bands.
    "boilerplate",  # By bucket: the paragraphs to remove.
    "stripped-keys",  # By shard: keys of the texts that lose some.
    "hollow",  # By shard: the documents of which too little is left then.
    "duplicates",  # By bucket: the documents that repeat an earlier one.
    "chosen",  # By source: the documents to hold out.
    "heldout",  # By shard: their rows, until each source's are joined.
]


def table(workspace: Workspace, kind: Kind, unit: int) -> Path:
    return workspace.scratch / kind / f"{unit:05d}.parquet"


def stats_file(workspace: Workspace, step: Step, shard: int) -> Path:
    return workspace.scratch / "tallies" / f"{step}-{shard:05d}.json"


class CleanDocument(NamedTuple):
    """A row of `texts`."""

    document: int
    content: int
    """A hash of the text."""
    id: str
    text: bytes
    """UTF-8, which later passes hash, cut and copy without decoding."""
    place: str


CLEAN_SCHEMA = pa.schema(
    zip(CleanDocument._fields, [pa.int64(), pa.uint64(), pa.string(), pa.binary(), pa.string()], strict=True)
)


class Tasks(Record):
    tasks: dict[str, TaskReport]


class ShardStats(Record):
    """What one pass did to one shard."""

    amounts: dict[str, Amount] = Field(default_factory=dict)
    dropped: dict[str, Reason] = Field(default_factory=dict)
    edited: dict[str, Reason] = Field(default_factory=dict)
    evaluation_texts: set[int] = Field(default_factory=set)
    passages: Counter[int] = Field(default_factory=Counter)
    """By task."""
    scores: Counter[int] = Field(default_factory=Counter)
    """Bytes of training text, by its score under `select`."""
    scored: dict[int, tuple[int, Example]] = Field(default_factory=dict)
    """An example, with its score, from each band of scores."""
    digest: str = ""
    """Of the rows written."""

    def count(self, amount: str, size: int) -> None:
        total = self.amounts.get(amount) or self.amounts.setdefault(amount, Amount())
        total.documents += 1
        total.bytes += size

    def drop(self, reason: str, place: str, text: str, note: str = "", size: int | None = None) -> None:
        _add(self.dropped, reason, utf8_size(text) if size is None else size, place, text, note)

    def edit(self, reason: str, place: str, removed: int, excerpt: str, note: str = "") -> None:
        _add(self.edited, reason, removed, place, excerpt, note)

    def note_score(self, score: int, place: str, text: bytes) -> None:
        self.scores[score] += len(text)
        if (band := score // SCORES_A_BAND) not in self.scored:
            self.scored[band] = score, _example(place, text.decode(), "")

    def wants_example(self, edit: str) -> bool:
        return edit not in self.edited or len(self.edited[edit].examples) < EXAMPLES


def stats_of(workspace: Workspace, step: Step, shards: Iterable[int]) -> list[ShardStats]:
    return [ShardStats.read(stats_file(workspace, step, shard)) for shard in shards]


def merged(parts: Iterable[dict[str, Tally]]) -> dict[str, Tally]:
    """Added up by name, the commonest first."""
    total: dict[str, Tally] = {}
    for part in parts:
        for name, tally in part.items():
            total[name] = total[name] + tally if name in total else tally
    return dict(sorted(total.items(), key=lambda item: (-item[1].documents, item[0])))


def _add(reasons: dict[str, Reason], name: str, size: int, place: str, text: str, note: str) -> None:
    reason = reasons.get(name) or reasons.setdefault(name, Reason())
    reason.documents += 1
    reason.bytes += size
    if len(reason.examples) < EXAMPLES:
        reason.examples.append(_example(place, text, note))


def _example(place: str, text: str, note: str) -> Example:
    # Masked before it is cut, so that half a phone number cannot slip through.
    return Example(place=place, text=mask(encodable(text[: 2 * EXCERPT_CHARS]))[:EXCERPT_CHARS], note=note)


def utf8_size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def encodable(text: str) -> str:
    """Without lone surrogates, which JSON escapes and file names can hold and UTF-8 cannot."""
    return text.encode(errors="ignore").decode()
