"""Refuses settings that would have no effect: beside `from`, where no stage reads them, and in a sweep."""

import json
from collections.abc import Iterator, Sequence

from czlm import recipe as recipes
from czlm.errors import InputError
from czlm.stages.manifest import Manifest, changes
from czlm.trees import Tree, flatten, is_within
from czlm.workflow.wiring import REUSED_WITH_ANCESTORS, Run, open_run

TRAINED_WITH = {"pretrain": ("model", "pretrain"), "embed": ("embed",)}
"""The sections that describe a training. The cards quote them, so even their defaults must be its own."""
SOURCES = "corpus.sources"
DIMENSIONS = "architecture", "size", "layers", "width", "heads", "feed_forward", "embedding_width"


def check(run: Run) -> None:
    for stage, lender in _lenders(run).items():
        for name in TRAINED_WITH.get(stage, ()):
            ours, theirs = (each.recipe.shape()[name] for each in (run, lender))
            for change in changes({name: theirs}, {name: ours}).values():
                raise InputError(
                    f"The {stage} stage comes from {lender.folder}, which has other `{name}` settings: "
                    f"{change}. Use that run's recipe."
                )
    problems = [*_beside_from(run), *_switched_off(run)]
    if problems and (run.folder / recipes.STORED).exists():  # A run goes on with what it was started with.
        started = open_run(run.folder)
        known = {*_beside_from(started), *_unread(started).values()}
        if started.recipe.model == run.recipe.model:
            known |= set(_overwritten(run).values())
        problems = [problem for problem in problems if problem not in known]
    if problems:
        raise InputError(problems[0])


def check_sweep(runs: Sequence[Run], values: Sequence[Tree]) -> None:
    """A key may be idle in some runs, as the seed is in a baseline with no steps, but not in all."""

    def idle(run: Run, key: str) -> bool:
        section, _, name = key.partition(".")
        # A sweep over an incidental key of a training asks for one training for each value.
        if section in TRAINED_WITH and name not in ("", "from"):
            return section not in run.trainings or run.owner_of(section) is not run
        if section == "model" and name in DIMENSIONS:
            return bool(run.recipe.model.init_from)
        shaping = {other for other in flatten(run.recipe.shape()) if is_within(other, key)}
        return bool(shaping) and shaping.isdisjoint(_read(run))

    for key, first in values[0].items():
        if any(each[key] != first for each in values) and all(idle(run, key) for run in runs):
            raise InputError(
                f"sweep.{key} has no effect: no stage that these runs build reads it. Remove it."
            )


def _lenders(run: Run) -> dict[str, Run]:
    """Without those that a study has chosen, for their equal results."""
    stages = (stage for stage in run.stages if stage not in run.recipe.shared_stages)
    return {stage: owner for stage in stages if (owner := run.owner_of(stage)) is not run}


def _beside_from(run: Run) -> Iterator[str]:
    """What the recipe asks of a stage that another run has built in another way."""
    for stage, lender in _lenders(run).items():
        for ours, theirs in _differences(run, lender, stage):
            yield (
                f"{ours} has no effect: the {stage} stage comes from {lender.folder}, which has {theirs}. "
                "Make the recipe agree with that run, or remove `from`."
            )


def _differences(run: Run, lender: Run, stage: str) -> Iterator[tuple[str, str]]:
    """Each as this recipe has it, and as the lender does. `from` overrides a shipped recipe's corpus."""
    recipe = run.recipe
    sources = () if recipe.layers.only_shipped(SOURCES) else recipe.corpus.sources
    names, their_names = (
        ", ".join(each.name for each in own) for own in (sources, lender.recipe.corpus.sources)
    )
    if stage == "corpus" and names not in ("", their_names):
        yield f"{SOURCES} ({names})", f"{their_names} ({SOURCES}=[] takes those)"
        return
    ours, theirs = flatten(recipe.shape()), flatten(lender.recipe.shape())
    last_training = [stage] == list(run.trainings)[-1:]  # Otherwise the seed is for the later one.
    for key in (key for key in recipe.written if key != SOURCES and ours.get(key) != theirs.get(key)):
        if is_within(key, stage) or (key == "seed" and last_training):
            yield f"{key}={_text(ours.get(key))}", _text(theirs.get(key))
    for place, source in enumerate(sources if stage == "pretrain" and stage in run.trainings else ()):
        if source.weight != (weight := lender.pretraining.mix.get(source.name)):
            yield f"{SOURCES}.{place}.weight={source.weight}", str(weight)
    for name, share in run.kept_shares.items() if stage == "tokens" else ():
        if name in recipe.corpus.kept_shares and sources and share != lender.kept_shares.get(name):
            yield f"select.keep={share} of {name}", str(lender.kept_shares.get(name))
    if stage in lender.stages and (stage in TRAINED_WITH or (stage == "corpus" and sources)):
        built = manifest.fingerprint.inputs if (manifest := Manifest.of(lender.folder / stage)) else {}
        inputs, now = run.stages[stage].inputs(), lender.stages[stage].inputs()
        for name in inputs | now:
            if name not in inputs.keys() & now or inputs[name] not in (None, now[name], built.get(name)):
                yield f"The choice of {name}", "other files for it"
    for other in run.upstream[stage] if stage in REUSED_WITH_ANCESTORS else ():
        folders = {each.folder_of(other) for each in (run, lender)}
        if len({found.digest for found in map(Manifest.of, folders) if found}) > 1:
            yield f"The {other} of {run.owner_of(other).folder}", f"another {other}"


def _switched_off(run: Run) -> Iterator[str]:
    """A key that was set before its switch is overridden by it, like any other value that is inherited."""
    for key, problem in (_unread(run) | _overwritten(run)).items():
        if run.recipe.layers.insist_on(key, _switch(run, key)):
            yield problem


def _read(run: Run) -> set[str]:
    return {key for stage in run.stages.values() for key in flatten(stage.shape())}


def _unread(run: Run) -> dict[str, str]:
    """The keys that shape a result elsewhere, but are in no fingerprint of this run."""
    read, values = _read(run), flatten(run.recipe.shape())
    if "corpus" not in run.stages:
        values |= {key: str(path) for key, _, path in run.recipe.paths() if is_within(key, SOURCES)}
    return {
        key: f"{key}={_text(value)} has no effect beside this {_switch(run, key)}. Remove one of the two."
        for key, value in values.items()
        if key not in read and value not in (None, [])
    }


def _overwritten(run: Run) -> dict[str, str]:
    model = run.recipe.model
    values = {f"model.{name}": getattr(model, name) for name in DIMENSIONS if model.init_from}
    return {
        key: f"{key} has no effect: model.init_from sets it to {value}. Remove one of the two."
        for key, value in values.items()
        if run.recipe.layers.last(key, value) != value
    }


def _switch(run: Run, key: str) -> str:
    """The key whose value leaves this one unread."""
    if key.startswith("tokenizer."):
        return "tokenizer.trim" if run.recipe.tokenizer.trim else "tokenizer.existing"
    return "model.init_from" if key.startswith("model.") else "pretrain.steps"


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
