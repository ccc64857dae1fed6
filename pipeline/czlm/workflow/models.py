"""Stock model folders from what a user names: a run folder or one of its checkpoints."""

from pathlib import Path

from czlm import recipe as recipes
from czlm.errors import InputError
from czlm.stages.embed.records import State as EmbedState
from czlm.stages.pretrain.records import TOKENIZER_COPY
from czlm.training.records import STATE
from czlm.workflow.inventory import check_whole
from czlm.workflow.manifest import Manifest
from czlm.workflow.wiring import open_run


def export_checkpoint(checkpoint: Path, out: Path) -> Path:
    if not (checkpoint / STATE).is_file():
        raise InputError(f"{checkpoint} is no checkpoint. Name a folder in RUN/pretrain/checkpoints.")
    from czlm.stages.pretrain.export import export

    run = next(
        (folder for folder in checkpoint.resolve().parents if (folder / recipes.STORED).is_file()), None
    )
    if run is None:
        raise InputError(
            f"{checkpoint} lies outside its run folder, which holds the tokenizer. Move it back."
        )
    if checkpoint.resolve().is_relative_to(run / "embed"):
        from czlm.stages.embed import training

        pretrain = open_run(run).folder_of("pretrain")
        start, manifest = pretrain / "model", Manifest.of(pretrain)
        if not manifest or manifest.digest != EmbedState.read(checkpoint / STATE).inputs["pretrain"]:
            raise InputError(
                f"{checkpoint} needs the tokenizer and the modules of the model that it started from, and "
                f"{start} is no longer that model. Build it again with the recipe as it was then."
            )
        training.export(checkpoint, check_whole(start), out)
    else:
        kept = run / "pretrain" / TOKENIZER_COPY  # czlm 0.1 kept none.
        export(checkpoint, kept if kept.is_dir() else open_run(run).folder_of("tokenizer"), out)
    return out / "model"


def model_folder(name: str, scratch: Path) -> str:
    """A stock model folder or Hub name for a run folder, a checkpoint, or either of those two."""
    path = Path(name)
    if (path / STATE).is_file():
        return str(export_checkpoint(path, scratch))
    if (path / recipes.STORED).is_file():
        if not (model := open_run(path).model).is_dir():
            raise InputError(
                f"{path} has not finished training. Wait, or name a folder in {model.parent}/checkpoints."
            )
        return str(check_whole(model))
    check_whole(path)
    return name
