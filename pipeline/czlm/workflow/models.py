"""Stock model folders from what a user names: a run folder or one of its checkpoints."""

import logging
import re
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from czlm import recipe as recipes
from czlm.errors import InputError
from czlm.recipe import Recipe
from czlm.stages.embed.records import State as EmbedState
from czlm.stages.inventory import check_whole
from czlm.stages.manifest import Manifest
from czlm.stages.pretrain.history import State as PretrainState
from czlm.stages.pretrain.records import TOKENIZER_COPY
from czlm.training.records import CHECKPOINTS, STATE, checkpoint_folder
from czlm.workflow.wiring import EXPORTED_FROM, open_run, run_holding
from czlm_core.files import atomic, json_digest, remove, user_cache

log = logging.getLogger(__name__)


class CheckpointGone(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is not there, or not whole. Training keeps only its newest checkpoints. "
            "Name one of those, and list in `milestones` the steps that must stay."
        )


def load_recipe(name: str, overrides: Sequence[str] = (), run: Path | None = None) -> Recipe:
    """One whose `model.init_from` may also be a run or a checkpoint."""
    started = recipes.load_stored(run).model.init_from if run and (run / recipes.STORED).exists() else None
    return _with_parents_text(recipes.load(name, overrides, run, partial(_starting_model, started)), run)


def _with_parents_text(recipe: Recipe, run: Path | None) -> Recipe:
    """A branch takes its parent's token shards or, if it has other text, as much as it can."""
    checkpoint = recipe.pretrain.branch_from
    if not checkpoint or not (folder := run_holding(checkpoint)):
        return recipe
    if run and folder == run.resolve():
        raise InputError(
            f"pretrain.branch_from: a branch needs a folder of its own, not {run}. Change --out."
        )
    parent, unset = open_run(folder), {"from": None}
    # A `from` that came with the parent's recipe is not the user's choice.
    chosen = {stage for stage, path in recipe.lenders.items() if path != parent.recipe.lenders.get(stage)}
    if chosen & {"tokenizer", "tokens"}:
        return recipe
    lent, known = {"from": str(folder)}, map(_text_of, (parent.recipe, parent.owner_of("corpus").recipe))
    if "corpus" in chosen:
        return recipe.overridden({"tokenizer": lent, "tokens": unset})
    if recipe.corpus.sources and _text_of(recipe) not in known:
        return recipe.overridden({"corpus": unset, "tokenizer": lent, "tokens": unset})
    if recipe.corpus.sources and recipe.corpus.kept_shares != parent.kept_shares:
        return recipe.overridden({"corpus": lent, "tokenizer": lent, "tokens": unset})
    return recipe.overridden({"tokens": lent})


def _text_of(recipe: Recipe) -> object:
    return recipe.corpus.shape(), [
        path for key, _, path in recipe.paths() if key.startswith("corpus.sources")
    ]


def _starting_model(started: str | None, name: str) -> str:
    """A checkpoint is exported to the user's cache. A run keeps that export, even if the source goes."""
    path, note = Path(name), Path(started or ".").parent / EXPORTED_FROM
    if started and note.is_file() and note.read_bytes() == bytes(path.resolve()):
        return started
    if _names_checkpoint(path):
        return str(_exported(path, user_cache("checkpoints")))
    return str(_model_of_run(path)) if (path / recipes.STORED).is_file() else name


def is_checkpoint(path: Path) -> bool:
    return (path / STATE).is_file()


def is_gone(path: Path) -> bool:
    """It has a checkpoint's name, but is none."""
    return bool(re.search(rf"/{CHECKPOINTS}/step-\d+$", str(path.resolve()))) and not is_checkpoint(path)


def export_average(checkpoints: Sequence[Path], out: Path) -> Path:
    """The mean of their weights, as a model."""
    from czlm.training import snapshot

    for checkpoint in checkpoints:
        _require_checkpoint(checkpoint)
    if len({checkpoint.resolve() for checkpoint in checkpoints}) < len(checkpoints):
        raise InputError("A checkpoint is named twice, so it would count double. Name each once.")
    if len(checkpoints) == 1:
        return export_checkpoint(checkpoints[0], out)
    last = max(checkpoints, key=lambda checkpoint: checkpoint.resolve().name)
    with atomic(out) as draft:
        snapshot.average(checkpoints, last, mean := draft / ".mean", _state_type(last))
        export_checkpoint(last, draft, weights=mean)
        remove(mean)
    return out / "model"


def export_checkpoint(checkpoint: Path, out: Path, weights: Path | None = None) -> Path:
    """`weights` is a checkpoint that stands in for it, from outside its run."""
    _require_checkpoint(checkpoint)
    from czlm.stages.pretrain.export import export

    if (run := run_holding(checkpoint)) is None:
        raise InputError(
            f"{checkpoint} lies outside its run folder, which holds the tokenizer. Move it back."
        )
    if _state_type(checkpoint) is EmbedState:
        from czlm.stages.embed import training

        pretrain = open_run(run).folder_of("pretrain")
        start, manifest = pretrain / "model", Manifest.of(pretrain)
        if not manifest or manifest.digest != EmbedState.read(checkpoint / STATE).inputs["pretrain"]:
            raise InputError(
                f"{checkpoint} needs the tokenizer and the modules of the model that it started from, and "
                f"{start} is no longer that model. Build it again with the recipe as it was then."
            )
        training.export(weights or checkpoint, check_whole(start), out)
    else:
        kept = run / "pretrain" / TOKENIZER_COPY
        export(weights or checkpoint, kept if kept.is_dir() else open_run(run).folder_of("tokenizer"), out)
    return out / "model"


def _require_checkpoint(path: Path) -> None:
    if not is_checkpoint(path):
        raise InputError(f"{path} is no checkpoint. Name a folder in RUN/pretrain/checkpoints.")


def _state_type(checkpoint: Path) -> type[EmbedState | PretrainState]:
    run = run_holding(checkpoint)
    return EmbedState if run and checkpoint.resolve().is_relative_to(run / "embed") else PretrainState


def milestones_of(released: Path) -> dict[int, Path]:
    """The checkpoints of `pretrain.milestones` behind a run's released model, by step."""
    if not (folder := run_holding(released)) or released.resolve() != folder / "release" / "model":
        raise InputError("--milestones belong to a run's pretrained model. Name RUN/release/model.")
    owner = open_run(folder).owner_of("pretrain")
    wanted, kept = set(owner.recipe.pretrain.milestones), PretrainState.kept_in(owner.folder / "pretrain")
    steps = {state.step for state in kept if state.step in wanted and state.step > state.causal_steps}
    if not steps:
        raise InputError(f"{folder} has no checkpoint of pretrain.milestones. Leave out --milestones.")
    if missing := ", ".join(map(str, sorted(wanted - steps))):
        log.warning("These milestones are not sent, since they have no checkpoint or are causal: %s", missing)
    return {step: checkpoint_folder(owner.folder / "pretrain", step) for step in sorted(steps)}


def model_folder(name: str) -> str:
    """A stock model folder or Hub name for a run folder, a checkpoint, or either of those two."""
    path = Path(name)
    if _names_checkpoint(path):
        return str(_exported(path, Path(_scratch().name)))
    if (path / recipes.STORED).is_file():
        return str(check_whole(_model_of_run(path)))
    check_whole(path)
    return name


def _exported(checkpoint: Path, exports: Path) -> Path:
    try:
        state = (checkpoint / STATE).read_bytes()
        out = exports / json_digest([str(checkpoint.resolve()), state.decode()])[:16]
        if not out.exists():
            with atomic(out) as draft:
                export_checkpoint(checkpoint, draft)
                (draft / STATE).write_bytes(state)
                (draft / EXPORTED_FROM).write_bytes(bytes(checkpoint.resolve()))
    except Exception:  # Training may delete it at any moment, and each reader then fails in its own way.
        if is_gone(checkpoint):
            raise CheckpointGone(checkpoint) from None
        raise
    return out / "model"


def _model_of_run(folder: Path) -> Path:
    if not (model := open_run(folder).model).is_dir():
        raise InputError(
            f"{folder} has not finished training. Wait, or name a folder in {model.parent}/checkpoints."
        )
    return model


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _names_checkpoint(path: Path) -> bool:
    return is_checkpoint(path) or (is_gone(path) and not (path / "config.json").is_file())
