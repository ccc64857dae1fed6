"""The record of how a tokenizer was made and how well it fits held-out text."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from czlm_tokenizer.errors import InputError

FORMAT = 1


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Fit(_Frozen):
    """One tokenizer on one set of texts. Words are what lies between white space."""

    name: str
    vocab_size: int
    words: int
    tokens: int
    tokens_per_word: float
    unknown_tokens: int
    unknown_rate: float
    """Unknown tokens over all tokens."""
    unused_entries: int
    """Entries, special ones aside, that the texts never use. It falls as the texts grow."""
    tokens_per_word_by_source: dict[str, float]


class Sample(_Frozen):
    """The text that a tokenizer was trained on."""

    bytes_by_source: dict[str, int]
    long_words: int
    """Runs without white space that were too long to be words, and were left out."""
    long_word_examples: list[str]


class TokenizerReport(_Frozen):
    """`report.json` in a tokenizer's folder."""

    format: int = FORMAT
    kind: Literal["bpe", "wordpiece", "existing"]
    existing: str | None = None
    """The Hub name, or the folder's own name, of a tokenizer that was taken over."""
    vocab_size: int
    sample: Sample | None = None
    """None for a tokenizer that was taken over."""
    heldout: Fit | None = None
    """None where no text was held out."""
    compared: list[Fit] = []

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            if isinstance(fields, dict) and fields.get("format", FORMAT) > FORMAT:
                raise InputError(f"{path} was written by a newer czlm. Upgrade czlm to open it.")
            return cls.model_validate(fields)
        except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
            raise InputError(f"{path} is damaged. Restore it, or build the tokenizer again.") from error
