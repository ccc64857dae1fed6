from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False)


@app.command("eval")
def evaluate(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL... [KEY=VALUE]...",
            help="Run folders, checkpoints, model folders or Hub names; then settings, such as folds=10.",
        ),
    ],
    tasks: Annotated[
        list[str],
        typer.Option(
            "--task", metavar="NAME[=PATH]", help="A shipped task, or your own file. Repeat for more."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For results, and for runs that need no repeating.")
    ],
    cluster: Annotated[
        str | None, typer.Option(metavar="PROFILE", help="Queue the work as Slurm jobs with this profile.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --cluster, only write the scripts.")
    ] = False,
) -> None:
    """Fine-tune and compare models and baselines under one protocol."""
    from czlm.cluster import evaluation, profile, tables
    from czlm.errors import InputError
    from czlm.workflow import comparison

    overrides = [argument for argument in arguments if "=" in argument and not Path(argument).exists()]
    models = [argument for argument in arguments if argument not in overrides]
    for_eval, for_profile = profile.split_overrides(overrides)
    settings = comparison.settings_from(tasks, for_eval)
    if cluster:
        site = profile.load(cluster, for_profile)
        tables.show_submitted([evaluation.submit(models, settings, out, site, dry_run=dry_run)], out)
    elif dry_run or for_profile:
        raise InputError("--dry-run and cluster.KEY are for jobs. Add --cluster PROFILE, or remove them.")
    else:
        comparison.compare(models, settings, out)
