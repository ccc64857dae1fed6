"""The records that only the embed stage writes."""

from pathlib import Path

from czlm.stages.embed.settings import EmbedSettings
from czlm.training.records import CheckpointState, Metrics
from czlm_core.records import Record

EXAMPLES = "examples"


class Examples(Record):
    """What was read from one source. The texts lie beside it, in an Arrow file."""

    name: str
    count: int
    single: bool
    """Each example is one text, not a pair."""
    left_out: dict[str, int]
    """By reason."""
    decontaminated: list[str]
    """The tasks whose held-out texts were looked for."""

    @staticmethod
    def path(folder: Path, name: str, suffix: str = "json") -> Path:
        return folder / EXAMPLES / f"{name}.{suffix}"


class State(CheckpointState):
    format: int = 2
    seed: int
    embed: EmbedSettings


class Summary(Record):
    """Written when training starts, and again, with `final`, when it ends."""

    format: int = 2
    seed: int
    embed: EmbedSettings
    parameters: int
    """Of the released model."""
    width: int
    """Of its vectors."""
    sources: list[Examples]
    passes: dict[str, float]
    """Over each source's examples."""
    device: str
    """This and the four fields after it describe the latest start."""
    ranks: int
    engine: str
    precision: str
    fast_paths: list[str]
    warnings: list[str] = []
    final: Metrics | None = None
