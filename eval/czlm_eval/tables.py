"""Results as a table for the terminal, CSV, Markdown and LaTeX. Users' names stay text in each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from czlm_core.tables.writing import csv_text
from czlm_core.text import without_paths
from czlm_eval.results import Results, TaskResult
from czlm_eval.verdicts import verdict

LATEX_PREAMBLE = r"% Needs \usepackage{booktabs}."
LATEX_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "±": r"$\pm$"}
)


class Bold(str):
    """A cell that stands out."""


@dataclass(frozen=True)
class Sheet:
    """A table, laid out for any of the formats."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    rule: int = 0
    """The row above which LaTeX draws a line, if it is not the first."""

    def terminal(self) -> RenderableType:
        others = (Column(Text(name), justify="right", no_wrap=True) for name in self.header[1:])
        first = Column(Text(self.header[0]), overflow="fold")
        table = Table(first, *others, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in self.rows:
            table.add_row(*(Text(cell, style="bold" * isinstance(cell, Bold)) for cell in row))
        heading = [Text.assemble((self.title, "bold"), ": ", self.caption)] if self.title else []
        return Group(*heading, table, *(Text(note, style="dim") for note in self.notes))

    def markdown(self) -> str:
        header, *body = (f"| {' | '.join(map(_markdown, row))} |" for row in (self.header, *self.rows))
        table = "\n".join([header, "|---|" + "---:|" * (len(self.header) - 1), *body])
        notes = "\n".join("- " * bool(self.title) + _markdown(note) for note in self.notes)
        blocks = self.title and f"## {_markdown(self.title)}", _markdown(self.caption), table, notes
        return "\n\n".join(filter(None, blocks))

    def latex(self, note: str = "") -> list[str]:
        header, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        caption = " ".join(filter(None, [self.title and f"{self.title}:", self.caption, *self.notes, note]))
        return [
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
            r"\toprule",
            header,
            r"\midrule",
            *(r"\midrule " * (0 < number == self.rule) + row for number, row in enumerate(body)),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{_latex(caption)}}}",
            r"\end{table}",
        ]


def as_terminal(results: Results) -> RenderableType:
    parts: list[RenderableType] = []
    for task in results.tasks:  # A verdict names labels, so it stays out of the tables that people pass on.
        parts += [
            _sheet(task).terminal(),
            *([Text(" ".join(said))] if (said := verdict(task)) else []),
            Text(),
        ]
    return Group(*parts, *([Text(results.note)] if results.note and parts else []))


def as_markdown(results: Results) -> str:
    blocks = [*(_sheet(task).markdown() for task in results.tasks), _markdown(results.note)]
    return without_paths("\n\n".join(filter(None, blocks))) + "\n"


def as_latex(results: Results) -> str:
    lines = (line for task in results.tasks for line in _sheet(task).latex(results.note))
    return without_paths("\n".join([LATEX_PREAMBLE, *lines, ""]))


def as_csv(results: Results) -> str:
    header = ["task", "model", "method", "metric", "mean", "low", "high", "std", "runs", "protocol", "flags"]
    rows: list[Sequence[object]] = [header]
    for task in results.tasks:
        for score in task.scores:
            names = task.name, score.model, score.method, task.metric
            figures = score.mean, score.low, score.high, score.std, len(score.runs)
            rows.append((*names, *figures, task.protocol, ". ".join(score.flags)))
    return csv_table(rows)


def _markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(text.split()))
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def _latex(text: str) -> str:
    escaped = text.translate(LATEX_ESCAPES)
    return rf"\textbf{{{escaped}}}" if isinstance(text, Bold) else escaped


def csv_table(rows: Iterable[Sequence[object]]) -> str:
    rounded = ([round(cell, 3) if isinstance(cell, float) else cell for cell in row] for row in rows)
    return without_paths(csv_text(rounded))


def _sheet(task: TaskResult) -> Sheet:
    best = max(
        (score for score in task.scores if not score.baseline),
        key=lambda score: (not score.collapsed, score.mean),
        default=None,
    )
    against = {}
    for pair in task.comparisons:
        for this, other, sign in (pair.first, pair.second, 1), (pair.second, pair.first, -1):
            if best and other == best.title:
                p_value = "<0.001" if pair.p_holm < 0.001 else f"{pair.p_holm:.3f}"
                against[this] = [f"{sign * pair.difference:+z.1f}", p_value]
    titles = {each.name: each.title for each in task.spec.metrics} | dict(task.spec.figures)
    others = [name for name in titles if name in task.scores[0].metrics.keys() - {task.metric}]
    rows = [
        [
            score.title + " (!)" * any(run.collapsed for run in score.runs),
            f"{score.mean:.1f}",
            f"{score.low:.1f} to {score.high:.1f}",
            *(f"{score.metrics[name]:.1f}" for name in others),
            *against.get(score.title, ["", ""]),
        ]
        for score in task.scores
    ]
    sizes = f"{task.train:,} training, {task.dev:,} development and " if task.train else ""
    return Sheet(
        title=task.name,
        caption=f"{task.protocol}; {sizes}{task.test:,} test examples.",
        header=["model", task.headline.title, "95% interval", *(titles[name] for name in others), "gap", "p"],
        rows=rows,
        notes=list(_notes(task, best.title if best and against else None)),
    )


def _notes(task: TaskResult, best: str | None) -> Iterator[str]:
    if best:
        yield f"Gap and p: against {best} (paired bootstrap, Holm)."
    for score in task.scores:
        if score.parts:
            yield f"{score.title}: {', '.join(map(str, score.parts))}."
        yield from (f"{score.title}: {flag}." for flag in score.flags)
    yield from (f"{flag[0].upper()}{flag[1:]}." for flag in task.flags)
    for at, published in enumerate(task.published):
        scores = ", ".join(f"{model} {points:.2f}" for model, points in published.scores.items())
        under = "the same" if at in task.same_protocol else "another"
        if scores:
            yield f"Published under {under} protocol: {scores} ({published.protocol}; {published.source})."
