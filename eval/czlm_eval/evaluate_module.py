"""Reported scores, from a module of the `evaluate` library over the standard implementations.

`evaluate.load` fetches code from the Hub, and its modules share one cache file; this one does neither.
"""

import tempfile
import warnings
from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from czlm_eval.metrics import Answers, Metric
from czlm_eval.settings import kind_named


class TaskMetrics(evaluate.Metric):  # type: ignore[misc]
    """Its `config_name` is the task's kind."""

    def _info(self) -> Any:
        def feature(name: str | list[str]) -> Any:
            return datasets.Value(name) if isinstance(name, str) else datasets.List(datasets.Value(name[0]))

        kind = kind_named(self.config_name)
        gold, given = feature(kind.answer_type), feature(kind.prediction_type or kind.answer_type)
        features = datasets.Features({"predictions": given, "references": gold})
        return evaluate.MetricInfo(description="Points out of 100.", citation="", features=features)

    def _compute(
        self, predictions: Answers, references: Answers, metrics: Sequence[Metric]
    ) -> dict[str, float]:
        # They warn of classes that are never predicted and of constant scores, which the results show.
        with warnings.catch_warnings(action="ignore"):
            return {each.name: 100 * each.standard(list(references), list(predictions)) for each in metrics}


def compute(kind: str, metrics: Sequence[Metric], gold: Answers, predicted: Answers) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        module = TaskMetrics(config_name=kind, keep_in_memory=True, cache_dir=cache)
        return dict(module.compute(predictions=predicted, references=gold, metrics=metrics))
