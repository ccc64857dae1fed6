"""The commands that take a recipe on this machine: run, plan and fetch."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.filesize import decimal
from typer import Option

from czlm import console
from czlm.commands.arguments import Commands, JsonOption, OverridesArgument, RecipeArgument, RestartOption
from czlm.console import print_table, say
from czlm.errors import Failure, InputError

if TYPE_CHECKING:
    from czlm.recipe import Recipe
    from czlm.stages.pretrain.advice import Advice
    from czlm.workflow.forecast import Forecast

POOR_EFFICIENCY = 0.7

app = Commands()


@app.with_examples("czlm run demo --out runs/demo pretrain.steps=200")
def run(
    recipe: RecipeArgument,
    out: Annotated[Path, Option(metavar="DIR", help="The run folder, or the folder of a sweep.")],
    overrides: OverridesArgument = None,
    until: Annotated[str, Option(metavar="STAGE", help="Stop after this stage.")] = "release",
    ranks: Annotated[int, Option(min=1, help="Training processes on this machine, one a GPU.")] = 1,
    restart: RestartOption = None,
) -> None:
    """Run a recipe here, doing only what is missing or stale."""
    from czlm.recipe import STORED, store
    from czlm.report import page
    from czlm.stages.evaluation import stage
    from czlm.workflow import pilot, runner, study

    work = study.work_of(recipe, overrides or (), out, ranks)
    work.open(until, fetch=True, restart=restart)
    for job in work.runs if work.study else ():
        if job.recipe.pretrain.branch_from and not (job.folder / STORED).exists():
            store(job.recipe, job.folder)
            runner.reserve(job)  # The parent may delete its checkpoint before this run's turn.
    failures: dict[Path, Failure] = {}
    for number, job in enumerate(work.runs, 1):
        if work.study:
            say(f"Run {number} of {len(work.runs)}: {job.folder.name}")
        if study.waits_for(job, failures):
            if not (job.folder / STORED).exists():
                store(job.recipe, job.folder)  # So that the table has its row.
            continue
        try:
            runner.run_locally(job, until, restart)
        except Failure as failure:  # One setting that diverges says nothing of the others.
            if not work.study:
                raise
            failures[job.folder] = failure
        page.write_own(job.folder)
    if not work.study:
        if "eval" in job.until(until):
            stage.show(job.folder_of("eval"))
        if until == "release":
            say(f"Model: {out / 'release' / 'model'}")
            if (embedder := out / "release" / "embedder").is_dir():
                say(f"Embedder: {embedder}")
    elif table := page.write_own(out := work.folder):
        console.out.print(table.sheet.terminal())
        say(f"Table: {out / 'table'}.tex, .md and .csv")
    say(f"Report: {out / 'report.html'}")
    if verdict := pilot.verdict(work.folder):
        say(verdict)
    if failures:
        lines = [f"{folder.name}: {failure}" for folder, failure in failures.items()]
        alone = f"The other runs are kept. To repeat or restart one alone, use --out {next(iter(failures))}."
        raise Failure("\n".join([*lines, alone]))


@app.with_examples(
    "czlm plan electra-small", "czlm plan modernbert-base --gpu-hours 500 --card A100 --gpus 8"
)
def plan(
    recipe: RecipeArgument,
    overrides: OverridesArgument = None,
    bench: Annotated[
        Path | None, Option(metavar="FILE", help="From `czlm bench pretrain --json`, to estimate hours.")
    ] = None,
    as_json: JsonOption = False,
    gpu_hours: Annotated[
        float | None, Option(metavar="HOURS", help="A budget, to see what fits it. Needs --card.")
    ] = None,
    card: Annotated[str | None, Option(metavar="NAME", help="A100, H100 or MI250X.")] = None,
    gpus: Annotated[int, Option(min=1, help="Devices that train together; eight make a node.")] = 1,
) -> None:
    """Check a recipe, and show its stages, parameters, tokens, FLOPs and disk."""
    from czlm.stages.pretrain.advice import CARDS, Allocation
    from czlm.workflow import study, wiring
    from czlm.workflow.forecast import StudyForecast, forecast

    allocation = None
    if (gpu_hours, card, gpus) != (None, None, 1):
        if gpu_hours is None or not 0 < gpu_hours < 1e9:
            raise InputError("--card and --gpus describe a budget. Give its size, as in --gpu-hours 500.")
        if (card := str(card).upper()) not in CARDS:
            raise InputError(
                f"--gpu-hours needs --card, which is one of {', '.join(CARDS)}. Name the nearest."
            )
        allocation = Allocation(gpu_hours, card, gpus)
    recipes = study.recipes_of(recipe, overrides or ())
    runs = {name: forecast(wiring.dry_run(each), bench, allocation) for name, each in recipes.items()}
    if as_json:
        print((runs.get("") or StudyForecast(runs=runs)).model_dump_json(indent=2))
    elif "" in runs:
        _show(runs[""], recipes[""])
    else:
        for name, found in runs.items():
            hours = f", about {found.hours.device:.3g} device-hours" if found.hours else ""
            if found.advice:
                hours = f", about {found.advice.recipe_gpu_hours:.3g} GPU hours"
            say(f"{name}: {found.parameters / 1e6:.1f} M parameters, {found.flops:.2e} FLOPs{hours}")


def _show(found: "Forecast", recipe: "Recipe") -> None:
    rows = []
    for stage in found.stages:
        disk = decimal(stage.disk_bytes) if stage.disk_bytes else ""
        hours = (_hours(stage.core_hours), _hours(stage.gpu_hours))
        rows.append((stage.name, stage.state, str(stage.units or ""), disk, *hours))
    print_table(rows, ["stage", "", "units", "disk, roughly", "core hours", "GPU hours"])
    say("Apart from pretraining, the hours are upper limits. A task gets its price once it is downloaded.")
    shape = f"{recipe.model.architecture}, {len(recipe.model.kept_layers)} x {recipe.model.width}"
    generator = f", generator {size / 1e6:.1f} M" if (size := found.generator_parameters) else ""
    say("", f"Model:    {shape}, {found.parameters / 1e6:.1f} M parameters{generator}")
    for stage in found.stages:
        if (cost := stage.cost) and cost.steps:
            work = f"{cost.steps:,} steps, {cost.tokens:,} tokens, {cost.flops:.2e} FLOPs"
            say(f"Training: {work} in {stage.name}")
    say(f"Time:     {_time(found)}")
    _advise_more_text("The recipe", found.passes)
    if recipe.embed:
        say(f"Embed:    {recipe.embed.steps:,} steps, which are in none of these figures")
    if found.advice:
        _show_advice(found.advice)


def _hours(hours: float | None) -> str:
    return "" if hours is None else f"{max(hours, 0.1):,.1f}"


def _advise_more_text(what: str, passes: float | None) -> None:
    from czlm.stages.pretrain.advice import FRESH_PASSES

    if passes and passes > FRESH_PASSES:
        say(
            f"{what} makes {passes:,.1f} passes over the text. After {FRESH_PASSES}, new text is worth more: "
            "add sources, or raise `limit_gb` or `select.keep`."
        )


def _time(found: "Forecast") -> str:
    if advice := found.advice:
        return f"about {advice.recipe_gpu_hours:,.1f} GPU hours"
    if hours := found.hours:
        return f"about {hours.wall:.3g} hours ({hours.device:.3g} device-hours) on {hours.measured_on}"
    return (
        "to estimate it, give --gpu-hours and --card, or --bench with `czlm bench pretrain --json`'s output"
    )


def _show_advice(advice: "Advice") -> None:
    from czlm.report.numbers import short

    rows = []
    for each in advice.options:
        passes = "" if each.passes is None else f"{each.passes:,.1f}"
        sizes = short(each.parameters), short(each.tokens), passes, short(each.tokens_per_second)
        rows.append((each.size, *sizes, f"{each.efficiency:.0%}", decimal(each.state_bytes)))
    where = f"{advice.devices} x {advice.card} ({advice.engine})"
    say("", f"Estimated for {advice.wall_hours:,.1f} hours on {where}:")
    print_table(rows, ["size", "parameters", "tokens", "passes", "tokens/s", "efficiency", "state"])
    say("The state is one device's memory for weights, gradients and the optimizer.")
    best = advice.suggested
    size = "" if best.size == "recipe" else f"model.size={best.size} "
    say("", f"Suggested: {size}pretrain.tokens={best.tokens:.2e}")
    _advise_more_text("That", best.passes)
    if best.efficiency < POOR_EFFICIENCY:
        say("Exchanging gradients takes long. Raise pretrain.batch_tokens, or use fewer GPUs.")
    say("It assumes:", *(f"- {each}" for each in advice.assumptions))


@app.with_examples("czlm fetch electra-small")
def fetch(recipe: RecipeArgument, overrides: OverridesArgument = None) -> None:
    """Download what a recipe names, so that its jobs need no network."""
    from huggingface_hub import constants

    from czlm.workflow import checks, study, wiring

    runs = [wiring.dry_run(each) for each in study.recipes_of(recipe, overrides or ()).values()]
    stages = [stage for each in runs for name, stage in each.stages.items() if each.owner_of(name) is each]
    if sizes := {name: size for stage in stages for name, size in stage.download_sizes().items()}:
        home = Path(constants.HF_HOME).absolute()
        free = shutil.disk_usage(next(place for place in (home, *home.parents) if place.exists())).free
        for name, size in sizes.items():
            say(f"{name}: about {decimal(size)}" if size else f"{name}: size unknown")
        say(f"This writes about {decimal(sum(filter(None, sizes.values())))} to {home}.")
        say(f"Its disk has {decimal(free)} free. If your quota is less, press Ctrl-C and set HF_HOME.")
    for each in runs:
        checks.check(each, fetch=True)
    say("Everything that the recipe names is on disk.")
