"""The units of an evaluation, counted from the settings alone, and the record that each leaves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from czlm_eval.examples import Answer
from czlm_eval.records import Record
from czlm_eval.settings import Baseline, Curriculum, EvalSettings, Method, Pooling, TaskSettings

# The best rate falls about as fast as models widen, so one grid, scaled, serves tiny and large ones.
RATES_AT_WIDTH_768 = (2e-5, 5e-5, 1.25e-4)
SMALL_NETWORKS = ("cnn", "lstm", "gru")
SMALL_NETWORK_RATES = (1e-3, 3e-3)
SMALL_NETWORK_EPOCHS = 10


@dataclass(frozen=True)
class System:
    """One row of a task's table."""

    name: str
    model: str | None
    """The model under evaluation whose weights, or architecture, it starts from."""
    baseline: Baseline | None
    method: Method | None

    @property
    def is_trained(self) -> bool:
        return self.method not in (None, "zero-shot")


@dataclass(frozen=True)
class Unit:
    task: TaskSettings
    system: System
    fold: int
    seed: int | None
    rate_index: int

    def __str__(self) -> str:
        fold = f"fold {self.fold + 1}" if self.task.folds > 1 else None
        seed = f"seed {self.seed}" if self.seed is not None else None
        return ", ".join(filter(None, [self.task.name, self.system.name, self.system.method, fold, seed]))


@dataclass(frozen=True)
class Training:
    """All that shapes a neural run, besides its data and its first weights."""

    method: Method
    max_length: int
    pooling: Pooling | None
    seed: int = 0
    rate: float = 0
    epochs: int = 0
    batch_size: int = 32
    layer_decay: float = 1
    curriculum: Curriculum = "none"


class Outcome(Record):
    """What a unit leaves in units/KEY.json."""

    fold: int
    seed: int | None = None
    rate: float | None = None
    epoch: int | None = None
    dev_scores: tuple[float, ...] = ()
    """After each epoch."""
    diverged: bool = False
    truncated: int = 0
    """Examples that were longer than the model reads."""
    max_length: int = 0
    predicted: list[Answer]
    """For the fold's test examples, in their order."""

    @property
    def dev(self) -> float:
        """A run that never gave finite predictions ranks below every other."""
        return max(self.dev_scores, default=-100.0)


def plan(settings: EvalSettings, models: Sequence[str]) -> list[Unit]:
    units = []
    for task in settings.tasks:
        for system in _systems(task, settings, models):
            seeded = system.is_trained or system.baseline == "random"
            rates = len(_rates(task, system, settings, 768)) if system.is_trained else 1
            units += [
                Unit(task, system, fold, seed, rate_index)
                for fold in range(task.folds)
                for seed in (settings.seeds if seeded else (None,))
                for rate_index in range(rates)
            ]
    return units


def training_of(unit: Unit, settings: EvalSettings, width: int) -> Training:
    task, system = unit.task, unit.system
    assert system.method is not None
    max_length = task.max_length or settings.max_length
    pooling = settings.pooling if system.method in ("siamese", "zero-shot") and system.model else None
    if not system.is_trained:
        return Training(system.method, max_length, pooling, unit.seed or 0)
    epochs = task.epochs or settings.epochs or (10 if task.kind == "sts" else 4)
    return Training(
        system.method,
        max_length,
        pooling,
        seed=unit.seed or 0,
        rate=_rates(task, system, settings, width)[unit.rate_index],
        epochs=epochs if system.model else max(epochs, SMALL_NETWORK_EPOCHS),
        batch_size=settings.batch_size,
        # Decay protects pretrained layers; it would only hold a baseline back.
        layer_decay=1 if system.baseline else settings.layer_decay,
        curriculum=settings.curriculum,
    )


def _rates(task: TaskSettings, system: System, settings: EvalSettings, width: int) -> tuple[float, ...]:
    if system.baseline in SMALL_NETWORKS:
        return SMALL_NETWORK_RATES
    return (
        task.rates
        or settings.rates
        or tuple(float(f"{rate * 768 / width:.3g}") for rate in RATES_AT_WIDTH_768)
    )


def _systems(task: TaskSettings, settings: EvalSettings, models: Sequence[str]) -> Iterator[System]:
    for model in models:
        for method in task.scoring_methods:
            yield System(model, model, None, method)
    for baseline in settings.baselines:
        if baseline == "random":
            for model in models:
                name = "random weights" if len(models) == 1 else f"{model} with random weights"
                yield from (System(name, model, baseline, method) for method in task.scoring_methods)
        elif baseline == "tfidf":
            yield System("TF-IDF", None, baseline, None)
        elif baseline == "majority":
            if task.kind != "sts":  # A constant has no correlation.
                yield System("majority class", None, baseline, None)
        elif task.has_training_data:
            name = "CNN" if baseline == "cnn" else f"Bi{baseline.upper()}"
            yield System(name, None, baseline, "siamese" if task.kind == "sts" else task.scoring_methods[0])
