"""What a task is, and what its kind must say for itself."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czlm_core.errors import InputError
from czlm_core.tables import Column, NoHeader, scan_table
from czlm_eval import readers
from czlm_eval.digests import digest
from czlm_eval.examples import Answer, Example, Reading, flat
from czlm_eval.metrics import Metric
from czlm_eval.settings import SMALL_NETWORKS, Reader, TaskSettings
from czlm_eval.splits import Split, make_splits

if TYPE_CHECKING:
    from czlm_eval.job import Baseline, Method
    from czlm_eval.units import Outcome

LEAST_SPREAD = 0.05
"""A model has collapsed if its answers vary by less than this share of how the gold answers vary."""


@dataclass(frozen=True, eq=False)
class Task:
    """A task, read, checked and split."""

    settings: TaskSettings
    examples: list[Example]
    labels: tuple[str, ...]
    """The classes or tags; a label's place is its id in every model."""
    splits: list[Split]
    metrics: tuple[Metric, ...]
    """Those of its kind that suit its data."""
    left_out: Counter[str]
    digest: str
    """Of the examples, labels and splits: equal for the same data in another file or format."""
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    """How its files were read, where a reader of the scores must know."""

    @property
    def metric(self) -> Metric:
        """The headline metric."""
        return next(each for each in self.metrics if self.settings.metric in (None, each.name))

    @property
    def folds_typing(self) -> bool:
        """Whether its models must read capitals, diacritics and stray spaces as if they were not there."""
        return self.settings.any_typing and self.settings.spec.takes_labels

    def pick(self, indices: list[int]) -> list[Example]:
        return [self.examples[index] for index in indices]

    def answers(self, indices: list[int]) -> list[Answer]:
        return [self.examples[index].answer for index in indices]

    def texts_of(self, example: Example) -> tuple[str, ...]:
        return self.settings.spec.running_texts(example)

    def texts(self) -> list[str]:
        """Each distinct text, to be kept out of a training corpus."""
        return list(dict.fromkeys(text for example in self.examples for text in self.texts_of(example)))


@lru_cache(maxsize=16)  # A task's vectors are cached by its identity.
def without_seen(task: Task, seen: frozenset[str]) -> Task:
    """Without the test examples that have a text which a model was trained on."""
    tested = (index for split in task.splits for index in split.test)
    gone = {index for index in tested if not seen.isdisjoint(task.texts_of(task.examples[index]))}
    if not gone:
        return task
    splits = [replace(split, test=[at for at in split.test if at not in gone]) for split in task.splits]
    if any(len(set(task.answers(split.test))) < task.settings.spec.answers_needed for split in splits):
        raise InputError(
            f"Task {task.settings.name}: the embed stage trained on {len(gone)} of its test examples, "
            "which leaves too few to score. Add other examples, remove the task, or put it in the run's "
            "eval.tasks and train again with --restart embed."
        )
    left_out = task.left_out + Counter({"a test text that the embed stage trained on": len(gone)})
    return replace(task, splits=splits, left_out=left_out, digest=digest([task.digest, sorted(gone)]))


def has_columns(path: Path, task: TaskSettings, columns: Mapping[str, Column]) -> bool:
    try:
        next(scan_table(path, task, columns, Counter()), None)
    except NoHeader:
        return False
    return True


class TaskKind:
    """Importing a kind must load neither torch nor scikit-learn: every recipe check does it."""

    hub_task: str
    """The Hub's name for it, in a model card."""
    readers: tuple[Reader, ...]
    """The formats that can hold it. The first is taken where a file's name shows none."""
    columns: Mapping[str, Column] = {}
    """By the keys of `columns`: the texts, and then the answer."""
    answer_name = "label"
    answer_type: str | list[str] = "string"
    """An answer's type in the `datasets` library; in a list, if an answer is a list."""
    prediction_type: str | None = None
    """The same for a prediction, where that differs."""
    metrics: tuple[Metric, ...]
    """The default headline comes first."""
    figures: Mapping[str, str] = {}
    """The titles of those of `measure`'s figures that tables show."""
    methods: tuple["Method", ...]
    contenders: tuple["Method", ...] = ()
    """Those that `eval.serve_best` tries."""
    baselines: tuple["Baseline", ...]
    small_network_method: "Method | None" = None
    """How the CNN and the recurrent baselines learn it, if they can."""
    small_networks: Mapping[str, str] = SMALL_NETWORKS
    """The titles of those that can."""
    random_methods: int | None = None
    """How many of a task's methods are also scored with random weights; by default all."""
    epochs = 4
    rates: tuple[float, ...] = (2e-5, 5e-5, 1.25e-4)
    """At width 768. The best rate falls about as fast as models widen, so one grid, scaled, serves all."""
    max_length: int | None = None
    """Replaces `eval.max_length`."""
    takes_labels = False
    """Whether `labels` and `skip_labels` apply."""
    several_labels = False
    """An answer is a set of labels, which may be empty."""
    open_answers = False
    """Its answers come from no list of labels, as texts and rankings do."""
    answers_are_parts = False
    """An answer names the part of the task that its example is in, and each part gets its own score."""
    stratified = True
    augmentable = True
    empty_texts = False
    """A row with an empty text is an example too."""
    answers_needed = 1
    """How many different answers the metrics need in a development or test set."""

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2].replace("_", "-")

    def default_methods(self, can_train: bool) -> tuple["Method", ...]:
        return next(((each,) for each in self.methods if can_train or not each.trained), self.methods)

    def columns_of(self, task: TaskSettings, usual: Mapping[str, Column] | None = None) -> dict[str, Column]:
        """Its own columns, or those given, as the task's settings choose them."""
        usual = usual or self.columns
        return {key: each._replace(chosen=getattr(task.columns, key)) for key, each in usual.items()}

    def layouts(self, task: TaskSettings) -> list[dict[str, Column]]:
        """The sets of columns that its table may have. The first that the header shows is read."""
        return [self.columns_of(task)]

    def claims(self, path: Path, task: TaskSettings) -> bool:
        """Whether `path` is in a layout that only this kind has."""
        return False

    def recognises(self, reader: Reader, files: list[Path], task: TaskSettings) -> bool:
        """Whether files that the user gave no kind are of this one."""
        return reader == "table" and has_columns(files[0], task, self.columns_of(task))

    def only_has_own_columns(self, reader: Reader, files: list[Path], task: TaskSettings) -> bool:
        """A stricter `recognises`, for a kind whose headers can also stand in a table of labelled texts."""
        labelled = {"label": Column(usual="labels?|class|category|trida|kategorie")}
        if reader != "table" or task.columns.label or has_columns(files[0], task, labelled):
            return False
        return has_columns(files[0], task, self.columns_of(task))

    def rows_to_learn(self, examples: Sequence[Example]) -> int:
        """What fills the batches of fine-tuning."""
        return len(examples)

    def files(self, path: Path, task: TaskSettings) -> list[Path]:
        return readers.locate(path, task)[1]

    def read(self, path: Path, task: TaskSettings) -> Reading:
        return readers.read(path, task)

    def parse_answer(self, cell: str) -> Answer:
        """Raises ValueError, with the remedy, for a cell that is no answer."""
        return cell

    def find_labels(self, readings: Mapping[str, Reading], task: TaskSettings) -> tuple[str, ...]:
        """It may respell the readings' answers."""
        return ()

    def metrics_for(self, labels: Sequence[str], task: TaskSettings) -> tuple[Metric, ...]:
        return self.metrics

    def running_texts(self, example: Example) -> tuple[str, ...]:
        return example.texts

    def is_collapsed(self, gold: Sequence[Answer], predicted: Sequence[Answer]) -> bool:
        """Whether all but a few predictions are one label, while the gold labels vary."""
        if self.open_answers:  # A few examples can get the same one by chance.
            return len(set(predicted)) == 1 and len(set(gold)) > 4

        def spread(answers: Sequence[Answer]) -> float:
            counts = Counter(each for answer in answers for each in flat(answer))
            return 1 - max(counts.values(), default=1) / max(counts.total(), 1)

        return spread(predicted) < LEAST_SPREAD * spread(gold)

    def measure(self, task: Task, run: "Outcome") -> dict[str, float]:
        """Figures that need more than the answers. They have no intervals, and cannot be the headline."""
        return {}

    def flags(self, means: dict[str, float], runs: Sequence["Outcome"]) -> Iterable[str]:
        """What a reader of a row must know, given its mean figures."""
        return ()

    def prediction_files(self, examples: Sequence[Example], predicted: Sequence[Answer]) -> dict[str, str]:
        """One run's answers in the field's own formats, by the files' suffixes."""
        return {}

    def released_answers(self, texts: list[str], predicted: Any) -> Iterable[tuple[list[str], Any]]:
        """From a test example and its prediction to what the released model reads and answers."""
        return [(texts, predicted)]

    def load(self, paths: Mapping[str, Path], settings: TaskSettings) -> Task:
        """`paths` holds all of the examples, or those of train, dev and test."""
        files = {part: readers.matches(path, settings) for part, path in paths.items()}
        for part, other in permutations(files, 2):
            if paths[part] not in files[part] and (both := set(files[part]) & set(files[other])):
                raise InputError(
                    f"{min(both)} is both a {part} and a {other} file. Narrow the `*` in `files`."
                )
        readings = {
            part: Reading.joined(self.read(each, settings) for each in own) for part, own in files.items()
        }
        labels = self.find_labels(readings, settings)
        examples: list[Example] = []
        parts = {}
        for part, reading in readings.items():
            parts[part] = list(range(len(examples), len(examples) + len(reading.examples)))
            examples += reading.examples
        splits = make_splits(examples, parts, settings)
        content = [[(row.texts, row.answer) for row in examples], labels, [vars(split) for split in splits]]
        left_out = sum((reading.left_out for reading in readings.values()), Counter[str]())
        notes = tuple(dict.fromkeys(note for reading in readings.values() for note in reading.notes))
        metrics = self.metrics_for(labels, settings)
        task = Task(settings, examples, labels, splits, metrics, left_out, digest(content), notes=notes)
        for split in splits:
            self._check_sizes(task, split)
        return task

    def _check_sizes(self, task: Task, split: Split) -> None:
        settings = task.settings
        parts = {"training": split.train, "development": split.dev} if settings.has_training_data else {}
        for part, indices in {**parts, "test": split.test}.items():
            needed = 2 if part == "training" else self.answers_needed
            if len({each for answer in task.answers(indices) for each in flat(answer)}) < needed:
                problem = "all have the same answer" if len(indices) > 1 else "are too few"
                groups = f" in {len({example.group for example in task.examples})} groups"
                size = f"{len(task.examples)} examples{groups if task.examples[0].group else ''}"
                raise InputError(
                    f"Task {settings.name} has {size}, and the {len(indices)} of its "
                    f"{part} part {problem}. Add examples, or change `dev_share`, `test_share` or `folds`."
                )
