"""The corpus stage. Its passes import their libraries only when they run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from pydantic import JsonValue

from czlm import process
from czlm.errors import InputError
from czlm.stages.corpus import hub
from czlm.stages.corpus.plan import Plan, make_plan
from czlm.stages.corpus.readers import read
from czlm.stages.corpus.report import CorpusReport
from czlm.stages.corpus.settings import CorpusSettings, Source
from czlm.stages.corpus.sources import content_digest, examples_of, list_sources, require_files
from czlm.stages.inputs import INPUTS
from czlm.stages.stage import Effort, Pass, Sizes, Stage, call, within
from czlm_core.files import json_digest


@dataclass(frozen=True)
class CorpusStage(Stage):
    files: ClassVar = ("report.json", INPUTS, *within(["train", "heldout"], [f"{'[0-9]' * 5}.parquet"]))

    settings: CorpusSettings
    eval_texts: Callable[[], Mapping[str, Sequence[str]]] = dict
    """Each task's texts. Asked once, when the work starts; later tasks do not make the corpus stale."""

    def shape(self) -> dict[str, JsonValue]:
        return {"corpus": self.settings.shape()}

    def effort(self, text_bytes: float, parameters: int) -> Effort:
        return Effort(cpu_seconds=text_bytes / 1e6)

    def passes(self) -> list[Pass]:
        plan = make_plan(self.settings)
        workers = self.settings.workers or process.cores()

        def step(name: str, function: str, units: int, *arguments: object) -> Pass:
            run = partial(call, f"corpus.{function}", plan, *arguments)
            return Pass(name, run, units, min(workers, units), only=partial(_only, function, plan, arguments))

        shards = len(plan.shards)
        passes = [
            step("prepare", "prepare:prepare", 1 + len(plan.spools), self.eval_texts),
            step("clean", "clean:clean", shards),
            step("boilerplate", "duplicates:find_boilerplate", plan.buckets),
            step("rehash", "duplicates:rehash", shards),
            step("duplicates", "duplicates:find_duplicates", plan.buckets),
            step("heldout", "heldout:choose", 1),
            step("select", "selection:train", len(self.settings.kept_shares)),
            step("write", "output:write", shards),
            step("report", "output:finish", 1),
        ]
        return [work for work in passes if work.units]

    def inputs(self) -> dict[str, str | None]:
        digests = {listing.source.name: content_digest(listing) for listing in list_sources(self.settings)}
        for source in self.settings.sources:
            if source.select:
                names = sorted(source.select.names)
                files = list(map(content_digest, examples_of(source, self.settings)))
                digests[f"{source.name}'s select.like"] = json_digest([names, files]) if all(files) else None
        return digests

    def input_files(self) -> dict[str, dict[str, Path]]:
        listings = (listing for listing in list_sources(self.settings) if listing.source.path)
        return {each.source.name: {file.name: file.path for file in each.files} for each in listings}

    def damage(self, place: Path) -> str | None:
        import pyarrow.parquet as pq

        corpus = place if place.name == "corpus" else place.parent
        for split in (name for name in ("train", "heldout") if (corpus / name).is_relative_to(place)):
            found = 0
            for file in (corpus / split).glob("*.parquet"):
                with suppress(ValueError):  # Cut short.
                    found += pq.read_metadata(file).num_rows
            if found != (written := getattr(CorpusReport.of(corpus), split).documents):
                return f"{corpus / split} holds {found:,} of its {written:,} documents"
        return None

    def input_bytes(self) -> int | None:
        """Roughly how much text the sources hold; None while the size of one is unknown."""
        total = 0
        for listing in list_sources(self.settings):
            if listing.source.hub and (copy := hub.local_copy(listing.source)):
                total += sum(copy.text_bytes)
            elif listing.source.limit_gb:
                total += round(listing.source.limit_gb * 1e9)
            elif listing.files:
                total += sum(file.text_bytes for file in listing.files)
            else:
                return None
        return total

    def disk_bytes(self, sizes: Sizes) -> float:
        return 0.34 * sizes.text_bytes  # Measured on Czech prose.

    def needs_fetch(self) -> bool:
        return bool(self._unfetched())

    def download_sizes(self) -> dict[str, int | None]:
        return {f"{source.name} ({source.hub})": hub.download_bytes(source) for source in self._unfetched()}

    def fetch(self) -> None:
        for source in self._unfetched():
            hub.fetch(source)

    def check(self) -> None:
        """Also reads each source's first record, which shows a wrong field, format or encoding."""
        if not self.settings.sources:
            raise InputError(
                "corpus.sources is empty. Name the texts there, or reuse a corpus with corpus.from."
            )
        for listing in list_sources(self.settings):
            if listing.source.path:
                require_files(listing)
                next(read(listing.files[0]), None)
            if listing.source.select:
                call("corpus.selection:check", listing.source, self.settings)

    def digest(self, folder: Path) -> str:
        return CorpusReport.of(folder).digest

    def _unfetched(self) -> list[Source]:
        return [source for source in self.settings.sources if source.hub and not hub.local_copy(source)]


def _only(function: str, plan: Plan, arguments: tuple[object, ...], unit: int) -> Callable[..., None]:
    return partial(call, f"corpus.{function}", plan.only(unit), *arguments)
