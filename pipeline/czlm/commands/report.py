"""`czlm report`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False)


@app.command("report")
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders, finished or not.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default DIR/report.html, and comparison.html for several."),
    ] = None,
) -> None:
    """Write one HTML page about a run, or about several side by side."""
    from czlm.report import write

    page = out or (runs[0] / "report.html" if len(runs) == 1 else Path("comparison.html"))
    write(runs, page)
    print(page)
