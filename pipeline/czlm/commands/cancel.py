from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False)


@app.command("cancel")
def cancel(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """End a run's Slurm jobs. Training saves first, and submitting again continues it."""
    import czlm_slurm
    from czlm import console, recipe
    from czlm.cluster.graph import JOBS
    from czlm.errors import Failure

    recipe.load_stored(folder)  # A mistyped folder must not pass for a run with no jobs.
    try:
        ids = czlm_slurm.cancel(folder / JOBS)
    except czlm_slurm.SlurmError as error:
        raise Failure(str(error)) from None
    console.out.print(
        f"Cancelled: {' '.join(map(str, ids))}" if ids else "This run has no jobs in the queue."
    )
