"""The tokenizer stage: train one on a sample of the corpus, or take an existing one and perhaps trim it."""

import json
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import JsonValue

from czlm.errors import InputError
from czlm.stages.stage import Effort, Pass, Reusable, Stage, Workspace
from czlm.stages.tokenizer.groups import TextGroup
from czlm.stages.tokens.stage import selection_shape
from czlm_core.files import file_digest, json_digest
from czlm_model.hub import is_path, locate, on_disk
from czlm_model.stored import StoredModel
from czlm_tokenizer import FILES, TokenizerReport, TokenizerSettings, build, existing

HELDOUT_BYTES = 4_000_000

log = logging.getLogger(__name__)


class TokenizerSection(TokenizerSettings, Reusable):
    """The `tokenizer` section of a recipe."""


@dataclass(frozen=True)
class TokenizerStage(Stage):
    files: ClassVar = ("report.json", *FILES)

    settings: TokenizerSection
    corpus: Path | None
    """None where the recipe has no corpus."""
    groups: Mapping[str, TextGroup] = field(default_factory=dict)
    """By name. In trimming, each counts as much as the whole corpus."""
    init_from: str | None = None
    causal: bool = False
    trained_on: Callable[[], Collection[str]] = tuple
    """The stages whose training rests on it. While there are any, a new task does not trim it anew."""
    keep: Mapping[str, float] = field(default_factory=dict)
    """The share to learn from of each source that has `select`."""

    def shape(self) -> dict[str, JsonValue]:
        settings = self.settings
        compare: list[JsonValue] = [existing.label(name) for name in settings.compare]
        own = {"existing": existing.label(settings.existing)} if settings.existing else settings.shape()
        if settings.trim:
            own |= settings.model_dump(include={"trim", "sample_mb"})
        learns = self.corpus and (settings.trim or not settings.existing)
        return {"tokenizer": own | {"compare": compare}, **selection_shape(self.keep if learns else {})}

    def effort(self, text_bytes: float, parameters: int) -> Effort:
        return Effort(cpu_seconds=5 * min(text_bytes / 1e6, self.settings.sample_mb))

    def passes(self) -> list[Pass]:
        return [Pass("build", self._build)]

    def inputs(self) -> dict[str, str | None]:
        folders = {key: Path(name) for key, name in self._named().items() if is_path(name)}
        found = {
            key: _digest(existing.files_of(folder)) if folder.is_dir() else None
            for key, folder in folders.items()
        }
        if self.settings.existing:
            found["the tokenizer's own model"] = json_digest(self._keeps_template())
        if self.settings.trim and not self.trained_on():
            # One digest for all, so that it also changes when a group is removed.
            groups = {name: group.digest() for name, group in self.groups.items()}
            found["the texts to trim for"] = json_digest(groups) if all(groups.values()) else None
        return found

    def needs_fetch(self) -> bool:
        return not all(on_disk(name, "tokenizer") for name in self._named().values())

    def fetch(self) -> None:
        for name in self._named().values():
            locate(name, "tokenizer")

    def check(self) -> None:
        for name in self._named().values():
            existing.check_name(name)

    def digest(self, folder: Path) -> str:
        # Without the report, so that one more comparison stales nothing that follows.
        return _digest([folder / name for name in FILES])

    def _named(self) -> dict[str, str]:
        """The other tokenizers that the settings name, by their key."""
        named = {f"compare.{place}": name for place, name in enumerate(self.settings.compare)}
        return named | ({"existing": self.settings.existing} if self.settings.existing else {})

    def _keeps_template(self) -> bool:
        """Any other model learns the template that pretraining uses."""
        return bool(self.init_from) and self.settings.existing == self.init_from

    def _build(self, workspace: Workspace, _unit: int) -> None:
        heldout: dict[str, list[str]] = {}
        for source, passage in self._sample("heldout", HELDOUT_BYTES):
            heldout.setdefault(source, []).append(passage)
        budget = int(self.settings.sample_mb * 1e6)
        texts = self._texts_to_trim_for(budget) if self.settings.trim else self._sample("train", budget)
        _log(
            build(
                self.settings,
                texts,
                heldout,
                workspace.out,
                keep_template=self._keeps_template(),
                causal=self.causal,
            )
        )

    def _sample(self, split: Literal["train", "heldout"], budget: int) -> Iterable[tuple[str, str]]:
        from czlm.stages.tokens.sample import sample

        return sample(self.corpus, split, budget, self.keep) if self.corpus else ()

    def _texts_to_trim_for(self, budget: int) -> Iterator[tuple[str, str]]:
        yield from (("corpus", passage) for _, passage in self._sample("train", budget))
        for name, group in self.groups.items():
            size = 0
            for text in group.read():
                yield name, text
                if (size := size + len(text.encode())) >= budget:
                    break


def expected_size(settings: TokenizerSettings) -> int:
    """The entries of a tokenizer that is not built yet, as far as can be told without the network."""
    size = settings.trim or settings.vocab_size
    with suppress(InputError, OSError, ValueError, KeyError):
        if settings.existing and (folder := on_disk(settings.existing, "config")):
            if (model := StoredModel(folder)).exists:
                size = model.config["vocab_size"]
            else:
                size = len(json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"])
    return min(size, settings.trim or size)


def _log(report: TokenizerReport) -> None:
    if trim := report.trim:
        log.info(
            "tokenizer: kept %d of %d entries; your texts use %d",
            *(report.vocab_size, trim.vocab_size_before, trim.used_entries),
        )
        for name, source in trim.sources.items():
            log.info(
                "tokenizer: %s has %.2f tokens per word, and had %.2f before trimming",
                *(name, source.tokens_per_word, source.tokens_per_word_before),
            )
    for fit in [report.heldout, *report.compared] if report.heldout else []:
        log.info(
            "tokenizer %s: %d entries, %.2f tokens per held-out word, %d unknown",
            *(fit.name, fit.vocab_size, fit.tokens_per_word, fit.unknown_tokens),
        )


def _digest(files: list[Path]) -> str:
    return json_digest({file.name: file_digest(file) for file in files})
