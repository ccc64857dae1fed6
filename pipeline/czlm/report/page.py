"""Renders the report."""

import logging
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from czlm.console import duration
from czlm.errors import InputError
from czlm.report.curves import charts, score_charts
from czlm.report.funnel import funnels, selections
from czlm.report.numbers import percent, short
from czlm.report.runs import differing_settings, paper_table, read_runs
from czlm.report.scores import boards, verdicts
from czlm.stages.inventory import Inventory
from czlm.workflow.checks import REPORT, check_own
from czlm.workflow.study import STUDY, STUDY_FILES, TABLES, Study
from czlm_core.files import remove, write_whole
from czlm_core.text import without_paths
from czlm_core.units import lock_on
from czlm_eval import paper

log = logging.getLogger(__name__)


def write_own(folder: Path) -> paper.Table | None:
    """A folder's report.html and, for a study, its tables."""
    if not Study.of(folder):
        return write([folder], folder / REPORT)
    with lock_on(folder / STUDY):
        table = write([folder], folder / REPORT)
        inventory = Inventory(folder, STUDY_FILES)
        inventory.check()
        with inventory.writing():
            for name in TABLES:
                if table:
                    write_whole(folder / name, paper.FORMATS[Path(name).suffix](table).encode())
                else:
                    remove(folder / name)
    return table


def write_with_study(run: Path) -> None:
    """At the end of a run's jobs. The last run to end leaves the study's whole table."""
    study = Study.of(run.parent)
    for folder in [run, run.parent] if study and run.name in study.current else [run]:
        try:
            write_own(folder)
        except InputError as error:  # The results are safe, so it is no reason to fail the job.
            log.warning("%s", error)


def write_table(runs: Sequence[Path], out: Path) -> None:
    if out.suffix not in paper.FORMATS:
        raise InputError(f"--table {out}: name a file that ends in {', '.join(paper.FORMATS)}.")
    if not (table := paper_table(read_runs(runs))):
        raise InputError(f"{runs[0]} has no scores yet. Finish its eval stage first.")
    content = paper.FORMATS[out.suffix](table).encode()
    if out.is_dir() or (out.exists() and out.read_bytes() != content):  # People edit a paper's tables.
        raise InputError(f"--table {out} exists, and holds something else. Delete it, or name a new file.")
    write_whole(out, content)


def write(runs: Sequence[Path], out: Path) -> paper.Table | None:
    """Write the HTML file `out`, from as much as the runs, studies or evaluations hold so far."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name the file to write, such as {out / 'report.html'}.")
    check_own(out, REPORT)
    records = read_runs(runs)
    # A single run has nothing to pool or to rank.
    table = paper_table(records) if len(records) > 1 or records[0].title or not records[0].settings else None
    environment = Environment(
        loader=PackageLoader("czlm.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(short=short, percent=percent, duration=duration, whole="{:,.0f}".format)
    page = environment.get_template("page.html.jinja").render(
        runs=records,
        several=len(records) > 1,
        differing=differing_settings(records),
        verdicts=verdicts(records),
        table=table,
        progress=score_charts(records),
        boards=boards(records),
        charts=charts(records),
        funnels=funnels(records),
        selections=selections(records),
    )
    try:
        write_whole(out, without_paths(page).encode(errors="replace"))
    except PermissionError as error:
        raise InputError(f"{out} may not be written. Name another file with --out.") from error
    return table
