"""What a run has to release, and the records that describe it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from czlm.errors import Failure, InputError
from czlm.stages.corpus.report import CorpusReport
from czlm.stages.pretrain.records import PROBES, Probes, Summary
from czlm.stages.release.history import Training
from czlm.stages.release.names import EMBEDDER, TASKS, models_in
from czlm.stages.release.settings import EmbedTraining
from czlm.training.records import SUMMARY, Health, RollBack
from czlm_eval import BEFORE_EMBED, RESULTS_FILE, KeptModel, Results, Score, TaskResult
from czlm_model.health import defect
from czlm_model.hub import is_path, stated_license
from czlm_model.stored import GENERATIVE, Kind, StoredModel
from czlm_tokenizer import TokenizerReport

log = logging.getLogger(__name__)


class Example(BaseModel):
    """A test example with the answer that the fine-tuned model gave during evaluation."""

    texts: list[str]
    """One text, a pair, or a sentence's words."""
    gold: str | float | list[str]
    predicted: str | float | list[str]
    plain: str | None = None
    """What a text generator wrote greedily and without constraints."""


@dataclass(frozen=True)
class FineTuning:
    """How a task model came about."""

    task: TaskResult
    score: Score
    kept: KeptModel
    predictions: Path

    def examples(self) -> list[Example]:
        return [Example.model_validate_json(line) for line in self.predictions.read_bytes().splitlines()]


@dataclass(frozen=True)
class ReleasedModel:
    name: str
    """Its folder under `release/`."""
    source: StoredModel
    kind: Kind
    tuning: FineTuning | None = None
    outdone: bool = False
    """Another classifier of its task is better."""
    resave: bool = False
    """Neither pretraining nor evaluation wrote it, so its weights may be in any format and precision."""


@dataclass(frozen=True)
class Contents:
    items: list[ReleasedModel]
    results: Results
    corpus: CorpusReport | None = None
    tokenizer: TokenizerReport | None = None
    summary: Summary | None = None
    probes: Probes = field(default_factory=lambda: Probes(probes=[]))
    """These four are missing where the run skipped their stage."""
    roll_backs: Mapping[str, tuple[RollBack, ...]] = field(default_factory=dict)
    folders: Mapping[str, Path] = field(default_factory=dict)
    """Both by stage."""
    licenses: Mapping[str, str | None] = field(default_factory=dict)
    """Of the corpus's sources, by name."""
    kept_shares: Mapping[str, float] = field(default_factory=dict)
    """Of those that have `select`."""
    start: str | None = None
    teacher: str | None = None
    embedding: EmbedTraining | None = None
    earlier: Sequence[Training] = ()
    """What czlm's runs made of the starting model, oldest first."""
    trainings: Mapping[str, Training] = field(default_factory=dict)
    """This run's, by stage."""

    @classmethod
    def of(cls, folders: Mapping[str, Path], last: Path | None = None) -> "Contents":
        """`folders` are the stages' own. `last` is the last model made, by default the pretrained one."""

        def record(stage: str, name: str) -> Path | None:
            return folders[stage] / name if stage in folders and (folders[stage] / name).exists() else None

        made = StoredModel(last or folders["pretrain"] / "model")
        if summary := record("pretrain", SUMMARY):
            items = [ReleasedModel(each.root.name, each, each.head) for each in models_in(summary.parent)]
        else:
            kind = made.head if made.head in (Kind.MLM, Kind.DISCRIMINATOR, *GENERATIVE) else Kind.ENCODER
            items = [ReleasedModel("model", made, kind, resave=True)]
        evaluated = record("eval", RESULTS_FILE)
        results = Results.read(evaluated) if evaluated else Results(tasks=[])
        if made.modules:
            items.append(ReleasedModel(EMBEDDER, made, Kind.EMBEDDER, resave=True))
        items = sound(items + (task_models(evaluated.parent) if evaluated else []), results)
        if "model" not in (item.name for item in items):
            raise Failure("Nothing was released, because the run's model is broken. Train it again.")
        names = [item.name for item in items]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two models would be released as {twice[0]}. Rename one of their tasks.")
        corpus, tokenizer = record("corpus", "report.json"), record("tokenizer", "report.json")
        return cls(
            items,
            results,
            CorpusReport.of(corpus.parent) if corpus else None,
            TokenizerReport.read(tokenizer) if tokenizer else None,
            Summary.read(summary) if summary else None,
            Probes.read(summary.with_name(PROBES)) if summary else Probes(probes=[]),
            {stage: Health.of(folder).roll_backs for stage, folder in folders.items()},
            folders,
        )

    @property
    def evaluated(self) -> str:
        """The name of the model that the results are about."""
        return EMBEDDER if self.embedding or any(item.name == EMBEDDER for item in self.items) else "model"

    @property
    def causal(self) -> bool:
        return any(item.kind in GENERATIVE for item in self.items)

    @property
    def started_from(self) -> str | None:
        return self.start or (self.summary.model.init_from if self.summary else None)

    @cached_property
    def model_licenses(self) -> dict[str, str | None]:
        """Those of the starting model and the teacher, by the names that the recipe gives them."""
        return {name: stated_license(name) for name in (self.started_from, self.teacher) if name}

    def is_embed_trained(self, item: ReleasedModel) -> bool:
        """Whether its weights passed through the embed stage."""
        after = item.tuning.score.model != BEFORE_EMBED if item.tuning else item.resave
        return self.embedding is not None and after

    def tasks_of(self, item: ReleasedModel) -> list[TaskResult]:
        """Those whose results are about this model."""
        if item.tuning:
            return [item.tuning.task]
        pretrained, evaluated = item.name == "model" and not item.resave, item.name == self.evaluated
        return [task for task in self.results.tasks if (pretrained if _is_before_embed(task) else evaluated)]

    def history_of(self, item: ReleasedModel) -> list[Training]:
        own = [
            own for stage, own in self.trainings.items() if stage != "embed" or self.is_embed_trained(item)
        ]
        if task := item.tuning and item.tuning.task:
            own.append(Training(name="fine-tuning", licenses={task.name: task.license}))
        return [*self.earlier, *own]

    def learned_from(self, item: ReleasedModel) -> dict[str, str | None]:
        """The licence of every data set and model behind a model's weights, by a name fit for a sentence."""
        if item.tuning and item.kind is Kind.NGRAM_CLASSIFIER:
            return {f"the task {item.tuning.task.name}": item.tuning.task.license}
        licenses = dict(self.licenses)
        if start := self.started_from:
            licenses["the starting model"] = self.model_licenses[start]
        for past in self.earlier:
            licenses |= {f"{name} (earlier {past.name})": terms for name, terms in past.licenses.items()}
        if self.embedding and self.is_embed_trained(item):
            licenses |= {f"the pairs {name}": terms for name, terms in self.embedding.pairs.items()}
            if self.teacher:
                licenses["the teacher"] = self.model_licenses[self.teacher]
        if item.tuning:
            licenses[f"the task {item.tuning.task.name}"] = item.tuning.task.license
        return licenses


def task_models(folder: Path) -> list[ReleasedModel]:
    """The models that an evaluation has kept in its folder. Of those that competed, only the winner."""
    items = []
    for task in Results.read(folder / RESULTS_FILE).tasks:
        for score in [task.best] if task.competed and task.best else task.scores:
            if kept := score.kept:
                source = StoredModel(folder / kept.path)
                named = not task.competed and (kept.pooling or score.method != task.spec.methods[0].name)
                name = f"{TASKS}/{task.name}{f'-{score.method}' if named else ''}"
                tuning = FineTuning(task, score, kept, folder / kept.predictions)
                kind = Kind.EMBEDDER if kept.pooling and not task.labels else source.kind
                items.append(ReleasedModel(name, source, kind, tuning, task.best not in (None, score)))
    return items


def evaluated_models(folder: Path) -> list[ReleasedModel]:
    """What a folder of `czlm eval` stands for: all of its models, or the one named. None for any other."""
    if (folder / RESULTS_FILE).is_file() and not (folder / "config.json").exists():
        return task_models(folder)
    folder = folder.resolve()
    root = folder.parent.parent.parent  # A kept model lies in models/ROW/KEY.
    if folder.parent.parent.name == "models" and (root / RESULTS_FILE).is_file():
        return [item for item in task_models(root) if item.source.root == folder]
    return []


def sound(items: list[ReleasedModel], results: Results | None = None) -> list[ReleasedModel]:
    """The health check before every release and upload. Each model that fails it gets a warning."""
    passed = []
    for item in items:
        pooling = (item.tuning and item.tuning.kept.pooling) or "mean"
        if found := _defect_in_tasks(item, results) or defect(item.source, item.kind, pooling):
            log.warning("%s is not released: %s. Try %s.", item.name, found, _remedy(item))
        else:
            passed.append(item)
    return passed


def _defect_in_tasks(item: ReleasedModel, results: Results | None) -> str | None:
    if item.tuning and item.tuning.kept.run.collapsed:
        return "it collapsed, and gives nearly one answer to every test example"
    for task in results.tasks if results and item.name == EMBEDDER else ():
        untrained = (score for score in task.scores if score.baseline is None and not score.training)
        # Sound vectors can all lie nearest to one label's name.
        if not task.labels and not _is_before_embed(task) and any(score.collapsed for score in untrained):
            return f"it collapsed, and gives nearly one vector to every text of {task.name}"
    return None


def _remedy(item: ReleasedModel) -> str:
    if item.kind in (Kind.VECTOR_CLASSIFIER, Kind.NGRAM_CLASSIFIER):
        return "another of the `methods`"
    if item.tuning:
        return "other `rates` or more `epochs`"
    return f"a lower {'embed' if item.source.modules else 'pretrain'}.learning_rate"


def _is_before_embed(task: TaskResult) -> bool:
    return any(score.model == BEFORE_EMBED for score in task.scores)


def public_name(model: str | None) -> str | None:
    return "a local model" if model and is_path(model) else model
