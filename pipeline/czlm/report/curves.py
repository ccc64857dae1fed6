"""Curves of training and of scores, as SVG. Users' text is kept out of them: legends belong to the page."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from czlm.report.metrics import History
from czlm.report.numbers import short
from czlm.report.runs import COLOURS, RunRecords
from czlm.training.records import WATCHED
from czlm_eval import Score

INK, RULE = "#5b6673", "#e4e8ec"
# Text stays text, in the page's font; the salt makes the page the same each time.
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "czlm", "font.size": 9}
TITLES = {
    "mlm_loss": "MLM loss",
    "causal_loss": "Next-token loss",
    "bits_per_byte": "Bits per byte",
    "rtd_loss": "Detection loss",
    "rtd_auc": "Discriminator AUC",
    "tokens_per_second": "Tokens a second",
    "mlm_accuracy": "MLM accuracy",
    "causal_accuracy": "Next-token accuracy",
    "pair_loss": "Sentence-pair loss",
    "replacement_rate": "Masked tokens replaced",
    "grad_norm": "Gradient norm",
    "weight_rms": "Weight RMS",
    "update_rms": "Update RMS",
    "attention_logit": "Largest attention logit",
    "lr": "Learning rate",
}
"""By key in `metrics.jsonl`. The same key after `heldout_` is drawn in the same chart."""


@dataclass(frozen=True)
class Chart:
    title: str
    svg: str
    legend: Mapping[str, str] = field(default_factory=dict)
    """Each line's colour, where the lines are not the runs."""


def charts(runs: Sequence[RunRecords]) -> dict[str, list[Chart]]:
    """By stage. One run is drawn against steps; several against tokens, since their batches may differ."""
    axis = "step" if len(runs) == 1 else "tokens"
    with rc_context(STYLE):
        return {
            stage: [
                Chart(title, _draw(stage, key, runs, axis)) for key, title in _titles(stage, runs).items()
            ]
            for stage in dict.fromkeys(stage for run in runs for stage in run.histories)
        }


def score_charts(runs: Sequence[RunRecords]) -> list[Chart]:
    """Score against step, for each task on which several checkpoints of a run were evaluated."""
    found: defaultdict[str, defaultdict[str, dict[int, Score]]] = defaultdict(lambda: defaultdict(dict))
    for task in (task for run in runs if run.results for task in run.results.tasks):
        for score in task.scores:
            if step := re.search(r"/?step-(\d{8})$", score.model):
                line = score.title.replace(step[0], "").strip(", ")
                found[f"{task.name}, {task.headline.title}"][line][int(step[1])] = score
    drawn = []
    for title, lines in found.items():
        if any(len(scores) > 1 for scores in lines.values()):
            colours = dict(zip(lines, cycle(COLOURS)))
            with rc_context(STYLE):
                axes = _new_axes()
                for line, scores in lines.items():
                    steps, means, lows, highs = zip(
                        *sorted((step, s.mean, s.low, s.high) for step, s in scores.items()), strict=True
                    )
                    axes.fill_between(steps, lows, highs, color=colours[line], alpha=0.15, linewidth=0)
                    axes.plot(steps, means, "o-", color=colours[line], linewidth=1.6, markersize=3)
                drawn.append(Chart(title, _svg(axes, "step"), colours))
    return drawn


def _titles(stage: str, runs: Sequence[RunRecords]) -> dict[str, str]:
    """Every loss and accuracy has a chart. The total loss has one only where it has no parts."""
    logged = [key for run in runs for key in run.histories.get(stage, History()).latest]
    keys = {key.removeprefix("heldout_") for key in logged} - {"unigram_loss", "bytes_per_token"}
    if any(key.endswith("_loss") for key in keys):
        keys.discard("loss")
    others = sorted(key for key in keys - set(TITLES) if key.endswith(("loss", "accuracy")))
    titles = {key: key.replace("_", " ").capitalize() for key in others} | TITLES
    watched = {
        key: f"Score on {key.removeprefix(WATCHED)}" for key in sorted(keys) if key.startswith(WATCHED)
    }
    return watched | {key: title for key, title in titles.items() if key in keys - set(watched)}


def _draw(stage: str, key: str, runs: Sequence[RunRecords], axis: str) -> str:
    axes = _new_axes()
    for number, run in enumerate(runs):
        history = run.histories.get(stage, History())
        curves = history.curves[key], history.curves[f"heldout_{key}"]
        training, heldout = ((curve.means(axis), curve.means("value")) for curve in curves)
        alpha = 0.35 if heldout[0] else 1
        dot = "o" if len(training[0]) == 1 or key.startswith(WATCHED) else ""
        axes.plot(*training, dot + "-", color=run.colour, linewidth=1.3, markersize=3, alpha=alpha)
        axes.plot(
            *heldout, "o-", color=run.colour, linewidth=1.6, markersize=3 if len(heldout[0]) < 40 else 0
        )
        if key in ("mlm_loss", "causal_loss") and run.unigram_loss:
            axes.axhline(run.unigram_loss, color=run.colour, linewidth=0.8, linestyle=(0, (5, 4)))
        for line in history.restarts:
            place = line["resumed_from"] if axis == "step" else line["tokens"]
            name = f"restart-{stage}-{key}-{number}-{line['resumed_from']:.0f}"
            axes.axvline(place, color=run.colour, linewidth=1, linestyle=(0, (1, 2)), gid=name)
    if key in ("tokens_per_second", "lr"):
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    return _svg(axes, "step" if axis == "step" else "tokens seen")


def _new_axes() -> Axes:
    return Figure(figsize=(3.1, 2)).add_axes((0.16, 0.2, 0.78, 0.76))


def _svg(axes: Axes, label: str) -> str:
    axes.set_xlim(left=0)
    axes.set_xlabel(label, color=INK, labelpad=2)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(RULE)
    axes.grid(axis="y", color=RULE, linewidth=0.7)
    axes.tick_params(length=0, pad=5, labelcolor=INK)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    for side in (axes.xaxis, axes.yaxis):
        side.set_major_formatter(FuncFormatter(lambda value, _: short(value, digits=4)))
    drawing, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(
        drawing, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    svg = drawing.getvalue()
    return svg[svg.index("<svg") :]
