"""The `corpus` section of a recipe."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from czlm.stages.stage import Reusable
from czlm_core.settings import Encoding, Incidental, Settings

Format = Literal[
    "text", "markdown", "jsonl", "parquet", "csv", "tsv", "mediawiki", "vertical", "conllu", "warc", "html"
]
Preset = Literal["web", "prose", "none"]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]


class Thresholds(Settings):
    """Limits of the quality rules. One that is not set is the preset's; one that neither sets is off."""

    min_words: Count | None = None
    """Fewest words in a document. A word is a run of letters and digits."""
    max_words: Count | None = None
    """Most words in a document."""
    min_word_length: float | None = Field(default=None, ge=0)
    """Lowest mean length of a word, in characters."""
    max_word_length: float | None = Field(default=None, ge=0)
    """Highest mean length of a word, in characters."""
    min_stop_words: int | None = Field(default=None, ge=0, le=8)
    """How many of the words v, a, se, na, je, z, s and do must occur."""
    min_words_with_letter: Share | None = None
    """Lowest share of words that hold a letter."""
    max_duplicate_lines: Share | None = None
    """Highest share of lines that repeat an earlier line."""
    min_lines_with_punctuation: Share | None = None
    """Lowest share of lines that end like a sentence."""
    max_newlines_per_word: float | None = Field(default=None, ge=0)
    """Most line breaks per word."""
    max_top_ngram: tuple[Share, Share, Share] | None = None
    """Highest share of the characters in the commonest 2-, 3- and 4-gram of words."""
    max_repeated_ngrams: tuple[Share, Share, Share, Share, Share, Share] | None = None
    """Highest share of the characters in repeats of an earlier 5- to 10-gram of words."""


PRESETS: dict[Preset, dict[str, float | tuple[float, ...]]] = {
    # FineWeb-2's values for Czech.
    "web": {
        "min_words": 50,
        "max_words": 100_000,
        "min_word_length": 3,
        "max_word_length": 11,
        "min_stop_words": 2,
        "min_words_with_letter": 0.781,
        "max_duplicate_lines": 0.311,
        "min_lines_with_punctuation": 0.06,
        "max_newlines_per_word": 0.182,
        "max_top_ngram": (0.206, 0.183, 0.165),
        "max_repeated_ngrams": (0.168, 0.157, 0.145, 0.133, 0.121, 0.109),
    },
    # Verse, dialogue and statutes pass; tables of numbers and a line repeated over and over do not.
    "prose": {
        "min_words": 3,
        "min_word_length": 2,
        "max_word_length": 15,
        "min_words_with_letter": 0.5,
        "max_duplicate_lines": 0.7,
    },
    "none": {},
}


class Selection(Settings):
    """Keeps the documents of a source that are most like other texts."""

    like: Incidental[tuple[Path, ...]] = Field(min_length=1, json_schema_extra={"format": "word-or-path"})
    """Text of the kind that you want: files, folders such as `good/`, or the names of other sources."""
    keep: Incidental[float] = Field(gt=0, le=1)
    """The share of the source's text to train on. Another value does not clean the corpus again."""

    @field_validator("like", mode="before")
    @classmethod
    def _as_list(cls, like: object) -> object:
        return [like] if isinstance(like, str | Path) else like

    @property
    def names(self) -> list[str]:
        """Of sources. A recipe's paths are absolute."""
        return [str(entry) for entry in self.like if not entry.is_absolute()]


class Source(Settings):
    """Files on disk, or a data set on the Hugging Face Hub."""

    name: str = ""
    """What reports and the `source` column call it. By default taken from `path` or `hub`."""
    path: Incidental[Path | None] = None
    """A file, a folder or a glob. Files may be compressed with gz, bz2, xz or zst."""
    hub: str | None = None
    """A data set on the Hub, such as HuggingFaceFW/fineweb-2, in place of `path`."""
    config: str | None = None
    """The Hub data set's configuration, such as ces_Latn."""
    split: str = "train"
    """The Hub data set's split."""
    revision: str | None = None
    """The Hub data set's branch, tag or commit. The report records the commit that was fetched."""
    limit_gb: float | None = Field(default=None, gt=0)
    """Fetch only the first so many gigabytes of the Hub data set's text."""
    weight: Incidental[float] = Field(default=1, ge=0)
    """Training sees the source this many times as often as its size alone would give it."""
    select: Selection | None = None
    """Train only on the best share of it."""
    license: Incidental[str | None] = None
    """The licence of the text, for the report and the model card."""
    format: Format | None = None
    """The files' format. By default their extensions tell."""
    encoding: Encoding = "utf-8"
    """The encoding of text files, such as cp1250."""
    document: Literal["file", "line", "block"] = "file"
    """What one document is in a text or Markdown file: the file, a line, or a block between blank lines."""
    markdown: bool = True
    """Read .md and .markdown files without their front matter and markup. If false, .md is plain text."""
    text_field: str = "text"
    """The field or column that holds the text."""
    id_field: str = "id"
    """The field or column that holds the id. A document without one gets a hash of its text."""
    quoted: bool = False
    """Read a TSV file as quoted, like CSV, even if the file does not show that."""
    filters: Preset = "prose"
    """The quality rules: web (FineWeb-2's), prose (lenient) or none."""
    thresholds: Thresholds = Field(default_factory=Thresholds)
    """Limits that replace those of the `filters` preset."""
    czech_only: bool = True
    """Drop documents in other languages."""
    drop_broken_letters: bool = True
    """Drop text whose Czech letters were spoilt, as by a wrong encoding."""
    mask_personal_data: bool = True
    """Replace e-mail addresses, phone numbers, birth numbers and bank accounts."""
    max_bad_records: Incidental[Count] = 0
    """How many unreadable records are counted and skipped before one is an error."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.hub is None):
            raise ValueError("Give either `path` (files) or `hub` (a data set on the Hub).")
        if self.path and (self.config or self.revision or self.limit_gb or self.split != "train"):
            raise ValueError("`config`, `split`, `revision` and `limit_gb` go with `hub`, not with `path`.")
        if not self.name:
            object.__setattr__(self, "name", _name_from(self.path or Path(str(self.hub))))
        rules = self.rules()
        for low, high in ("min_words", "max_words"), ("min_word_length", "max_word_length"):
            if getattr(rules, high) is not None and (getattr(rules, low) or 0) > getattr(rules, high):
                raise ValueError(f"thresholds.{low} is above thresholds.{high}, so no document could pass.")
        return self

    def rules(self) -> Thresholds:
        """The preset with this source's own thresholds laid over it."""
        return Thresholds.model_validate(
            PRESETS[self.filters] | self.thresholds.model_dump(exclude_none=True)
        )


def _name_from(path: Path) -> str:
    """The last part of a path that is no pattern, without its extensions."""
    stems = (part.partition(".")[0].strip("/") for part in reversed(path.parts))
    return next((stem for stem in stems if stem and not re.search(r"[*?[]", stem)), "texts")


class CorpusSettings(Reusable):
    """Which texts make the corpus, and what is done across them."""

    sources: tuple[Source, ...] = ()
    """The texts. Of two duplicates, the one in the earlier source stays."""
    near_duplicates: bool = True
    """Drop documents that MinHash finds close to an earlier one. Exact duplicates always go."""
    boilerplate_documents: int | None = Field(default=10, ge=2)
    """A paragraph found in this many documents stays only in the first. null keeps them all."""
    decontaminate: bool = True
    """Remove passages that repeat the development and test texts of the recipe's evaluation tasks."""
    decontaminate_train: bool = False
    """Also remove passages that repeat the tasks' training texts."""
    heldout_share: float = Field(default=0.01, gt=0, le=0.5)
    """The share of each source's documents that is kept out of training."""
    heldout_max_documents: int = Field(default=2000, ge=1)
    """The most documents held out of one source."""
    max_record_mb: float = Field(default=16, gt=0)
    """A larger record is a bad record. A long novel has 3 MB."""
    shard_mb: float | None = Field(default=None, gt=0)
    """Text in one unit of work. By default 64 to 256, growing with the corpus."""
    workers: Incidental[int | None] = Field(default=None, ge=1)
    """Processes of a local run. By default one for each core."""

    @field_validator("sources")
    @classmethod
    def _distinct_names(cls, sources: tuple[Source, ...]) -> tuple[Source, ...]:
        for name, count in Counter(source.name for source in sources).items():
            if count > 1:
                raise ValueError(f"{count} sources are called {name!r}. Give each its own `name`.")
        for source in sources:
            others = [other.name for other in sources if other is not source]
            for name in set(source.select.names if source.select else ()) - set(others):
                choice = f"Name one of {', '.join(others)}, or write" if others else "Write"
                problem = f"`select.like` of {source.name}: there is no other source {name}"
                raise ValueError(f"{problem}. {choice} a folder as {name}/.")
        return sources

    @property
    def kept_shares(self) -> dict[str, float]:
        """Of the sources that have `select`."""
        return {source.name: source.select.keep for source in self.sources if source.select}
