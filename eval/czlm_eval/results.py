"""The record in results.json. Every score is in points out of 100, correlations too."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Self

from czlm_core.errors import InputError
from czlm_core.records import Frozen, Record
from czlm_eval import migrate
from czlm_eval.settings import Published, UsedPooling, all_kinds, kind_named

if TYPE_CHECKING:
    from czlm_eval.metrics import Metric
    from czlm_eval.task import TaskKind

RESULTS_FILE = "results.json"


class RunScore(Frozen):
    """One seed on one fold, at the learning rate and the epoch that development data chose."""

    seed: int | None
    fold: int
    rate: float | None
    epoch: int | None
    dev: float | None
    test: float
    collapsed: bool
    """Its answers to the test examples hardly vary, against how the gold answers do."""


def seed_means(runs: list[RunScore]) -> list[float]:
    """Each seed's test score, averaged over the folds."""
    seeds = dict.fromkeys(run.seed for run in runs)
    return [fmean(run.test for run in runs if run.seed == seed) for seed in seeds]


class ClassScore(Frozen):
    """A class, a tag or an entity type, over the predictions of all runs together."""

    label: str
    precision: float
    recall: float
    f1: float
    support: int
    """How often it occurs in the test data."""


class Part(Frozen):
    """The headline metric on one kind of example, with its 95% interval."""

    name: str
    examples: int
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.name} {self.mean:.1f} ({self.low:.1f} to {self.high:.1f}; {self.examples:,} examples)"


class KeptModel(Frozen):
    """The fine-tuned model that was best on development data: a stock folder with its tokenizer."""

    path: str
    """Relative to the folder of results.json."""
    pooling: UsedPooling | None
    """Set for a model that works by vectors. Its folder holds the bare encoder, and any modules."""
    max_length: int
    run: RunScore
    predictions: str
    """The test examples with this model's own predictions: JSON Lines of texts, gold and predicted."""
    base_model: str | None = None
    """The Hub name of the model that was fine-tuned, if it has one."""
    refitted: bool = False
    """It was fitted again on all rows, the test examples too. `run` is the score from before that."""


class Score(Frozen):
    """One row of the table: a model or a baseline on one task."""

    model: str
    baseline: str | None
    """None for a model under evaluation, `start` for the starting model, `model` for any other model."""
    method: str | None
    """None for a baseline without a network."""
    mean: float
    """The task's headline metric, averaged over seeds and folds."""
    low: float
    high: float
    """The 95% interval of the mean, from resampling both test examples and seeds."""
    std: float | None
    """The standard deviation between seeds; None with fewer than two."""
    metrics: dict[str, float]
    """The mean of every metric of the task's kind."""
    runs: list[RunScore]
    per_class: list[ClassScore]
    confusion: list[list[int]]
    """True labels by predicted ones, in the order of the task's labels, summed over runs.

    Empty for a task with no labels, with several for a text, or with too many to show.
    """
    flags: list[str]
    """What a reader must know before quoting the mean, such as collapsed runs."""
    training: str
    """How it was trained, in a few words; empty if it was not."""
    predictions: str
    """A JSON Lines file, relative to the folder of results.json."""
    kept: KeptModel | None
    gain_over_start: float | None = None
    """The mean less that of the starting model under the same method, if that was scored."""
    worse_than_start: bool = False
    parts: list[Part] = []
    weights: str | None = None
    """A digest of the model that the row starts from."""

    @property
    def collapsed(self) -> bool:
        """The kept model, or else any run, gives nearly the same answer to everything."""
        return self.kept.run.collapsed if self.kept else any(run.collapsed for run in self.runs)

    @property
    def title(self) -> str:
        """The row's name, unique within its task."""
        shown = any(
            each.in_title and each.name == self.method for kind in all_kinds() for each in kind.methods
        )
        return f"{self.model}, {self.method}" if shown else self.model


class Comparison(Frozen):
    """A paired test of the difference between two rows, named by their titles."""

    first: str
    second: str
    difference: float
    """The first mean less the second."""
    low: float
    high: float
    p_value: float
    """Two-sided, for this pair alone."""
    p_holm: float
    """Corrected, by Holm's method, for the number of comparisons on this task."""


class Suspect(Frozen):
    """A row whose label a classifier that had not seen it found very unlikely."""

    place: str
    text: str
    label: str
    guess: str
    probability: float
    """Of the guess."""


class Review(Frozen):
    """Which of a task's classifiers is the best, and what would make it better."""

    best: str
    """The title of its row. Test examples only rule out a model that has collapsed."""
    sure_share: float
    sure_precision: float | None
    """Of the test examples, the share that it labels when asked for 90% precision; and its precision."""
    gain_of_doubling: float | None
    """What each of the last two doublings of the training rows added to a linear model's score."""
    checked: int
    suspects: list[Suspect]
    """Among that many rows, the likeliest first."""


class TaskResult(Frozen):
    name: str
    kind: str
    metric: str
    protocol: str
    """How the examples were split, in a few words."""
    credit: str
    license: str
    labels: list[str]
    pairs: bool = False
    """Each label belongs to a pair of texts."""
    score_range: tuple[float, float] | None
    """The lowest and the highest score of an sts task."""
    train: int
    dev: int
    test: int
    """Examples in each part; with folds, in the first one."""
    left_out: dict[str, int]
    """Rows of the task's files that were not used, by reason."""
    shared_examples: int
    """Test examples, over all folds, that are also among the training or development examples."""
    shared_texts: int
    """Test examples with any text in common with those; above `shared_examples` only for pairs."""
    contamination: float | None = None
    """The share of the task's texts, from 0 to 1, found in the pretraining corpus; None if not measured."""
    flags: list[str]
    """The four fields above as sentences, where they are not zero, and notes on the task's data."""
    scores: list[Score]
    comparisons: list[Comparison]
    published: list[Published]
    same_protocol: list[int] = []
    """Those of `published` whose scores can stand beside the ones of the kind's first method."""
    any_typing: bool = False
    """Its classifiers ignore capitals, diacritics and stray spaces."""
    competed: bool = False
    """Its methods were tried for `serve_best`."""
    review: Review | None = None

    @property
    def best(self) -> Score | None:
        """Of its classifiers, by development data."""
        if self.review:
            return next(score for score in self.scores if score.title == self.review.best)
        runs = [(own, own.kept.run) for own in self.scores if own.kept and self.spec.takes_labels]
        best = max(runs, key=lambda pair: (not pair[1].collapsed, pair[1].dev or 0), default=None)
        return best[0] if best else None

    @property
    def spec(self) -> "TaskKind":
        return kind_named(self.kind)

    @property
    def headline(self) -> "Metric":
        return next(each for each in self.spec.metrics if each.name == self.metric)


class Results(Record):
    remedy = "Delete it and run the evaluation again."

    migrations = migrate.RESULTS

    format: int = 3
    tasks: list[TaskResult]
    note: str = ""

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            raise InputError(f"{path} does not exist. Run the evaluation first.")
        return super().read(path)
