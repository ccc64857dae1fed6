"""Embedding training as a stage of the pipeline."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from glob import escape
from itertools import islice
from pathlib import Path
from typing import ClassVar

from pydantic import JsonValue

from czlm.errors import InputError
from czlm.stages.embed import sources, store
from czlm.stages.embed.job import EmbedJob
from czlm.stages.embed.plan import Plan
from czlm.stages.embed.records import EXAMPLES, Examples, State
from czlm.stages.embed.settings import CORPUS, EmbedSettings, PairSource
from czlm.stages.inputs import INPUTS, InputFiles
from czlm.stages.manifest import changes
from czlm.stages.stage import Pass, Workspace, within
from czlm.stages.training_stage import TrainingStage, check_fits, training_files
from czlm.training import origin
from czlm.training.records import checkpoint_steps
from czlm.training.schedule import warmup_of
from czlm.training.settings import ModelSettings
from czlm_core.files import folder_digest, json_digest
from czlm_core.hub import size_of
from czlm_model.hub import is_path, locate
from czlm_model.stored import StoredModel

TEACHER = "embed.teacher"
COUNT = "the count of {}"
"""Among a checkpoint's inputs, so that examples that are read again after a purge can be compared."""


@dataclass(frozen=True)
class EmbedStage(TrainingStage):
    files: ClassVar = (
        *training_files(["model"], INPUTS),
        *within([EXAMPLES], ["*.arrow", "*.negatives.npy", "*.teacher-[0-9]*-of-[0-9]*.npy"]),
    )

    seed: int
    model: ModelSettings
    settings: EmbedSettings
    upstream: Mapping[str, Path]
    """The folders of `pretrain` and, if examples come from it, of `corpus`."""
    heldout_texts: Callable[[], Mapping[str, Sequence[str]]]
    """By task, the texts that must not be trained on."""
    folder: Path
    ranks: int = 1
    keep: Mapping[str, float] = field(default_factory=dict)
    """The share to read of each source of the corpus that has `select`."""

    @classmethod
    def files_in(cls, folder: Path) -> tuple[str, ...]:
        """A glob for the sources' records would take in the user's JSON files."""
        names = sorted(escape(file.stem) for file in folder.glob(f"{EXAMPLES}/*.arrow"))
        return *cls.files, *(f"{EXAMPLES}/{name}.json" for name in names)

    def shape(self) -> dict[str, JsonValue]:
        return {"seed": self.seed, "embed": self.settings.shape()}

    def inputs(self) -> dict[str, str | None]:
        teacher = {TEACHER: origin.whole_digest(self.settings.teacher)} if self.settings.teacher else {}
        pairs = {f"the pairs {source.name}": sources.digest_of(source) for source in self.settings.pairs}
        selected = (
            {"the selected text": json_digest(self.keep)} if self.keep and CORPUS in self.upstream else {}
        )
        return {**teacher, **pairs, **selected}

    def input_files(self) -> dict[str, dict[str, Path]]:
        paths = {f"the pairs {source.name}": source.path for source in self.settings.pairs}
        return {name: {"table": path} for name, path in paths.items() if path and path.is_file()}

    def models(self) -> dict[str, str]:
        return {TEACHER: self.settings.teacher} if self.settings.teacher else {}

    def needs_fetch(self) -> bool:
        return super().needs_fetch() or bool(self._unfetched())

    def download_sizes(self) -> dict[str, int | None]:
        pairs = {
            f"{source.name} ({source.hub})": size_of(str(source.hub), source.files, dataset=True)
            for source in self._unfetched()
        }
        return pairs | super().download_sizes()

    def fetch(self) -> None:
        for source in self._unfetched():
            sources.fetch(source)
        super().fetch()

    def check(self) -> None:
        super().check()
        if states := State.kept_in(self.folder):
            changed = changes({"seed": states[0].seed, "embed": states[0].embed.shape()}, self.shape())
            edits = InputFiles.kept_in(self.folder).edits(self.input_files())
            check_fits("embed", states[0], [*changed.values(), *edits], self.digests(self.upstream))
            return
        if self.settings.teacher and is_path(self.settings.teacher):
            locate(self.settings.teacher, key=TEACHER)
        for source in self.settings.pairs:
            list(islice(sources.texts_of(source, self.settings), 1000))

    def passes(self) -> list[Pass]:
        passes = [Pass("examples", self._read, len(self.settings.weights))]
        if self.settings.caches_teacher:
            passes.append(Pass("teacher", self._teach, self.settings.units, gpu=True))
        if self.settings.mined:
            passes.append(Pass("negatives", self._mine, len(self.settings.mined), gpu=True))
        return passes + super().passes()

    def digest(self, folder: Path) -> str:
        return folder_digest(folder / "model")

    def plan(self) -> Plan:
        settings = self.settings
        self._check_whole(file for name in settings.weights for file in store.text_files(self.folder, name))
        counts = {name: Examples.read(Examples.path(self.folder, name)).count for name in settings.weights}
        model = self.model.model_copy(update={"dropout": 0.0})
        return Plan(self.seed, model, settings, settings.steps, warmup_of(settings, settings.steps), counts)

    def job(self) -> EmbedJob:
        self.check()
        plan = self.plan()
        stored = store.Store(self.folder, plan)
        self._check_whole(file for name in plan.counts for file in stored.vector_files(name))
        self._check_whole(map(stored.negatives_file, self.settings.mined))
        inputs = {name: digest for name, digest in self.digests(self.upstream).items() if digest}
        inputs |= {COUNT.format(name): str(count) for name, count in plan.counts.items()}
        start = self.upstream["pretrain"] / "model"
        return EmbedJob(plan=plan, inputs=inputs, folder=self.folder, start=start)

    def _unfetched(self) -> list[PairSource]:
        return [source for source in self.settings.pairs if source.hub and not sources.files_of(source)]

    def _check_whole(self, files: Iterable[Path]) -> None:
        if gone := [file for file in files if not store.is_whole(file)]:
            raise InputError(
                f"{gone[0]} is missing or cut short, as after a purge of scratch space. Restore it. "
                "Or delete the run's .work/embed and run again: that makes it anew, and keeps the training."
            )

    def _read(self, workspace: Workspace, unit: int) -> None:
        from czlm.stages.embed import examples

        name = list(self.settings.weights)[unit]
        states, files = State.kept_in(self.folder), store.text_files(self.folder, name)
        if states and all(map(store.is_whole, files)):
            return  # The tasks may have changed since, and with them what is left out.
        if unit == 0 and not states:  # Checkpoints rest on these files long before there is a manifest.
            InputFiles.of(self.input_files()).write(self.folder / INPUTS, indent=None)
        left_out: Counter[str] = Counter()
        if name == CORPUS:
            found, single = (
                examples.of_corpus(self.upstream[CORPUS], self.keep, self.settings, left_out),
                True,
            )
        else:
            source = self.settings.pairs[unit]
            found, single = sources.examples_of(source, self.settings, left_out), source.single
        count = examples.store(name, found, single, left_out, self.heldout_texts(), self.folder)
        if states and (before := states[0].inputs.get(COUNT.format(name))) not in (None, str(count)):
            Examples.path(self.folder, name).unlink()
            raise InputError(
                f"The embed checkpoints were trained on {before} examples of {name}, and today's tasks leave "
                f"{count}. Set eval.tasks as they were, or start again with --restart embed."
            )

    def _mine(self, workspace: Workspace, unit: int) -> None:
        from czlm.stages.embed import negatives

        stored, name = store.Store(self.folder, self.plan()), self.settings.mined[unit]
        if not (checkpoint_steps(self.folder) and store.is_whole(stored.negatives_file(name))):
            negatives.mine(self.upstream["pretrain"] / "model", stored, name)

    def _teach(self, workspace: Workspace, unit: int) -> None:
        from czlm.stages.embed import teacher

        stored = store.Store(self.folder, self.plan())
        paths = (stored.vector_files(name)[unit] for name in stored.plan.counts)
        if not (checkpoint_steps(self.folder) and all(map(store.is_whole, paths))):
            teacher.compute(StoredModel.named(str(self.settings.teacher), key=TEACHER), stored, unit)
