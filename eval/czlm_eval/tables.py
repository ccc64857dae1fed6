"""Results as a table for the terminal, CSV, Markdown and LaTeX. Users' names stay text in each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from czlm_core.tables.writing import csv_text
from czlm_eval.results import Results, TaskResult

LATEX_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


@dataclass(frozen=True)
class Sheet:
    """One task, laid out for any of the formats."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def as_terminal(results: Results) -> RenderableType:
    parts: list[RenderableType] = []
    for sheet in map(_sheet, results.tasks):
        table = terminal_table(sheet.header, [list(map(Text, row)) for row in sheet.rows])
        heading = Text.assemble((sheet.title, "bold"), ": ", sheet.caption)
        parts += [heading, table, *(Text(note, style="dim") for note in sheet.notes), Text()]
    return Group(*parts, *([Text(results.note)] if results.note and parts else []))


def as_markdown(results: Results) -> str:
    blocks = []
    for sheet in map(_sheet, results.tasks):
        table = markdown_table([list(map(markdown, row)) for row in (sheet.header, *sheet.rows)])
        notes = "\n".join(f"- {markdown(note)}" for note in sheet.notes)
        blocks += [f"## {markdown(sheet.title)}", markdown(sheet.caption), table, notes]
    return "\n\n".join(filter(None, [*blocks, markdown(results.note)])) + "\n"


def as_latex(results: Results) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for sheet in map(_sheet, results.tasks):
        caption = " ".join([f"{sheet.title}:", sheet.caption, *sheet.notes, results.note]).strip()
        lines += latex_table([list(map(latex, row)) for row in (sheet.header, *sheet.rows)], latex(caption))
    return "\n".join(lines) + "\n"


def as_csv(results: Results) -> str:
    header = ["task", "model", "method", "metric", "mean", "low", "high", "std", "runs", "protocol", "flags"]
    rows: list[Sequence[object]] = [header]
    for task in results.tasks:
        for score in task.scores:
            names = task.name, score.model, score.method, task.metric
            figures = score.mean, score.low, score.high, score.std, len(score.runs)
            rows.append((*names, *figures, task.protocol, ". ".join(score.flags)))
    return csv_table(rows)


def terminal_table(header: Sequence[str], rows: Iterable[Sequence[Text]]) -> Table:
    first = Column(Text(header[0]), overflow="fold")
    others = (Column(Text(name), justify="right", no_wrap=True) for name in header[1:])
    table = Table(first, *others, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(text.split()))


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Of cells that are already escaped. The first row is the header."""
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---|" + "---:|" * (len(rows[0]) - 1), *body])


def latex(text: str) -> str:
    return text.translate(LATEX_ESCAPES)


def latex_table(rows: Sequence[Sequence[str]], caption: str) -> list[str]:
    """Of cells that are already escaped. The first row is the header."""
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    return [
        r"\begin{table}",
        r"\centering",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{caption}}}",
        r"\end{table}",
    ]


def csv_table(rows: Iterable[Sequence[object]]) -> str:
    return csv_text([round(cell, 3) if isinstance(cell, float) else cell for cell in row] for row in rows)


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
        yield from (f"{score.title}: {flag}." for flag in score.flags)
    yield from (f"{flag[0].upper()}{flag[1:]}." for flag in task.flags)
    for published in task.published:
        scores = ", ".join(f"{model} {points:.2f}" for model, points in published.scores.items())
        yield f"Published, not measured here: {scores} ({published.protocol}; {published.source})."
