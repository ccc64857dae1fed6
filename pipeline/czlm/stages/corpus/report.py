"""`corpus/report.json`: what went into the corpus, what came out, and why the rest did not."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from czlm_core.records import Record

EXAMPLES = 3
SCORE_UNIT = 0.002
"""A document's score under `select` is a whole number of these, in nats."""
EVALUATION_TEXT, BROKEN_LETTERS = "evaluation text", "broken letters"
UNKNOWN_MARKUP = {"wikitext": "unknown wiki markup", "markdown": "template tags and formulas"}


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Amount(_Part):
    documents: int = 0
    bytes: int = 0
    """Of UTF-8 text."""

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(documents=self.documents + other.documents, bytes=self.bytes + other.bytes)


class Example(_Part):
    place: str
    """The file, relative to its source, and the line, row or record."""
    text: str
    """An excerpt, with personal data masked."""
    note: str = ""
    """The measured value, the language found, the task that was matched, or what is wrong with a record."""


class Reason(_Part):
    """The documents that one rule dropped or changed."""

    documents: int = 0
    bytes: int = 0
    """How much text the rule took away. Negative where a replacement is longer than the original."""
    examples: list[Example] = []

    def __add__(self, other: "Reason") -> "Reason":
        return Reason(
            documents=self.documents + other.documents,
            bytes=self.bytes + other.bytes,
            examples=(self.examples + other.examples)[:EXAMPLES],
        )


class Scores(_Part):
    """How the documents of a source with `select` have scored. The corpus holds them all."""

    bytes: dict[int, int] = {}
    """Of training text, by score."""
    examples: dict[int, Example] = {}
    """By score, a few from each part of the range."""

    def lowest_kept(self, share: float) -> int:
        """The score from which on the documents hold that share of the text, or just more."""
        left = share * sum(self.bytes.values())
        for score in sorted(self.bytes, reverse=True):
            if (left := left - self.bytes[score]) <= 0:
                return score
        return min(self.bytes, default=0)

    def bytes_from(self, lowest: int) -> int:
        return sum(size for score, size in self.bytes.items() if score >= lowest)


class SourceReport(_Part):
    """Read = train + held out + dropped, in documents; in bytes, add what the edits took away."""

    name: str
    license: str | None = None
    """As the recipe gave it when the corpus was built."""
    hub: str | None = None
    revision: str | None = None
    """The commit of a Hub data set."""
    filters: str = "prose"
    files: int = 0
    skipped_files: int = 0
    """Files in the source's folder whose extension names no known format."""
    skipped_file_examples: list[str] = []
    read: Amount = Amount()
    train: Amount = Amount()
    heldout: Amount = Amount()
    dropped: dict[str, Reason] = {}
    """Documents left out, by reason."""
    edited: dict[str, Reason] = {}
    """Documents changed, by reason. One may be changed several times, and dropped afterwards."""
    scores: Scores | None = None


class TaskReport(_Part):
    """What decontamination did for one evaluation task."""

    digest: str
    """Of the task's texts."""
    texts: int
    checked: int
    """Texts long enough not to be stock phrases."""
    found: int = 0
    """Texts of which the sources held a passage."""
    passages: int = 0
    """Passages removed."""


class CorpusReport(Record):
    format: int = 2
    sources: list[SourceReport]
    """In the recipe's order."""
    decontamination: dict[str, TaskReport] = Field(default_factory=dict)
    digest: str = ""
    """Of every document's id, text and source, in order, file by file."""

    @classmethod
    def of(cls, corpus: Path) -> "CorpusReport":
        return cls.read(corpus / "report.json")

    @property
    def train(self) -> Amount:
        return sum((source.train for source in self.sources), Amount())

    @property
    def heldout(self) -> Amount:
        return sum((source.heldout for source in self.sources), Amount())
