from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False)


@app.command("export")
def export(
    checkpoint: Annotated[Path, typer.Argument(help="A folder in RUN/pretrain/checkpoints.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for model/ and generator/.")],
) -> None:
    """Turn a kept checkpoint into stock transformers folders, also while training goes on."""
    from czlm import console
    from czlm.errors import InputError
    from czlm.workflow.models import export_checkpoint

    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"--out {out} is not an empty folder. Choose a new one.")
    console.out.print(export_checkpoint(checkpoint, out), soft_wrap=True)
