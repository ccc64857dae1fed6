from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from czlm.commands.arguments import JsonOption, OverridesArgument, RecipeArgument

if TYPE_CHECKING:
    from czlm.recipe import Recipe
    from czlm.stages.pretrain.advice import Advice, Allocation
    from czlm.workflow.forecast import Forecast

POOR_EFFICIENCY = 0.7

app = typer.Typer(add_completion=False)


@app.command("plan")
def plan(
    recipe: RecipeArgument,
    overrides: OverridesArgument = None,
    bench: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From `czlm bench pretrain --json`, to estimate hours."),
    ] = None,
    as_json: JsonOption = False,
    gpu_hours: Annotated[
        float | None, typer.Option(metavar="HOURS", help="A budget, to see what fits it. Needs --card.")
    ] = None,
    card: Annotated[str | None, typer.Option(metavar="NAME", help="A100, H100 or MI250X.")] = None,
    gpus: Annotated[int, typer.Option(min=1, help="Devices that train together; eight make a node.")] = 1,
) -> None:
    """Check a recipe, and show its stages, parameters, tokens, FLOPs and disk."""
    from czlm import console
    from czlm.workflow.forecast import StudyForecast, forecast
    from czlm.workflow.study import recipes_of
    from czlm.workflow.wiring import dry_run

    allocation = _allocation(gpu_hours, card, gpus)
    recipes = recipes_of(recipe, overrides or ())
    runs = {name: forecast(dry_run(each), bench, allocation) for name, each in recipes.items()}
    if as_json:
        print((runs.get("") or StudyForecast(runs=runs)).model_dump_json(indent=2))
    elif "" in runs:
        _show(runs[""], recipes[""])
    else:
        for name, found in runs.items():
            hours = f", about {found.hours.device:.3g} device-hours" if found.hours else ""
            if found.advice:
                hours = f", about {found.advice.recipe_gpu_hours:.3g} GPU hours"
            line = f"{name}: {found.parameters / 1e6:.1f} M parameters, {found.flops:.2e} FLOPs{hours}"
            console.out.print(line, soft_wrap=True)


def _allocation(gpu_hours: float | None, card: str | None, gpus: int) -> "Allocation | None":
    from czlm.errors import InputError
    from czlm.stages.pretrain.advice import CARDS, Allocation

    if (gpu_hours, card, gpus) == (None, None, 1):
        return None
    if gpu_hours is None or not 0 < gpu_hours < 1e9:
        raise InputError("--card and --gpus describe a budget. Give its size, as in --gpu-hours 500.")
    if (name := str(card).upper()) not in CARDS:
        raise InputError(f"--gpu-hours needs --card, which is one of {', '.join(CARDS)}. Name the nearest.")
    return Allocation(gpu_hours, name, gpus)


def _show(found: "Forecast", recipe: "Recipe") -> None:
    from rich.filesize import decimal
    from rich.table import Table

    from czlm import console

    table = Table("stage", "", "units", "disk, roughly", box=None, pad_edge=False)
    for stage in found.stages:
        disk = decimal(stage.disk_bytes) if stage.disk_bytes else ""
        table.add_row(stage.name, stage.state, str(stage.units or ""), disk)
    console.out.print(table)

    model = recipe.model
    generator = f", generator {size / 1e6:.1f} M" if (size := found.generator_parameters) else ""
    lines = [
        f"Model:    {model.architecture}, {len(model.kept_layers)} x {model.width}, "
        f"{found.parameters / 1e6:.1f} M parameters{generator}",
        *(
            f"Training: {cost.steps:,} steps, {cost.tokens:,} tokens, {cost.flops:.2e} FLOPs in {stage.name}"
            for stage in found.stages
            if (cost := stage.cost) and cost.steps
        ),
        f"Time:     {_time(found)}",
    ]
    if recipe.embed:
        lines.append(f"Embed:    {recipe.embed.steps:,} steps, which are in none of these figures")
    console.out.print("", *lines, sep="\n", soft_wrap=True)
    if found.advice:
        _show_advice(found.advice)


def _time(found: "Forecast") -> str:
    if advice := found.advice:
        return f"about {advice.recipe_gpu_hours:,.1f} GPU hours"
    if hours := found.hours:
        return f"about {hours.wall:.3g} hours ({hours.device:.3g} device-hours) on {hours.measured_on}"
    return (
        "to estimate it, give --gpu-hours and --card, or --bench with `czlm bench pretrain --json`'s output"
    )


def _show_advice(advice: "Advice") -> None:
    from rich.filesize import decimal
    from rich.table import Table

    from czlm import console
    from czlm.report.numbers import short

    table = Table(
        "size", "parameters", "tokens", "passes", "tokens/s", "efficiency", "state", box=None, pad_edge=False
    )
    for each in advice.options:
        passes = "" if each.passes is None else f"{each.passes:,.1f}"
        sizes = short(each.parameters), short(each.tokens), passes, short(each.tokens_per_second)
        table.add_row(each.size, *sizes, f"{each.efficiency:.0%}", decimal(each.state_bytes))
    where = f"{advice.devices} x {advice.card} ({advice.engine})"
    console.out.print(f"\nEstimated for {advice.wall_hours:,.1f} hours on {where}:")
    console.out.print(table)
    best = advice.suggested
    size = "" if best.size == "recipe" else f"model.size={best.size} "
    console.out.print("The state is one device's memory for weights, gradients and the optimizer.")
    lines = [f"Suggested: {size}pretrain.tokens={best.tokens:.2e}"]
    if best.efficiency < POOR_EFFICIENCY:
        lines.append("Exchanging gradients takes long. Raise pretrain.batch_tokens, or use fewer GPUs.")
    console.out.print(
        "", *lines, "It assumes:", *(f"- {each}" for each in advice.assumptions), sep="\n", soft_wrap=True
    )
