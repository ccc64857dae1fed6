"""A whole evaluation, and the texts of its tasks."""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from czlm_core.units import lock_on
from czlm_eval.collecting import collect
from czlm_eval.download import fetch
from czlm_eval.evaluation import Evaluation
from czlm_eval.loading import load_task
from czlm_eval.results import RESULTS_FILE, Results
from czlm_eval.settings import EvalSettings
from czlm_eval.units import Outcome

log = logging.getLogger(__name__)


def evaluate(
    models: Mapping[str, str | Path],
    settings: EvalSettings,
    out: str | Path,
    *,
    variants: Mapping[str, Sequence[str]] | None = None,
    progress: Callable[[int], None] | None = None,
    start: str | Path | None = None,
) -> Results:
    """Score models, each a name and a stock folder or Hub name, and write the results to `out`.

    Only the units that `out` lacks are run. `variants` maps a text to others, which join the training
    data where that text is in it. `progress` gets the count of units done. `start` is the model that
    the others were made from: it gets a row, and a model that scores below it is flagged.
    """
    for task in settings.tasks:
        fetch(task)
    sources = {name: str(source) for name, source in models.items()}
    evaluation = Evaluation(settings, sources, Path(out), variants or {}, str(start) if start else None)
    return complete(evaluation, progress)


def complete(evaluation: Evaluation, progress: Callable[[int], None] | None = None) -> Results:
    # Finding a unit's slot reads its task and opens its model, so wrong input shows before any training.
    units = evaluation.units()
    missing = [unit for unit in units if not evaluation.slot(unit).record.exists()]
    log.info("%d of %d units to run", len(missing), len(units))
    for done, unit in enumerate(missing, len(units) - len(missing) + 1):
        evaluation.run(unit)
        if progress:
            progress(done)
    with lock_on(evaluation.out / "units" / RESULTS_FILE):
        return collect(evaluation, keep_others=True)


def task_texts(settings: EvalSettings, *, train: bool = True) -> dict[str, list[str]]:
    """Each task's distinct texts, to be kept out of a pretraining corpus.

    Without `train`, a text that is only ever trained on is left out.
    """
    texts = {}
    for task in map(load_task, settings.tasks):
        spared: set[str] = set()
        if not train:
            scored = {index for split in task.splits for index in split.dev + split.test}
            spared = {text for example in task.examples for text in task.texts_of(example)}
            spared -= {text for index in scored for text in task.texts_of(task.examples[index])}
        texts[task.settings.name] = [text for text in task.texts() if text not in spared]
    return texts


def glance(model: Path, settings: EvalSettings, out: Path) -> dict[str, float]:
    """Each task's score from one run: the first method, seed and fold, at the middle learning rate.

    It is the score on development data wherever the method has one, so that watching it spares the test set.
    """
    plain = {"seeds": settings.seeds[:1], "baselines": (), "keep_models": False, "serve_best": False}
    evaluation, scores = Evaluation(settings.model_copy(update=plain), {"model": str(model)}, out), {}
    for name, units in groupby(evaluation.units(), key=lambda unit: unit.task.name):
        first, *others = units
        rates = [first, *(own for own in others if (own.system, own.fold) == (first.system, first.fold))]
        evaluation.run(unit := rates[len(rates) // 2])
        task, outcome = load_task(unit.task), Outcome.read(evaluation.slot(unit).record)
        tested = task.metric.score(task.answers(task.splits[0].test), outcome.predicted)
        scores[name] = tested if outcome.dev_score is None else outcome.dev_score
    return scores
