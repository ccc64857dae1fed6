"""A checkpoint's contents, which are the same for every engine and number of ranks.

model.safetensors       fp32 weights, as `model.NAME` and `generator.NAME` with stock names; a shared one once
optimizer.safetensors   Adam's moments, as `exp_avg.model.NAME`, `exp_avg_sq.model.NAME` and so on;
                        a matrix under Muon has only the first
PART.config.json        the transformers config of `model`, and of `generator`
state.json              the step, the settings and the other files' digests
"""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from safetensors.torch import load_file, save_file
from torch import Tensor

from czlm.errors import InputError
from czlm.training.engine.base import Engine
from czlm.training.engine.optimizer import MOMENTS
from czlm.training.objective import Objective
from czlm.training.records import STATE, CheckpointState
from czlm_core.files import atomic, file_digest

WEIGHTS = "model.safetensors"
OPTIMIZER = "optimizer.safetensors"

State = TypeVar("State", bound=CheckpointState)


def take(state: CheckpointState, engine: Engine) -> Callable[[Path], None]:
    """Copy it to the leader's host, so that training can go on while the result writes it. All ranks ask."""
    configs = {part: model.config.to_json_string() for part, model in engine.module.objective.parts().items()}
    weights = engine.gather(engine.optimizer.weights)
    moments = {
        f"{moment}.{name}": value
        for moment in MOMENTS
        for name, value in engine.gather(engine.optimizer.moments(moment)).items()
    }

    def write(folder: Path) -> None:
        with atomic(folder) as draft:
            draft.mkdir()
            save_file(weights, draft / WEIGHTS)
            save_file(moments, draft / OPTIMIZER)
            for part, config in configs.items():
                (draft / f"{part}.config.json").write_text(config, encoding="utf-8")
            files = {path.name: file_digest(path) for path in sorted(draft.iterdir())}
            state.model_copy(update={"files": files}).write(draft / STATE)

    return write


def damage(folder: Path, kind: type[CheckpointState], *, skip: tuple[str, ...] = ()) -> str | None:
    """What is wrong with a checkpoint, if anything."""
    try:
        files = kind.read(folder / STATE).files
    except (InputError, FileNotFoundError):
        return f"{STATE} cannot be read"
    for name, digest in files.items():
        if name not in skip and not ((folder / name).is_file() and file_digest(folder / name) == digest):
            return f"{name} is not what was written"
    return None


def state_for_export(folder: Path, kind: type[State]) -> State:
    if found := damage(folder, kind, skip=(OPTIMIZER,)):
        raise InputError(f"{folder} is damaged: {found}. Choose another checkpoint.")
    return kind.read(folder / STATE)


def average(folders: Sequence[Path], like: Path, out: Path, kind: type[CheckpointState]) -> None:
    """Write a checkpoint with the mean of their weights and the rest of `like`, but no optimizer."""
    state, total = state_for_export(like, kind), dict[str, Tensor]()
    configs = {name: digest for name, digest in state.files.items() if name not in (WEIGHTS, OPTIMIZER)}
    for folder in folders:
        other = state_for_export(folder, kind)
        if other.lineage != state.lineage or not configs.items() <= other.files.items():
            raise InputError(
                f"{folder} and {like} are not the same model, so their mean would be noise. "
                "Name checkpoints of one run or of its branches, with one rotary base."
            )
        for name, weight in load_file(folder / WEIGHTS).items():
            total[name] = total.get(name, 0) + weight / len(folders)
    out.mkdir(parents=True)
    save_file(total, out / WEIGHTS)
    for name in configs:
        shutil.copyfile(like / name, out / name)
    state.model_copy(update={"files": configs}).write(out / STATE)


def load_weights(folder: Path, objective: Objective) -> None:
    weights = load_file(folder / WEIGHTS)
    for name, parameter in objective.trained().items():
        parameter.data.copy_(weights[name])


def load_moments(folder: Path, engine: Engine, step: int) -> None:
    saved = load_file(folder / OPTIMIZER)
    engine.optimizer.set_step(step)
    for moment in MOMENTS:
        own = {key.partition(".")[2]: value for key, value in saved.items() if key.startswith(f"{moment}.")}
        engine.load(engine.optimizer.moments(moment), engine.module.join(own))
