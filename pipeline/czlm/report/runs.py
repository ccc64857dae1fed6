"""Whatever records a run has so far."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from czlm.errors import InputError
from czlm.recipe import sweep
from czlm.report.metrics import History
from czlm.stages.corpus.report import CorpusReport
from czlm.stages.pretrain.records import Summary
from czlm.training.records import SUMMARY, Health, read_metrics
from czlm.trees import flatten
from czlm.workflow.comparison import is_evaluation
from czlm.workflow.states import State, states
from czlm.workflow.study import Study, run_folders
from czlm.workflow.wiring import REUSABLE, Run, open_run
from czlm_core.files import json_digest
from czlm_eval import RESULTS_FILE, Results, paper
from czlm_tokenizer import TokenizerReport

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


@dataclass(frozen=True)
class RunRecords:
    """Of a run; or of an evaluation, which has only scores."""

    name: str
    title: str | None
    """Its settings within its study."""
    colour: str
    scores: Path
    """The folder of the results."""
    results: Results | None
    settings: dict[str, Any] = field(default_factory=dict)
    """The recipe, by dotted key."""
    setting: str = ""
    """Equal for runs that differ only in their seed."""
    licenses: dict[str, str | None] = field(default_factory=dict)
    kept_shares: dict[str, float] = field(default_factory=dict)
    states: dict[str, State] = field(default_factory=dict)
    corpus: CorpusReport | None = None
    tokenizer: TokenizerReport | None = None
    summary: Summary | None = None
    histories: dict[str, History] = field(default_factory=dict)
    """Of each stage that has logged a step."""
    health: dict[str, Health] = field(default_factory=dict)
    """Of each stage that trains."""

    def latest(self, key: str) -> float | None:
        return next((each.latest[key] for each in self.histories.values() if key in each.latest), None)

    def total(self, key: str) -> float:
        return sum(each.latest[key] for each in self.histories.values())

    @property
    def troubles(self) -> list[str]:
        """The roll-backs and the warnings of its trainings."""
        said = [(stage, str(each)) for stage, own in self.health.items() for each in own.roll_backs]
        said += [("pretrain", warning) for warning in (self.summary.warnings if self.summary else [])]
        said += [(stage, warning) for stage, own in self.health.items() for warning in own.warnings]
        return list(dict.fromkeys(f"{stage}: " * (len(self.health) > 1) + text for stage, text in said))

    @property
    def rate_note(self) -> str:
        """A run whose rate was lowered must not pass for a result of the rate that its recipe names."""
        return "".join(
            f" ({stage} diverged; rate lowered to {own.roll_backs[-1].peak_rate:.2g})"
            for stage, own in self.health.items()
            if any(each.lowered for each in own.roll_backs)
        )

    @property
    def why_unscored(self) -> str:
        stage = next((name for name, state in self.states.items() if not state.finished), "eval")
        last = self.health.get(stage, Health()).roll_backs[-1:]
        if last and last[0].stopped:
            return f"failed: {stage} diverged at step {last[0].step}"
        return f"{stage} not finished"

    @property
    def unigram_loss(self) -> float | None:
        """What token frequencies alone lose on held-out text or, until that is measured, on training text."""
        return self.latest("heldout_unigram_loss") or (self.summary.unigram_entropy if self.summary else None)


def read_runs(folders: Sequence[Path]) -> list[RunRecords]:
    """Each run or evaluation is named by the part of its path that tells it from the others."""
    titles = {place: title for folder in folders for place, title in _members(folder.resolve()).items()}
    if not titles:
        raise InputError(f"No run of {folders[0]} has started. Run or submit the study first.")
    shared = os.path.commonpath([place.parent for place in titles])
    studies = {place.parent for place, title in titles.items() if title}
    if len(studies) > 1:  # A title makes a row of the table, and two studies may sweep the same values.
        above = os.path.commonpath([study.parent for study in studies])
        for place, title in titles.items():
            if title:
                values = f", {title}" * (title != place.parent.name)
                titles[place] = f"{place.parent.relative_to(above)}{values}"
    return [
        _read(place, str(place.relative_to(shared)), title, COLOURS[index % len(COLOURS)])
        for index, (place, title) in enumerate(titles.items())
    ]


def _members(folder: Path) -> dict[Path, str | None]:
    study = Study.of(folder)
    return {
        run: (sweep.title_of(study.runs[run.name]) or folder.name) if study else None
        for run in run_folders(folder)
    }


def paper_table(runs: Sequence[RunRecords]) -> paper.Table | None:
    """Runs whose recipes differ only in the seed share a row. A study's unscored runs are marked."""
    unscored = []
    entries, titles = dict[tuple[str | None, str], paper.Entry](), dict[str, str]()
    for run in runs:
        if run.results and (not run.states or run.states["eval"].finished):
            title = titles.setdefault(run.setting, run.title or run.name) if run.settings else None
            # Where the seed bears on nothing, its copies of one result would pass for a deviation of 0.
            manifest = run.states["eval"].manifest if run.states else None
            basis = json_digest(manifest.fingerprint.model_dump()) if manifest else run.name
            title = run.title or title
            entry = paper.Entry(title and title + run.rate_note, run.scores, run.results)
            entries.setdefault((entry.title, basis), entry)
        elif run.title:
            seed = f", seed {run.settings['seed']}" * (sum(each.title == run.title for each in runs) > 1)
            unscored.append(f"{run.title}{seed} ({run.why_unscored})")
    return paper.table_of(list(entries.values()), unscored)


def differing_settings(runs: Sequence[RunRecords]) -> list[str]:
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    runs = [run for run in runs if run.settings]
    return [key for key in keys if any(run.settings.get(key) != runs[0].settings.get(key) for run in runs)]


def _setting(run: Run) -> str:
    """A stage that is taken from another run counts with the settings that it was built with."""
    tree = run.recipe.as_tree() | {name: run.owner_of(name).recipe.as_tree().get(name) for name in REUSABLE}
    keys = flatten(tree)
    return json_digest({key: keys[key] for key in keys if key != "seed" and not key.endswith(".from")})


def _read(folder: Path, name: str, title: str | None, colour: str) -> RunRecords:
    if is_evaluation(folder):
        results = folder / RESULTS_FILE
        return RunRecords(name, title, colour, folder, Results.read(results) if results.is_file() else None)
    run = open_run(folder)
    corpus, tokenizer = (run.folder_of(stage) / "report.json" for stage in ("corpus", "tokenizer"))
    summary, results = run.folder_of("pretrain") / SUMMARY, run.folder_of("eval") / RESULTS_FILE
    histories = {name: History.of(read_metrics(run.folder_of(name))) for name in run.trainings}
    return RunRecords(
        name=name,
        title=title,
        colour=colour,
        scores=results.parent,
        settings=flatten(run.recipe.as_tree()),
        setting=_setting(run),
        licenses={source.name: source.license for source in run.owner_of("corpus").recipe.corpus.sources},
        kept_shares=run.kept_shares,
        states=states(run, inputs=False),
        corpus=CorpusReport.read(corpus) if corpus.is_file() else None,
        tokenizer=TokenizerReport.read(tokenizer) if tokenizer.is_file() else None,
        summary=Summary.read(summary) if summary.is_file() else None,
        histories={name: history for name, history in histories.items() if history.latest},
        health={name: Health.of(run.folder_of(name)) for name in run.trainings},
        results=Results.read(results) if results.is_file() else None,
    )
