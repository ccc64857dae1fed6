"""What a stage is: a function from settings and input folders to an output folder."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import Field, JsonValue

from czlm_core.files import folder_digest
from czlm_core.settings import Incidental, Settings
from czlm_model import hub

TRAIN = "train"
"""The name of a pass that all ranks of a job do together."""
STEP_FLOPS = 1e11
"""What a GPU could compute in the time that even the smallest training step takes."""


class Reusable(Settings):
    """Settings of a stage whose result can be taken from another run."""

    from_run: Incidental[Path | None] = Field(default=None, alias="from")
    """Another run folder, whose result is used in place of building one."""


@dataclass(frozen=True)
class Workspace:
    """Where a stage's units write. Both folders outlive a kill and are shared between nodes."""

    out: Path
    """Becomes the stage's folder in the run when the last pass ends."""
    scratch: Path
    """For what one pass hands to the next; deleted when the stage is finished."""


@dataclass(frozen=True)
class Pass:
    """Independent units of work, which run in any order, in any process, after the pass before."""

    name: str
    run: Callable[[Workspace, int], None]
    """Does one unit. It must pickle. After a kill it is called again, and overwrites what it left."""
    units: int = 1
    workers: int = 1
    """How many units a local run does at once."""
    gpu: bool = False
    only: Callable[[int], Callable[[Workspace, int], None]] | None = None
    """Gives a `run` for one unit alone, which a worker is sent where the whole one would be large."""


@dataclass(frozen=True)
class Cost:
    """What a stage's training takes, as known before it starts."""

    parameters: int
    steps: int
    tokens: int
    flops: float
    generator_parameters: int | None = None


@dataclass(frozen=True)
class Sizes:
    """What the stages' use of the disk follows from."""

    text_bytes: int
    model_bytes: int
    models: int
    """How many fine-tuned models are kept."""


@dataclass(frozen=True)
class Effort:
    """A stage's work, overestimated a few times. What cannot be told beforehand is infinite."""

    cpu_seconds: float = math.inf
    """Of the passes that need no GPU, on one core."""
    flops: float = math.inf
    """Of the other passes."""


class Stage(ABC):
    """One step of the pipeline. Only a pass's `run` may import torch or read upstream folders."""

    in_place: ClassVar[bool] = False
    """The stage writes straight to its folder and itself decides which earlier work still counts."""
    uses_gpu: ClassVar[bool] = False
    files: ClassVar[tuple[str, ...]] = ()
    """Globs of all that it writes. Until a manifest lists its files, these tell them from the user's."""

    @classmethod
    def files_in(cls, folder: Path) -> tuple[str, ...]:
        return cls.files

    @abstractmethod
    def shape(self) -> dict[str, JsonValue]:
        """The settings that shape the result, nested as in the recipe. No paths, no worker counts."""

    @abstractmethod
    def passes(self) -> list[Pass]:
        """The work, counted before any upstream stage has run."""

    def inputs(self) -> dict[str, str | None]:
        """A cheap digest of each of the user's inputs, by name; None for one that is not on disk."""
        return {}

    def input_files(self) -> dict[str, dict[str, Path]]:
        """Of the inputs that may be many or large files, each file by its name within the input."""
        return {}

    def damage(self, place: Path) -> str | None:
        """What shows that a folder of the result has lost files, where the manifest lists none."""
        return None

    def input_bytes(self) -> int | None:
        """Roughly how much text the stage brings into the run, if that is known."""
        return None

    def cost(self) -> Cost | None:
        """Of a stage that makes a model. It is asked before any download, and may raise an input error."""
        return None

    def disk_bytes(self, sizes: Sizes) -> float:
        """Roughly how large the result is; 0 if it is small."""
        return 0

    def effort(self, text_bytes: float, parameters: int) -> Effort:
        """For a run with this much text and this large a model."""
        return Effort()

    def models(self) -> dict[str, str]:
        """The folders or Hub names of the models that it reads whole, by the keys that name them."""
        return {}

    def needs_fetch(self) -> bool:
        """Whether something that the settings name is still to be downloaded."""
        return not all(hub.is_path(name) or hub.on_disk(name) for name in self.models().values())

    def download_sizes(self) -> dict[str, int | None]:
        """Bytes of each large thing that `fetch` would take from the Hub; None where it does not say."""
        return hub.download_sizes(self.models().values())

    def fetch(self) -> None:
        """Download what the settings name, unless it is already cached."""
        for key, name in self.models().items():
            hub.locate(name, key=key)

    def check(self) -> None:  # noqa: B027
        """Raise an input error for anything wrong that shows before the work starts. No network."""

    def reserve(self) -> None:  # noqa: B027
        """Secure an input that may be gone by the time the stage starts. The run's folder exists by now."""

    def digest(self, folder: Path) -> str:
        """Identify the finished result. Later stages are stale when this changes."""
        return folder_digest(folder)


def within(folders: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for folder in folders for name in names)


def call(function: str, *arguments: object) -> None:
    """Run `module:function` of a stage's package. A pass built on it imports nothing until it runs."""
    pkgutil.resolve_name(f"czlm.stages.{function}")(*arguments)
