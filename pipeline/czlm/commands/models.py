"""The commands for what has been trained: eval, export, report and publish."""

import tempfile
from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option

from czlm.commands.arguments import Commands
from czlm.console import say
from czlm.errors import InputError

app = Commands()


@app.with_examples("czlm eval runs/demo --task mine=reviews.xlsx --out scores")
def eval(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="MODEL... [KEY=VALUE]...",
            help="Run folders, checkpoints, model folders or Hub names; then settings, such as folds=10.",
        ),
    ],
    tasks: Annotated[
        list[str],
        Option("--task", metavar="NAME[=PATH]", help="A shipped task, or your own file. Repeat for more."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For results, and for runs that need no repeating.")],
    cluster: Annotated[
        str | None, Option(metavar="PROFILE", help="Queue the work as Slurm jobs with this profile.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="With --cluster, only write the scripts.")] = False,
) -> None:
    """Fine-tune and compare models and baselines under one protocol."""
    from czlm.cluster import evaluation, profile, tables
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
        evaluation.refuse_queued(out)
        comparison.compare(models, settings, out)


@app.with_examples("czlm export runs/demo/pretrain/checkpoints/step-00000100 --out early")
def export(
    checkpoints: Annotated[
        list[Path],
        Argument(metavar="CHECKPOINT...", help="Folders in RUN/pretrain/checkpoints. Several are averaged."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for model/ and generator/.")],
) -> None:
    """Turn kept checkpoints into stock transformers folders, also while training goes on."""
    from czlm.workflow.models import export_average

    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"--out {out} is not an empty folder. Choose a new one.")
    say(export_average(checkpoints, out))


@app.with_examples("czlm report runs/demo runs/small", "czlm report runs/demo runs/small --table table.tex")
def report(
    runs: Annotated[list[Path], Argument(metavar="DIR...", help="Runs, studies or evaluations.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="By default DIR/report.html, and comparison.html for several."),
    ] = None,
    table: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a paper's table in place of the page: .tex, .md or .csv."),
    ] = None,
) -> None:
    """Write one HTML page about a run, or about several side by side."""
    from czlm.report import page

    if table:
        page.write_table(runs, table)
        print(table)
    if out or (len(runs) > 1 and not table):
        page.write(runs, out := out or Path("comparison.html"))
        print(out)
    elif not table:
        page.write_own(runs[0])
        print(runs[0] / "report.html")


@app.with_examples("czlm publish runs/demo --repo me/czech-tiny --dry-run")
def publish(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A run, one folder of its release/, or what `czlm eval` made.")
    ],
    repo: Annotated[str, Option(metavar="ID", help="The Hub repository, as OWNER/NAME.")],
    public: Annotated[bool, Option("--public", help="Let everyone see it.")] = False,
    milestones: Annotated[
        bool, Option("--milestones", help="Also send the checkpoints of pretrain.milestones, as revisions.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the files and send nothing.")] = False,
) -> None:
    """Upload a released model to the Hugging Face Hub, in one commit."""
    from czlm.stages.release.publish import plan, plan_milestone, send
    from czlm.workflow.models import export_checkpoint, milestones_of

    with tempfile.TemporaryDirectory() as scratch:
        upload = plan(folder, repo, Path(scratch), public=public)
        checkpoints = milestones_of(upload.folder) if milestones else {}
        say(f"{upload.folder} -> {repo} ({'public' if public else 'private'})")
        for name, file in upload.files.items():
            say(f"{decimal(file.stat().st_size):>12}  {name}")
        for step, checkpoint in checkpoints.items():
            say(f"{checkpoint} -> revision step-{step}")
        if dry_run:
            say("Nothing was sent.")
            return
        say(f"Published at {send(upload)}")
        for step, checkpoint in checkpoints.items():
            with tempfile.TemporaryDirectory() as exported:  # One at a time, to spare the disk.
                model = export_checkpoint(checkpoint, Path(exported))
                say(f"Published at {send(plan_milestone(upload, model, step))}")
