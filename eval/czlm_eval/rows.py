"""From the outcomes of a row's units to its score: the choice of rate, the details and the flags."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, zip_longest
from statistics import fmean, stdev

import numpy as np

from czlm_core.files import write_whole
from czlm_eval import metrics, statistics
from czlm_eval.digests import digest
from czlm_eval.evaluation import Evaluation
from czlm_eval.examples import Answer, flat
from czlm_eval.results import ClassScore, KeptModel, Part, RunScore, Score, seed_means
from czlm_eval.statistics import Tallies
from czlm_eval.units import Outcome, Unit
from czlm_model.hub import is_path

MOST_LABELS_IN_MATRIX = 200


def choose_rate(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Of one fold's runs, those at the rate whose development score, averaged over seeds, is best.

    Each fold chooses for itself: one fold's development examples are another's test examples.
    """
    by_rate = defaultdict(list)
    for outcome in outcomes:
        by_rate[outcome.rate].append(outcome)
    return max(by_rate.values(), key=lambda runs: (fmean(run.dev for run in runs), -(runs[0].rate or 0)))


class Row:
    def __init__(self, evaluation: Evaluation, units: list[Unit]) -> None:
        """The units differ only in fold, seed and rate."""
        self.evaluation, self.job, self.slot = evaluation, evaluation.job(units[0]), evaluation.slot(units[0])
        self.task, self.system = self.job.task, units[0].system
        self.rates = list(dict.fromkeys(evaluation.job(unit).training.rate for unit in units))
        outcomes = (Outcome.read(evaluation.slot(unit).record) for unit in units)
        self.folds = [choose_rate(list(runs)) for _, runs in groupby(outcomes, key=lambda run: run.fold)]
        """The runs that count, by fold and seed."""
        self.runs = [run for fold in self.folds for run in fold]

    def tallies(self) -> Tallies:
        tally = self.task.metric.tally
        return [[tally(self._gold(run), run.predicted) for run in fold] for fold in self.folds]

    def score(self, low: float, high: float) -> Score:
        """Also writes the row's predictions."""
        system, task = self.system, self.task
        measured = [self._measure(run) for run in self.runs]
        runs = list(map(self._run_score, self.runs, measured))
        by_seed = seed_means(runs)
        gold = [answer for run in self.runs for answer in self._gold(run)]
        predicted = [answer for run in self.runs for answer in run.predicted]
        means = {key: fmean(run[key] for run in measured if key in run) for some in measured for key in some}
        name = "-".join(re.findall(r"\w+", f"{system.name} {system.method_name or ''}"))
        file = f"predictions/{task.settings.name}/{name[-80:]}-{digest(system.name)[:4]}"
        for run in self.runs:
            tests = task.pick(task.splits[run.fold].test)
            for suffix, text in task.settings.spec.prediction_files(tests, run.predicted).items():
                own = f"{file}.fold-{run.fold}.seed-{run.seed or 0}.{suffix}"
                write_whole(self.evaluation.out / own, text.encode())
        return Score(
            model=system.name,
            baseline=system.baseline,
            method=system.method_name,
            mean=fmean(by_seed),
            low=low,
            high=high,
            std=stdev(by_seed) if len(by_seed) > 1 else None,
            metrics=means,
            runs=runs,
            per_class=self._per_class(gold, predicted),
            parts=list(self._parts()),
            confusion=self._confusion(gold, predicted),
            flags=[*self._flags(runs), *task.settings.spec.flags(means, self.runs)],
            training=self._training(),
            predictions=self._write_predictions(f"{file}.jsonl", self.runs),
            kept=self._kept(f"{file}.kept.jsonl"),
            weights=self.job.encoder.digest if self.job.encoder else None,
        )

    def _gold(self, run: Outcome) -> list[Answer]:
        return self.task.answers(self.task.splits[run.fold].test)

    def _measure(self, run: Outcome) -> dict[str, float]:
        from czlm_eval import evaluate_module  # It takes seconds.

        settings = self.task.settings
        scores = evaluate_module.compute(settings.kind, self.task.metrics, self._gold(run), run.predicted)
        return scores | settings.spec.measure(self.task, run)

    def _run_score(self, run: Outcome, measured: dict[str, float]) -> RunScore:
        simple, gold = self.system.simple, self._gold(run)
        judges = self.task.settings.spec, self.system.method
        collapsed = any(judge and judge.is_collapsed(gold, run.predicted) for judge in judges)
        return RunScore(
            seed=run.seed,
            fold=run.fold,
            rate=run.rate,
            epoch=run.epoch,
            dev=run.dev_score,
            test=measured[self.task.metric.name],
            collapsed=collapsed and not (simple and simple.constant),
        )

    def _per_class(self, gold: list[Answer], predicted: list[Answer]) -> list[ClassScore]:
        if not self.task.metric.spans:
            return []
        classes, counts = metrics.class_counts(self.task.metric.spans, gold, predicted)
        hits, given, true = counts.sum(axis=0).reshape(3, -1)
        precision, recall = 100 * metrics.ratio(hits, given), 100 * metrics.ratio(hits, true)
        f1, support = 100 * metrics.ratio(2 * hits, given + true), np.rint(true / len(self.folds[0]))
        scores = {
            label: ClassScore(label=label, precision=p, recall=r, f1=f, support=count)
            for label, p, r, f, count in zip(classes, precision, recall, f1, support, strict=True)
        }
        # Labels keep the task's order. Entity types are not among the labels, and stay sorted.
        order = self.task.labels if set(self.task.labels) >= set(classes) else classes
        return [scores[label] for label in order if label in scores]

    def _parts(self) -> Iterator[Part]:
        metric, gold = self.task.metric, self._gold(self.runs[0])
        names = list(dict.fromkeys(gold)) if self.task.settings.spec.answers_are_parts else []
        for name in names if len(names) > 1 else ():
            own = [at for at, answer in enumerate(gold) if answer == name]
            tallies = [tally[own] for tally in self.tallies()[0]]
            low, high = statistics.interval(statistics.resample(metric, [[tallies]])[0])
            mean = fmean(metric.from_sums(tally.sum(axis=0)) for tally in tallies)
            yield Part(name=str(name), examples=len(own), mean=mean, low=low, high=high)

    def _confusion(self, gold: list[Answer], predicted: list[Answer]) -> list[list[int]]:
        labels = self.task.labels
        if not 0 < len(labels) <= MOST_LABELS_IN_MATRIX or self.task.settings.spec.several_labels:
            return []
        counts = Counter(zip(chain(*map(flat, gold)), chain(*map(flat, predicted)), strict=True))
        return [[counts[true, given] for given in labels] for true in labels]

    def _flags(self, runs: list[RunScore]) -> Iterator[str]:
        sound = [run.test for run in runs if not run.collapsed]
        if len(sound) < len(runs):
            rest = f"; the others average {fmean(sound):.1f}" if sound else ""
            yield f"{len(runs) - len(sound)} of {len(runs)} runs collapsed to one answer{rest}"
        if diverged := sum(run.diverged for run in self.runs):
            yield f"{diverged} of {len(runs)} runs diverged; try lower `rates`"
        if outdated := sum(run.outdated for run in self.runs):
            yield f"{outdated} of {len(runs)} runs are from an earlier czlm, which often scored lower"
        grid = sorted(self.rates)
        for rate, edge, beyond in (grid[0], "lowest", "lower"), (grid[-1], "highest", "higher"):
            if len(grid) > 1 and all(run.rate == rate for run in self.runs):
                yield f"the best learning rate, {rate:g}, is the {edge} tried; add a {beyond} one to `rates`"
        if (first := self.runs[0]).truncated:
            total = len(self.task.examples)
            yield f"{first.truncated:,} of {total:,} examples were cut to {first.max_length} tokens"

    def _training(self) -> str:
        if not self.system.is_trained:
            return self.system.method.fits if self.system.method else ""
        training = self.job.training
        parts = [
            f"seeds {', '.join(str(run.seed) for run in self.folds[0])}",
            f"rate {' or '.join(format(rate, 'g') for rate in self.rates)}",
            f"{training.epochs} epochs",
            f"batch {training.batch_size}",
            f"{self.runs[0].max_length} tokens",
            f"layer decay {training.layer_decay:g}" if training.layer_decay < 1 else "",
            f"{training.pooling} pooling" if training.pooling else "",
            f"curriculum {training.curriculum}" if training.curriculum != "none" else "",
            "augmented" if self.job.variants else "",
        ]
        return "; ".join(filter(None, parts))

    def _kept(self, predictions: str) -> KeptModel | None:
        best = self.slot.best_kept()
        if best is None or not self.job.keeps_model or (self.system.baseline and self.system.method):
            return None
        slot, outcome = best
        source = self.evaluation.models.get(str(self.system.model))
        own = outcome.model_copy(update={"predicted": outcome.refitted or outcome.predicted})
        return KeptModel(
            path=slot.model.relative_to(slot.out).as_posix(),
            pooling=self.job.training.pooling,
            max_length=outcome.max_length,
            run=self._run_score(outcome, self._measure(outcome)),
            predictions=self._write_predictions(predictions, [own]),
            base_model=None if not source or is_path(source) else source,
            refitted=outcome.refitted is not None,
        )

    def _write_predictions(self, name: str, runs: Sequence[Outcome]) -> str:
        records = []
        for run in runs:
            tests = self.task.pick(self.task.splits[run.fold].test)
            for example, answer, written in zip_longest(tests, run.predicted, run.written):
                answers = {"texts": example.texts, "gold": example.answer, "predicted": answer}
                records.append({"seed": run.seed, "fold": run.fold, **answers, **dict(written or ())})
        lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        # Escaped, since str.splitlines and some editors end a line at these.
        for separator in "\x85\u2028\u2029":
            lines = lines.replace(separator, f"\\u{ord(separator):04x}")
        write_whole(self.evaluation.out / name, lines.encode())
        return name
