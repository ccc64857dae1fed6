"""Metrics, in points out of 100.

Each is a function of sums over examples, so that ten thousand resamples cost one matrix product.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from czlm_eval.examples import BIO_TAG
from czlm_eval.settings import METRICS, Kind, Metric

Floats = NDArray[np.float64]
Answers = Sequence[Any]
"""Labels, scores, or sequences of tags."""


def measure(kind: Kind, gold: Answers, predicted: Answers) -> dict[Metric, float]:
    """Every metric of a kind of task. Entity F1 is left out where the tags mark no entities."""
    metrics = METRICS[kind]
    if kind == "tagging" and not all(BIO_TAG.fullmatch(tag) for tags in gold for tag in tags):
        metrics = ("accuracy",)
    return {metric: score(metric, gold, predicted) for metric in metrics}


def score(metric: Metric, gold: Answers, predicted: Answers) -> float:
    return float(from_sums(metric, tally(metric, gold, predicted).sum(axis=0)))


def tally(metric: Metric, gold: Answers, predicted: Answers) -> Floats:
    """What each example adds to the metric's sums: [examples, sums]."""
    match metric:
        case "pearson" | "spearman":
            x, y = (_standard(values, ranked=metric == "spearman") for values in (gold, predicted))
            return np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], axis=1)
        case "accuracy":
            pairs = zip(map(_tags, gold), map(_tags, predicted), strict=True)
            return np.array(
                [(sum(map(str.__eq__, true, given)), len(true)) for true, given in pairs], dtype=float
            )
        case "macro_f1":
            return class_counts(metric, gold, predicted)[1].reshape(len(gold), -1)
        case "entity_f1":
            return np.asarray(class_counts(metric, gold, predicted)[1].sum(axis=2))


def from_sums(metric: Metric, sums: Floats) -> Floats:
    """The metric from [..., sums]. A correlation with a constant counts as 0."""
    match metric:
        case "pearson" | "spearman":
            _, x, y, xx, yy, xy = np.moveaxis(sums / sums[..., :1], -1, 0)
            return 100 * ratio(xy - x * y, np.sqrt(np.maximum((xx - x * x) * (yy - y * y), 0)))
        case "accuracy":
            return 100 * ratio(sums[..., 0], sums[..., 1])
        case "macro_f1" | "entity_f1":
            hits, given, true = np.split(sums, 3, axis=-1)
            # As in scikit-learn, a class that is neither true nor predicted anywhere does not count.
            return 100 * ratio(ratio(2 * hits, given + true).sum(axis=-1), (given + true > 0).sum(axis=-1))


def class_counts(metric: Metric, gold: Answers, predicted: Answers) -> tuple[list[str], Floats]:
    """The classes, and each example's hits, predictions and true items in them: [examples, 3, classes]."""

    def items(answer: Any) -> set[tuple[str, int, int]]:
        if metric == "entity_f1":
            return set(entities(answer))
        return {(tag, place, place + 1) for place, tag in enumerate(_tags(answer))}

    pairs = [(items(true), items(given)) for true, given in zip(gold, predicted, strict=True)]
    classes = sorted({item[0] for true, given in pairs for item in true | given})
    column = {name: index for index, name in enumerate(classes)}
    counts = np.zeros((len(pairs), 3, len(classes)))
    for row, (true, given) in enumerate(pairs):
        for plane, found in enumerate((true & given, given, true)):
            for name, _, _ in found:
                counts[row, plane, column[name]] += 1
    return classes, counts


def entities(tags: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each entity's type, start and end. As in conlleval, a stray I- opens one. B-O has the type O."""
    current, start = "", 0
    for place, tag in enumerate([*tags, "O"]):
        prefix, _, name = tag.partition("-")
        if name != current or prefix in ("B", "S") or (place and tags[place - 1][:2] in ("E-", "S-")):
            if current:
                yield current, start, place
            current, start = name, place


def ratio(top: Any, bottom: Any) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 1e-7))


def _tags(answer: Any) -> Sequence[str]:
    return (answer,) if isinstance(answer, str) else tuple(answer)


def _standard(values: Answers, ranked: bool) -> Floats:
    array = np.asarray(values, dtype=float).reshape(len(values))
    if ranked:
        _, group, sizes = np.unique(array, return_inverse=True, return_counts=True)
        array = (np.cumsum(sizes) - (sizes - 1) / 2)[group]
    return (array - array.mean()) / array.std() if np.ptp(array) else np.zeros_like(array)
