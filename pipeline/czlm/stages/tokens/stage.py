"""The tokens stage: the corpus, encoded into memory-mapped shards."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ClassVar

from pydantic import JsonValue

from czlm import process
from czlm.errors import InputError
from czlm.stages.stage import Effort, Pass, Sizes, Stage, call, within
from czlm.stages.tokens.settings import TokensSettings
from czlm_core.files import file_digest, json_digest


@dataclass(frozen=True)
class TokensStage(Stage):
    files: ClassVar = (
        "report.json",
        "index.json",
        "unigrams.npy",
        *within(["train", "heldout"], [f"{'[0-9]' * 5}.npy", "documents.npy"]),
    )

    settings: TokensSettings
    corpus: Path
    tokenizer: Path
    keep: Mapping[str, float] = field(default_factory=dict)
    """The share to encode of each source that has `select`."""

    def shape(self) -> dict[str, JsonValue]:
        return selection_shape(self.keep)

    def effort(self, text_bytes: float, parameters: int) -> Effort:
        return Effort(cpu_seconds=text_bytes / 1e6)

    def passes(self) -> list[Pass]:
        units, workers = self.settings.units, min(self.settings.workers, process.cores())
        folders = self.corpus, self.tokenizer
        return [
            Pass("plan", partial(call, "tokens.writer:plan", self.corpus, self.keep)),
            Pass("encode", partial(call, "tokens.writer:encode", *folders, units), units, workers),
            Pass("index", partial(call, "tokens.writer:index", *folders)),
        ]

    def disk_bytes(self, sizes: Sizes) -> float:
        return 0.22 * 3 * sizes.text_bytes  # Tokens in a byte of Czech prose, and bytes in a token.

    def digest(self, folder: Path) -> str:
        # Between them these hold the hash of every shard and of the documents' starts.
        return json_digest([file_digest(folder / name) for name in ("index.json", "report.json")])


def selection_shape(keep: Mapping[str, float]) -> dict[str, JsonValue]:
    """For the fingerprint of a stage that reads the corpus."""
    return {"select.keep of": dict(keep)} if keep else {}


def check_tokenizer(tokens: Path, tokenizer: Path) -> None:
    """Refuse the shards in `tokens` unless the tokenizer in `tokenizer` made them."""
    from czlm.stages.tokens.format import TokenIndex

    if TokenIndex.read(tokens / "index.json").tokenizer != file_digest(tokenizer / "tokenizer.json"):
        raise InputError(
            f"The shards in {tokens} were made by another tokenizer than the one in {tokenizer}. "
            "Take `tokens.from` and `tokenizer.from` from the same run, or drop `tokens.from`."
        )
