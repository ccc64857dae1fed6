"""A task's metrics as a module of the `evaluate` library.

`evaluate.load` fetches code from the Hub, and its modules share one cache file; this one does neither.
"""

import tempfile
from typing import Any

import datasets
import evaluate

from czlm_eval import metrics
from czlm_eval.settings import Kind, Metric

# An integer feature would silently truncate predicted scores.
FEATURES = {
    "sentiment": datasets.Value("string"),
    "sts": datasets.Value("float64"),
    "tagging": datasets.List(datasets.Value("string")),
}


class TaskMetrics(evaluate.Metric):  # type: ignore[misc]
    """Its `config_name` is the task's kind."""

    def _info(self) -> Any:
        feature = FEATURES[self.config_name]
        features = datasets.Features({"predictions": feature, "references": feature})
        return evaluate.MetricInfo(description="Points out of 100.", citation="", features=features)

    def _compute(self, predictions: metrics.Answers, references: metrics.Answers) -> dict[Metric, float]:
        return metrics.measure(self.config_name, list(references), list(predictions))


def compute(kind: Kind, gold: metrics.Answers, predicted: metrics.Answers) -> dict[Metric, float]:
    with tempfile.TemporaryDirectory() as cache:
        module = TaskMetrics(config_name=kind, keep_in_memory=True, cache_dir=cache)
        return dict(module.compute(predictions=predicted, references=gold))
