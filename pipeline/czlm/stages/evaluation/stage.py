"""The eval stage: the pretrained model's fine-tuning runs as units, then the table."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import JsonValue

from czlm import console, process
from czlm.stages.corpus.contamination import Scan
from czlm.training import origin
from czlm.workflow.stage import STEP_FLOPS, Effort, Pass, Sizes, Stage, Workspace
from czlm_core.files import file_digest, json_digest
from czlm_core.models import download_sizes, is_path, is_sentence_model, locate, on_disk, tokenizer_files
from czlm_core.records import Record
from czlm_eval import EvalSettings, InputError, Results, download, task_texts
from czlm_eval.augmentation import training_texts
from czlm_eval.encoders import open_encoder
from czlm_eval.results import RESULTS_FILE
from czlm_eval.tasks import load_task, task_files
from czlm_eval.units import BEFORE_EMBED, Unit, plan

if TYPE_CHECKING:
    from czlm_eval.evaluation import Evaluation

MODEL_NAME = "pretrained"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvalStage(Stage):
    settings: EvalSettings
    model: Path
    corpus: Path
    init_from: str | None = None
    baseline_folders: Mapping[str, str] = field(default_factory=dict)
    """The models of the runs that `eval.baselines` names."""
    before_embed: Path | None = None

    in_place: ClassVar[bool] = True
    uses_gpu: ClassVar[bool] = True

    @property
    def models(self) -> dict[str, str]:
        earlier = {BEFORE_EMBED: str(self.before_embed)} if self.before_embed else {}
        return {MODEL_NAME: str(self.model)} | earlier

    @property
    def start(self) -> str | None:
        """The starting model, unless it is bare weights, which can read no text."""
        if not (self.init_from and self.settings.score_start):
            return None
        folder = Path(self.init_from)
        return (
            None
            if folder.is_dir() and not (tokenizer_files(folder) or is_sentence_model(folder))
            else self.init_from
        )

    @property
    def baseline_models(self) -> dict[str, str]:
        return {name: self.baseline_folders.get(name, name) for name in self.settings.baseline_models}

    @property
    def _other_models(self) -> dict[str, str]:
        """Each model that is scored beside the run's own, with the key that names it."""
        start = {self.start: "model.init_from"} if self.start else {}
        return (
            dict.fromkeys(self.baseline_models.values(), "eval.baselines") | start
            if self.settings.tasks
            else {}
        )

    def shape(self) -> dict[str, JsonValue]:
        return {"eval": self.settings.shape()}

    def inputs(self) -> dict[str, str | None]:
        digests: dict[str, str | None] = {}
        for task in self.settings.tasks:
            try:
                digests[task.name] = json_digest([file_digest(file) for file in task_files(task)])
            except (InputError, OSError):
                digests[task.name] = None  # `check` says why, if the stage has to run.
        return digests | {name: origin.whole_digest(source) for name, source in self.baseline_models.items()}

    def disk_bytes(self, sizes: Sizes) -> float:
        return sizes.models * sizes.model_bytes

    def needs_fetch(self) -> bool:
        models = (is_path(name) or on_disk(name) for name in self._other_models)
        return not (all(map(download.is_fetched, self.settings.tasks)) and all(models))

    def download_sizes(self) -> dict[str, int | None]:
        return download_sizes(self._other_models)

    def fetch(self) -> None:
        for task in self.settings.tasks:
            download.fetch(task)
        for name, key in self._other_models.items():
            locate(name, key=key)

    def check(self) -> None:
        for task in self.settings.tasks:
            load_task(task)
        for name, key in self._other_models.items():
            if is_path(name):
                open_encoder(str(locate(name, key=key)))

    def effort(self, text_bytes: float, parameters: int) -> Effort:
        units = plan(self.settings, list(self.models), self.start)
        tasks = {task.name: load_task(task) for task in self.settings.tasks}
        letters = {name: sum(map(len, task.texts())) for name, task in tasks.items()}
        flops = math.inf if self.baseline_models or self.settings.augment else 0.0
        for unit in (unit for unit in units if unit.system.method):
            epochs = (unit.task.epochs or self.settings.epochs or 10) if unit.system.is_trained else 1
            steps = len(tasks[unit.task.name].examples) / self.settings.batch_size
            # A token has at least two letters, and costs six operations for each parameter.
            flops += epochs * (3 * parameters * letters[unit.task.name] + STEP_FLOPS * steps)
        simple = sum(letters[unit.task.name] for unit in units if not unit.system.method)
        return Effort(simple / 1e4 + (text_bytes / 1e6 if self._scan().shards else 0), flops)

    def passes(self) -> list[Pass]:
        units = plan(self.settings, list(self.models), self.start)
        plain = [unit for unit in units if unit.system.method is None]
        neural = [unit for unit in units if unit.system.method is not None]
        scan = self._scan()
        passes = [
            Pass("baselines", partial(self._run, plain), len(plain)),
            Pass("augment", self._augment, int(bool(self.settings.augment and neural)), gpu=True),
            Pass("finetune", partial(self._run, neural), len(neural), gpu=True),
            Pass("contamination", scan.run, len(scan.shards), process.cores()),
            Pass("collect", self._collect),
        ]
        return [work for work in passes if work.units]

    def digest(self, folder: Path) -> str:
        """The results name each kept model by a digest of all that shaped it."""
        return file_digest(folder / RESULTS_FILE)

    def _evaluation(self, out: Path, *, augmented: bool) -> "Evaluation":
        from czlm_eval.evaluation import Evaluation

        variants = variants_of(self.settings, str(self.model), out) if augmented else {}
        return Evaluation(self.settings, self.models, out, variants, self.start, self.baseline_folders)

    def _augment(self, workspace: Workspace, _: int) -> None:
        variants_of(self.settings, str(self.model), workspace.out)

    def _run(self, units: list[Unit], workspace: Workspace, index: int) -> None:
        self._evaluation(workspace.out, augmented=units[index].system.is_trained).run(units[index])

    def _collect(self, workspace: Workspace, _: int) -> None:
        from czlm_eval.collect import collect

        evaluation = self._evaluation(workspace.out, augmented=True)
        for unit in evaluation.units():
            evaluation.run(unit)  # Does nothing, unless someone has deleted the unit's record.
        collect(evaluation, self._scan().shares(workspace))

    def _scan(self) -> Scan:
        """A corpus that is still to be built will have these tasks cut out, unless the recipe forbids it."""
        if self.settings.tasks and (self.corpus / "train").is_dir():
            with suppress(InputError):  # `check` says what is wrong with a task.
                return Scan.of(self.corpus, task_texts(self.settings, train=False), task_texts(self.settings))
        return Scan((), {}, ())


class Rewritten(Record):
    """The variants of one task's training texts."""

    variants: dict[str, list[str]]


def variants_of(settings: EvalSettings, model: str, out: Path) -> dict[str, list[str]]:
    """What `eval.augment` asks for, rewritten by `model` once and then read from `out`."""
    variants: dict[str, list[str]] = {}
    for task in settings.tasks if settings.augment else ():
        if not (texts := training_texts(load_task(task))):
            continue
        key = json_digest([open_encoder(model).digest, settings.augment, texts])
        path = out / "variants" / f"{key[:16]}.json"
        if not path.exists():
            from czlm.use import rewrite

            found = zip(texts, rewrite(model, texts, variants=settings.augment), strict=True)
            Rewritten(variants={text: [each.text for each in own] for text, own in found}).write(path)
        variants |= Rewritten.read(path).variants
    return variants


def show(folder: Path) -> None:
    """Print the table of a finished evaluation."""
    from czlm_eval.tables import as_terminal

    results = Results.read(folder / RESULTS_FILE)
    if results.tasks:
        console.out.print(as_terminal(results))
    if worse := [task.name for task in results.tasks if any(score.worse_than_start for score in task.scores)]:
        log.warning(
            "This run made its model worse than the starting model on %s. "
            "Train it less or with a lower learning rate, or use the starting model.",
            ", ".join(worse),
        )
