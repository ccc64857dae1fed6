"""What a recipe would do and cost, worked out before anything runs."""

import math
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from czlm.errors import InputError
from czlm.stages.corpus.stage import CorpusStage
from czlm.stages.pretrain.advice import Advice, Allocation, advise
from czlm.stages.pretrain.speed import TrainingSpeed
from czlm.stages.stage import Cost, Sizes
from czlm.stages.tokens.format import SourceSize, TokenIndex
from czlm.workflow import checks
from czlm.workflow.wiring import Run
from czlm_core.records import Record

BYTES_A_TOKEN = 4
"""Of Czech text, with a vocabulary of the usual size."""


class StageForecast(BaseModel):
    name: str
    state: str
    units: int | None
    """None while its input is not downloaded."""
    disk_bytes: int | None
    """A rough figure; None where it is unknown or small."""
    cost: Cost | None = None
    core_hours: float | None = None
    gpu_hours: float | None = None
    """These two are None where they are unknown. Only a training's are close; the others are upper limits."""


class Hours(BaseModel):
    wall: float
    device: float
    measured_on: str


class Forecast(Record):
    format: int = 3
    stages: list[StageForecast]
    parameters: int
    """Of the last model made. Steps, tokens and FLOPs are summed over the stages that train."""
    generator_parameters: int | None
    steps: int
    tokens: int
    flops: float
    hours: Hours | None
    advice: Advice | None = None
    passes: float | None = None
    """How often pretraining sees a token that it trains on, if the sources' sizes are known."""


class StudyForecast(Record):
    runs: dict[str, Forecast]
    """Each as if it shared no stage with the others."""


def forecast(run: Run, benchmark: Path | None = None, allocation: Allocation | None = None) -> Forecast:
    """Also checks the recipe, apart from what has yet to be downloaded."""
    speed = _speed_in(benchmark) if benchmark else None
    found = checks.check(run)
    costs = {name: cost for name, stage in run.stages.items() if (cost := stage.cost())}
    last, flops = list(costs.values())[-1], sum(cost.flops for cost in costs.values())
    scoring = run.recipe.eval
    sizes = Sizes(
        text_bytes=sum(
            stage.input_bytes() or 0 for name, stage in run.stages.items() if not found[name].finished
        ),
        model_bytes=4 * (last.parameters + (last.generator_parameters or 0)),
        models=sum(len(task.scoring_methods) for task in scoring.tasks) * scoring.keep_models,
    )
    measured = replace(allocation, measured=speed) if allocation else None
    advice, stages = _advice(run, measured) if measured else None, []
    for name, stage in run.stages.items():
        if found[name].finished:
            stages.append(StageForecast(name=name, state=found[name].reason, units=0, disk_bytes=0))
            continue
        unfetched, disk = stage.needs_fetch(), round(stage.disk_bytes(sizes)) or None
        units = None if unfetched else sum(work.units for work in stage.passes())
        state = "to download and build" if unfetched else "to build"
        price = _price(run, name, measured, advice)
        stages.append(
            StageForecast(name=name, state=state, units=units, disk_bytes=disk, cost=costs.get(name), **price)
        )
    return Forecast(
        stages=stages,
        parameters=last.parameters,
        generator_parameters=last.generator_parameters,
        steps=sum(cost.steps for cost in costs.values()),
        tokens=sum(cost.tokens for cost in costs.values()),
        flops=flops,
        hours=_hours(flops, speed) if speed else None,
        advice=advice,
        passes=_passes(run) if run.recipe.pretrain.has_steps else None,
    )


def _price(run: Run, name: str, allocation: Allocation | None, advice: Advice | None) -> dict[str, float]:
    stage = run.stages[name]
    if name == "pretrain" and advice:
        return {"gpu_hours": advice.recipe_gpu_hours}
    if stage.uses_gpu and stage.needs_fetch():  # Its work follows from its files.
        return {}
    effort = run.effort_of(name)
    hours = {"core_hours": effort.cpu_seconds / 3600}
    if allocation:
        hours["gpu_hours"] = effort.flops / allocation.flops(run.pretraining.plan()) / 3600
    return {key: value for key, value in hours.items() if math.isfinite(value)}


def _speed_in(benchmark: Path) -> TrainingSpeed:
    try:
        return TrainingSpeed.read(benchmark)
    except (InputError, OSError):
        raise InputError(
            f"--bench {benchmark} is no benchmark result. Write one with `czlm bench pretrain RECIPE --json`."
        ) from None


def _advice(run: Run, allocation: Allocation) -> Advice:
    if not run.recipe.pretrain.has_steps:
        raise InputError("--gpu-hours sizes a pretraining, and pretrain.steps is 0. Leave one of them out.")
    tokens, source = _corpus_tokens(run)
    advice = advise(run.pretraining.plan(), allocation, sum(tokens.values()))
    return advice.model_copy(update={"assumptions": [*advice.assumptions, source]})


def _passes(run: Run) -> float | None:
    sizes = {name: SourceSize(0, tokens) for name, tokens in _corpus_tokens(run)[0].items() if tokens}
    return replace(run.pretraining.plan(), sizes=sizes).passes or None


def _corpus_tokens(run: Run) -> tuple[dict[str, int], str]:
    """How many each source has, and how that is known."""
    if (index := run.folder_of("tokens") / "index.json").exists():
        tokens = {name: size.tokens for name, size in TokenIndex.read(index).sizes("train").items()}
        return tokens, f"a corpus of {sum(tokens.values()):,} tokens, as counted"
    corpus = run.owner_of("corpus").recipe.corpus
    sizes = {
        source.name: CorpusStage(corpus.model_copy(update={"sources": (source,)})).input_bytes()
        for source in corpus.sources
    }
    known = {name: size * run.kept_shares.get(name, 1) for name, size in sizes.items() if size}
    unknown = "".join(f"; the size of {name} is not known" for name, size in sizes.items() if size is None)
    text = f"{sum(known.values()) / 1e9:.3g} GB of text before cleaning, at {BYTES_A_TOKEN} bytes a token"
    return {name: round(size / BYTES_A_TOKEN) for name, size in known.items()}, text + unknown


def _hours(flops: float, speed: TrainingSpeed) -> Hours:
    """By FLOPs, so that phases of another length than the benchmark's are priced too."""
    hours = flops / (speed.czlm.tokens_per_second * speed.flops_per_token) / 3600
    shape = f"{speed.model.architecture} {speed.model.layers} x {speed.model.width}"
    return Hours(
        wall=hours, device=hours * speed.ranks, measured_on=f"{speed.ranks} x {speed.device}, with {shape}"
    )
