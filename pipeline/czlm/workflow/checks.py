"""All that can be known to be wrong before any work is done or any file is touched."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from czlm import recipe
from czlm.errors import InputError
from czlm.stages.inventory import check_whole
from czlm.stages.stage import Stage
from czlm.workflow import effect
from czlm.workflow.states import State, protect_training, states
from czlm.workflow.wiring import STAGES, Run, first_reader, trained_in

REPORT, LOG = "report.html", "logs/run.log"
BEGINNINGS = {
    REPORT: r"(?s)<!doctype html>.* · czlm</title>",
    LOG: r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (INFO|WARNING|ERROR) ",
}
"""How czlm knows its own files outside the stages' folders."""

log = logging.getLogger(__name__)


def check_folder(folder: Path) -> None:
    """Refuse a folder in which czlm would overwrite something that is not its own."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Choose a folder.")
    if (folder / recipe.STORED).exists():
        recipe.load_stored(folder)
    elif taken := [name for name in STAGES if (folder / name).exists()]:
        raise InputError(f"--out {folder} is no run folder, yet holds `{taken[0]}`. Choose a new folder.")
    for name in BEGINNINGS:
        check_own(folder / name, name)


def check_own(path: Path, kind: str) -> None:
    """Refuse to write to `path` unless it is new, empty, or czlm's own file of that kind."""
    if path.is_file():
        with path.open(encoding="utf-8", errors="replace") as stream:
            beginning = stream.read(8192)
        if not beginning or re.match(BEGINNINGS[kind], beginning.lstrip()):
            return
    if path.exists() or path.parent.is_file():
        place = path if path.exists() else path.parent
        raise InputError(
            f"czlm did not write {place}, and needs that name. Move it, or choose another --out."
        )


def check(
    run: Run,
    until: str = STAGES[-1],
    restart: str | None = None,
    *,
    fetch: bool = False,
    awaited: Collection[str] = (),
) -> dict[str, State]:
    """The stages' states, as they will be once those from `restart` on are discarded.

    `awaited` are the stages that other runs have queued, and that this one takes from them.
    """
    discarded = run.onward(restart) if restart else []
    found = states(run, discarded=discarded)
    unfinished = [name for name in run.until(until) if not found[name].finished and name not in awaited]
    for name in unfinished:
        if (owner := run.owner_of(name)) is not run:
            raise InputError(
                f"{name}.from: {owner.folder} has no finished {name}. Run that one until {name}."
            )
    kept = {name: state for name, state in found.items() if name not in discarded}
    _check_new_paths(run, kept)
    protect_training(run, kept)
    check_recipe(run)
    for name, state in () if restart else found.items():
        for note in filter(None, state.purged.values()):
            log.warning("%s. The %s stays as it was built; --restart %s builds it anew.", note, name, name)
    for name in dict.fromkeys([*unfinished, *discarded]):
        run.inventory(name).check(path for _, _, path in run.recipe.paths())
    for name in unfinished:
        check_intact(run, name, [other for other in found if found[other].finished])
    for key, _, path in run.recipe.paths():
        if first_reader(key) in unfinished and path.is_dir():
            check_whole(path)
    # What is about to be discarded must not be held against the recipe.
    empty = Run(run.folder.with_name(f".{run.folder.name}.empty"), run.recipe, stands_for=run.folder)
    needed = run.inputs_needed_by(unfinished)
    check_stages([(empty if name in discarded else run).stages[name] for name in needed], fetch=fetch)
    return found


def check_stages(stages: Sequence[Stage], *, fetch: bool) -> None:
    """Without `fetch`, those that have something to download are left out."""
    for stage in reversed(stages):  # A wrong setting should show before a corpus has been downloaded.
        if fetch:
            stage.fetch()
        if fetch or not stage.needs_fetch():
            stage.check()


def check_recipe(run: Run) -> None:
    """Refuse sections that contradict each other, or the run's folder."""
    recipe = run.recipe
    _check_sources(run)
    if not recipe.pretrain.has_steps and not (recipe.model.init_from and recipe.tokenizer.existing):
        raise InputError(
            "pretrain.steps is 0, so a model and its tokenizer go on as they are. "
            "Set model.init_from, and no key that asks for another tokenizer."
        )
    if recipe.embed and recipe.model.family.causal:
        raise InputError("The embed stage needs an encoder, and this model is causal. Set embed=null.")
    for task in recipe.eval.tasks if recipe.pretrain.has_steps else ():  # Now, not after pretraining.
        for method in task.scoring_methods:
            method.check_model("The recipe's model", recipe.model.family.causal, task)
    names = [task.name for task in recipe.eval.tasks]
    for name in recipe.pretrain.watch:
        if name not in names:
            remedy = f"Choose from {', '.join(names)}" if names else "Add it there"
            raise InputError(f"pretrain.watch: eval.tasks has no task {name}. {remedy}.")
    if recipe.pretrain.watch_every and not recipe.pretrain.watch:
        raise InputError("pretrain.watch_every has no effect without pretrain.watch. Name a task there.")
    if recipe.eval.augment and (
        recipe.pretrain.objective != "rtd" or not recipe.pretrain.has_steps or recipe.embed
    ):
        raise InputError(
            "eval.augment rewrites texts with a generator, which only a run that ends with rtd has. "
            "Set it to 0."
        )
    effect.check(run)


def _check_new_paths(run: Run, found: dict[str, State]) -> None:
    """Files that a stage was built from or trained on may be purged, but only from where they were."""
    if not (run.folder / recipe.STORED).exists():
        return
    known = {path for _, _, path in recipe.load_stored(run.folder).paths()}
    trained = trained_in(run.folder)
    for key, entry, path in run.recipe.paths():
        state = found.get(name := first_reader(key))
        if (
            path in known
            or state is None
            or state.kind == "reused"
            or not (state.manifest or name in trained)
        ):
            continue
        if not path.exists() and not re.search(r"[*?[]", str(path)):
            raise InputError(f"{key}: {path} does not exist. Check the path.")
        if any(entry == gone or f".{key}".endswith(f".{gone}") for gone in state.purged):
            raise InputError(f"{key}: {path} lacks the files that {name} was built from. Check the path.")


def check_intact(run: Run, name: str, stages: Iterable[str]) -> None:
    """Refuse to let a stage read a result, of one of `stages`, that is not as its manifest lists it."""
    for other in stages:
        inventory = run.inventory(other)
        for place in (place for place in run.read_by(name) if place.is_relative_to(inventory.folder)):
            if missing := inventory.missing(place):
                problem = (
                    f"{missing[0]} is missing or cut short ({len(missing)} of the {other} stage's files)"
                )
            elif inventory.listed() is None and (damage := run.stages[other].damage(place)):
                problem = damage
            elif strays := [file for file in inventory.foreign() if file.suffix == ".parquet"]:
                raise InputError(f"{strays[0]} would be read as part of the {other}. Move it elsewhere.")
            else:
                continue
            raise InputError(
                f"{problem}, as after a purge of scratch space. Restore it. Or delete {inventory.folder} and "
                "run again: that builds it anew, and keeps the later stages if it comes out the same."
            )


def _check_sources(run: Run) -> None:
    """A folder's listing leaves out the runs below it, but a glob may match what a run writes."""
    texts = REPORT, "corpus/report.json", "corpus/train/0.parquet", "eval/results.csv", "release/a/README.md"
    places = {
        (run.folder.resolve() / place).parts for name in map(Path, texts) for place in (name, *name.parents)
    }
    for source in run.recipe.corpus.sources if run.owner_of("corpus") is run else ():
        if source.path and any(_matches(source.path.resolve().parts, place) for place in places):
            raise InputError(
                f"Source {source.name!r}: {source.path} would take in the run's own files as text. "
                "Choose an --out outside it."
            )


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return any(_matches(pattern[1:], parts[skipped:]) for skipped in range(len(parts) + 1))
    return (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])) and _matches(pattern[1:], parts[1:])
