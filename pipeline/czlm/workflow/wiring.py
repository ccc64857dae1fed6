"""Which stages a recipe has and what each reads, wired to one run folder. Only this file names them."""

import json
import logging
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from czlm import recipe as recipes
from czlm.errors import InputError
from czlm.recipe import Recipe
from czlm.stages.corpus.stage import CorpusStage
from czlm.stages.embed.settings import CORPUS
from czlm.stages.embed.sources import pair_groups
from czlm.stages.embed.stage import EmbedStage
from czlm.stages.evaluation.stage import EvalStage
from czlm.stages.inventory import Inventory
from czlm.stages.manifest import Manifest
from czlm.stages.pretrain.branching import Parent
from czlm.stages.pretrain.records import Summary
from czlm.stages.pretrain.stage import PretrainStage
from czlm.stages.pretrain.unchanged import StartStage
from czlm.stages.release.history import Training, stated_history
from czlm.stages.release.settings import EmbedTraining
from czlm.stages.release.stage import ReleaseStage
from czlm.stages.stage import TRAIN, Effort, Stage
from czlm.stages.tokenizer.groups import task_groups
from czlm.stages.tokenizer.stage import TokenizerStage, expected_size
from czlm.stages.tokens.stage import TokensStage
from czlm.stages.training_stage import TrainingStage
from czlm.training.records import PARENT, STATE, SUMMARY, checkpoint_steps, read_metrics
from czlm_eval import task_texts
from czlm_model.hub import is_path, stated_license
from czlm_model.stored import PRETRAINED

JOBS = "jobs"
"""The folder of submissions to a cluster."""
EXPORTED_FROM = "exported_from"
"""Beside a checkpoint's model in the user's cache, the file with that checkpoint's path."""
KINDS: dict[str, type[Stage]] = {
    "corpus": CorpusStage,
    "tokenizer": TokenizerStage,
    "tokens": TokensStage,
    "pretrain": PretrainStage,
    "embed": EmbedStage,
    "eval": EvalStage,
    "release": ReleaseStage,
}
STAGES = tuple(KINDS)
"""Every stage that a run can have, in order. `Run.stages` has those of one recipe."""
REUSABLE = STAGES[:5]
REUSED_WITH_ANCESTORS = REUSABLE[2:]
"""Taking one of these from another run also takes all that it was built on."""
BORROWED_INPUTS = {"corpus": ("eval",), "embed": ("eval",)}
"""Training texts are decontaminated against the tasks, so these stages need their files too."""


log = logging.getLogger(__name__)


def upstream_of(recipe: Recipe) -> dict[str, tuple[str, ...]]:
    """The stages that a recipe has, each with those that it reads. One that nothing reads is left out."""
    model, pretrains = model_stage(recipe), recipe.pretrain.has_steps
    corpus = ("corpus",)
    reads = {
        "corpus": (),
        "tokenizer": corpus * (pretrains or (recipe.has_corpus and bool(recipe.tokenizer.trim))),
        "tokens": ("corpus", "tokenizer"),
        "pretrain": ("tokenizer", "tokens") if pretrains else ("tokenizer",),
        "embed": ("pretrain", *corpus * bool(recipe.embed and CORPUS in recipe.embed.weights)),
        "eval": ("pretrain", model) if _scores_before_embed(recipe) else (model,),
    }
    earlier = [name for name in ancestors(reads, "eval") if name != "tokens"]
    reads["release"] = (*earlier, "eval")
    needed = {STAGES[-1], *ancestors(reads, STAGES[-1])}
    return {name: reads[name] for name in STAGES if name in needed}


def model_stage(recipe: Recipe) -> str:
    """The stage that makes the model that is scored and released."""
    return "embed" if recipe.embed else "pretrain"


def _scores_before_embed(recipe: Recipe) -> bool:
    return bool(recipe.embed) and any(task.before_embed for task in recipe.eval.tasks)


def first_reader(key: str) -> str:
    """The earliest stage that a dotted key of the recipe bears on."""
    section = key.partition(".")[0]
    return section if section in STAGES else "pretrain"


def ancestors(upstream: Mapping[str, Sequence[str]], stage: str) -> list[str]:
    """All that a stage is built on, in order."""
    found = {name for other in upstream[stage] for name in (other, *ancestors(upstream, other))}
    return sorted(found, key=position)


def position(stage: str) -> int:
    if stage not in STAGES:
        raise InputError(f"There is no stage `{stage}`. Choose one of {', '.join(STAGES)}.")
    return STAGES.index(stage)


def trained_in(folder: Path) -> dict[str, list[int]]:
    """The stages of a run folder that hold training, whatever its recipe now says, with their checkpoints."""

    def ended(name: str) -> bool:
        with suppress(InputError):  # --restart is the remedy for a damaged manifest.
            return (manifest := Manifest.of(folder / name)) is not None and TRAIN in manifest.seconds
        return False

    return {name: steps for name in STAGES if (steps := checkpoint_steps(folder / name)) or ended(name)}


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    ranks: int = 1
    """Training processes that a local run starts."""
    stands_for: Path | None = None
    """If this is an empty stand-in for a run that is about to be restarted, that run's folder."""
    _other_recipes: dict[Path, Recipe] = field(default_factory=dict, init=False, compare=False)

    def owner_of(self, stage: str, _seen: tuple[Path, ...] = ()) -> "Run":
        """The run that builds a stage: this one, or the one at the end of its `from` keys."""
        lenders = self.recipe.lenders
        later = (name for name in REUSED_WITH_ANCESTORS if stage in REUSABLE[: REUSABLE.index(name)])
        if (other := next((lenders[name] for name in (stage, *later) if name in lenders), None)) is None:
            return self
        other = Path(os.path.normpath(self.folder / other))  # The runs of a study name each other relatively.
        seen = (*_seen, self.folder.resolve())
        if other.resolve() in seen:
            raise InputError(f"{stage}.from leads back to {other}. Name the run that built the {stage}.")
        if other not in self._other_recipes:
            try:
                self._other_recipes[other] = recipes.load_stored(other)
            except InputError as error:
                raise InputError(f"{stage}.from: {error}") from None
        return Run(other, self._other_recipes[other]).owner_of(stage, seen)

    def folder_of(self, stage: str) -> Path:
        return self.owner_of(stage).folder / stage

    def inventory(self, stage: str) -> Inventory:
        return Inventory(folder := self.folder_of(stage), KINDS[stage].files_in(folder))

    def read_by(self, stage: str) -> list[Path]:
        """What a stage reads of earlier results. The user may delete the rest, such as checkpoints."""
        parts = {"eval": "models"} | dict.fromkeys(self.trainings, "model")
        places = [self.folder_of(other) / parts.get(other, "") for other in self.upstream[stage]]
        if split := {"eval": "train", "release": "heldout"}.get(stage):  # They do without it if it is gone.
            corpus = self.folder_of("corpus")
            places = [place for place in places if place != corpus] + list(corpus.glob(split))
        return places

    @property
    def model(self) -> Path:
        """The last model that the run makes."""
        return self.folder_of(model_stage(self.recipe)) / "model"

    @cached_property
    def upstream(self) -> dict[str, tuple[str, ...]]:
        return upstream_of(self.recipe)

    @cached_property
    def stages(self) -> dict[str, Stage]:
        recipe, embed, init_from = self.recipe, self.recipe.embed, self.recipe.model.init_from
        folders = {name: self.folder_of(name) for name in STAGES}
        heldout_texts = partial(task_texts, recipe.eval, train=recipe.corpus.decontaminate_train)
        runs = [name for name in recipe.eval.baseline_models if Path(name, recipes.STORED).is_file()]
        pair_licenses = {source.name: source.license for source in embed.pairs} if embed else {}
        stages: dict[str, Stage] = {
            "corpus": CorpusStage(recipe.corpus, heldout_texts),
            "tokenizer": TokenizerStage(
                recipe.tokenizer,
                folders["corpus"] if self.upstream["tokenizer"] else None,
                task_groups(recipe.eval) | (pair_groups(embed) if embed else {}),
                init_from,
                recipe.model.family.causal,
                trained_on=partial(trained_in, self.folder),
                keep=self.kept_shares,
            ),
            "tokens": TokensStage(recipe.tokens, folders["corpus"], folders["tokenizer"], self.kept_shares),
            "pretrain": self.pretraining
            if recipe.pretrain.has_steps
            else StartStage(recipe.model, recipe.tokenizer.trim, folders["tokenizer"], folders["pretrain"]),
            "eval": EvalStage(
                recipe.eval,
                self.model,
                folders["corpus"],
                init_from,
                {name: str(open_run(Path(name)).model) for name in runs},
                folders["pretrain"] / "model" if _scores_before_embed(recipe) else None,
            ),
            "release": ReleaseStage(
                recipe.release,
                {name: folders[name] for name in self.upstream},
                {source.name: source.license for source in recipe.corpus.sources},
                self.model,
                init_from,
                embed.teacher if embed else None,
                EmbedTraining(embed.objective, embed.steps, pair_licenses) if embed else None,
                self.history,
                self.owner_of("tokens").kept_shares,
            ),
        }
        if embed:
            read = {name: folders[name] for name in self.upstream["embed"]}
            stages["embed"] = EmbedStage(
                recipe.seed,
                recipe.model,
                embed,
                read,
                heldout_texts,
                folders["embed"],
                self.ranks,
                self.kept_shares,
            )
        return {name: stages[name] for name in self.upstream}

    @property
    def trainings(self) -> dict[str, TrainingStage]:
        return {name: stage for name, stage in self.stages.items() if isinstance(stage, TrainingStage)}

    def history(self, _seen: tuple[Path, ...] = ()) -> tuple[list[Training], dict[str, Training]]:
        """The trainings of its starting model, and its own by stage."""
        earlier = _history_of(self.recipe.model.init_from, (*_seen, self.folder.resolve()))
        recipe, embed, found = self.recipe, self.recipe.embed, {}
        sources, terms = (
            [*self.owner_of("corpus").recipe.corpus.sources, *recipe.corpus.sources],
            self.licenses(),
        )
        if (start := recipe.model.init_from) and not earlier:
            found["start"] = Training(name="starting model", licenses=_credit(start))
        if (file := self.folder_of("pretrain") / SUMMARY).is_file():
            summary = Summary.read(file)
            data = {source.name: terms.get(source.name) for source in summary.sources if source.share}
            found["pretrain"] = Training(name="pretraining", tokens=summary.tokens, licenses=data)
        if embed:
            data = {source.name: terms.get(source.name) for source in sources if CORPUS in embed.weights}
            data |= {source.name: source.license for source in embed.pairs} | _credit(embed.teacher)
            tokens = max(
                (int(line["tokens"]) for line in read_metrics(self.folder_of("embed"))), default=None
            )
            found["embed"] = Training(name="embedding training", tokens=tokens, licenses=data)
        return earlier, found

    def licenses(self) -> dict[str, str]:
        """By source, where stated. A branch may have dropped a source that its parent learned from."""
        found: dict[str, str] = {}
        checkpoint = self.recipe.pretrain.branch_from
        if checkpoint and (parent := run_holding(checkpoint)) and parent != self.folder.resolve():
            with suppress(InputError):  # It may have taken its text from a run that is gone.
                found = open_run(parent).licenses()
        sources = [*self.owner_of("corpus").recipe.corpus.sources, *self.recipe.corpus.sources]
        return found | {source.name: source.license for source in sources if source.license}

    def effort_of(self, stage: str) -> Effort:
        text_bytes, parameters = self._scale
        return self.stages[stage].effort(text_bytes, parameters)

    @cached_property
    def _scale(self) -> tuple[float, int]:
        """Bytes of text, and the largest model's parameters."""
        corpus = self.owner_of("corpus").stages.get("corpus")
        text_bytes = corpus.input_bytes() if corpus else 0
        sizes = (cost.parameters for each in self.stages.values() if (cost := each.cost()))
        return math.inf if text_bytes is None else text_bytes, max(sizes, default=0)

    def until(self, last: str) -> list[str]:
        """The run's stages up to `last`, which the recipe itself need not have."""
        return [name for name in STAGES[: position(last) + 1] if name in self.stages]

    def onward(self, first: str) -> list[str]:
        """What a restart from `first` discards, also of stages that the recipe has since dropped."""
        return [name for name in STAGES[position(first) :] if self.owner_of(name) is self]

    def inputs_needed_by(self, stages: Sequence[str]) -> list[str]:
        """The stages whose own inputs must be there for these to be built."""
        borrowed = BORROWED_INPUTS | ({"tokenizer": ("embed", "eval")} if self.recipe.tokenizer.trim else {})
        lenders = [other for name in stages for other in borrowed.get(name, ())]
        return [name for name in self.stages if name in (*stages, *lenders)]

    @property
    def kept_shares(self) -> dict[str, float]:
        """Of the sources that have `select`. A run that reuses a corpus may choose its own."""
        shares = self.owner_of("corpus").recipe.corpus.kept_shares
        return shares | {
            name: share for name, share in self.recipe.corpus.kept_shares.items() if name in shares
        }

    @cached_property
    def pretraining(self) -> PretrainStage:
        recipe = self.recipe
        weights = {source.name: source.weight for source in self.owner_of("corpus").recipe.corpus.sources}
        weights |= {source.name: source.weight for source in recipe.corpus.sources if source.name in weights}
        watched = tuple(task for task in recipe.eval.tasks if task.name in recipe.pretrain.watch)
        copy = (self.stands_for or self.owner_of("pretrain").folder) / "pretrain" / PARENT
        return PretrainStage(
            seed=recipe.seed,
            model=recipe.model,
            settings=recipe.pretrain,
            mix=weights,
            asked_vocab_size=expected_size(self.owner_of("tokenizer").recipe.tokenizer),
            tokenizer=self.folder_of("tokenizer"),
            tokens=self.folder_of("tokens"),
            folder=self.folder_of("pretrain"),
            ranks=self.ranks,
            watched=recipe.eval.model_copy(update={"tasks": watched}) if watched else None,
            parent=Parent(named, copy) if (named := recipe.pretrain.branch_from) else None,
        )


def open_run(folder: Path) -> Run:
    return Run(folder.absolute(), recipes.load_stored(folder))


def run_holding(path: Path) -> Path | None:
    return next((folder for folder in path.resolve().parents if (folder / recipes.STORED).is_file()), None)


def _history_of(model: str | None, seen: tuple[Path, ...]) -> list[Training]:
    """What czlm's runs made of a model, oldest first: by its card, or else by the run that holds it."""
    if (stated := stated_history(model) if model else []) or not model:
        return stated
    note = Path(model).parent / EXPORTED_FROM
    place = Path(os.fsdecode(note.read_bytes()) if note.is_file() else model).resolve()
    folder = next((each for each in place.parents[1:3] if (each / recipes.STORED).is_file()), None)
    if not folder or folder in seen or (stage := place.relative_to(folder).parts[0]) not in STAGES:
        return []
    try:
        earlier, own = open_run(folder).history(seen)
    except InputError as error:  # It may have taken its text from a run that is gone.
        log.warning("The card cannot tell how %s was trained: %s", model, error)
        return []
    if stage == "pretrain" or (stage == "release" and place.name in PRETRAINED):
        own.pop("embed", None)
    if note.is_file() and stage in own:
        tokens = json.loads(note.with_name(STATE).read_bytes()).get("real_tokens")
        own[stage] = own[stage].model_copy(update={"tokens": tokens})
    return [*earlier, *own.values()]


def _credit(model: str | None) -> dict[str, str | None]:
    return {"a local model" if is_path(model) else model: stated_license(model)} if model else {}


def dry_run(recipe: Recipe) -> Run:
    """A run with nothing done and no folder, to ask what a recipe would do."""
    return Run(Path(os.devnull), recipe)
