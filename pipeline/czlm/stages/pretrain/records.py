"""The records that only pretraining writes."""

from pydantic import BaseModel

from czlm import migrate
from czlm.stages.pretrain.settings import PretrainSettings
from czlm.training.records import RollBack, TrainingSummary
from czlm.training.settings import ModelSettings
from czlm_core.records import Record

PROBES = "probes.json"
TOKENIZER_COPY = "tokenizer"
"""The tokenizer that the checkpoints belong to, since the run that built it may build another."""


class SourceShare(BaseModel):
    name: str
    tokens: int
    """In the source's training split."""
    weight: float
    share: float
    """Of the tokens that training sees."""
    epochs: float
    """Over the whole schedule."""


class Branching(BaseModel):
    step: int
    """The last that the earlier run took."""
    changes: list[str]
    """How the settings after it differ."""
    roll_backs: tuple[RollBack, ...]
    """The earlier run's."""


class TrainingRecord(Record):
    """A record that holds the settings of a training."""

    migrations = migrate.SETTINGS

    format: int = 5
    seed: int
    model: ModelSettings
    pretrain: PretrainSettings


class Summary(TrainingRecord, TrainingSummary):
    steps: int
    tokens: int
    """Over the whole schedule, as is `flops`."""
    flops: float
    generator_parameters: int | None
    generator_width: int | None
    max_length: int
    unigram_entropy: float
    sources: list[SourceShare]
    branchings: list[Branching] = []
    """Oldest first. The other figures include those runs' steps."""


class Probe(BaseModel):
    text: str
    pair: str | None
    ids: list[int]
    """From the tokenizer with `truncation=True`."""
    outputs: dict[str, list[float]]
    """By folder name: for each token, component 0 of the first output of that folder's stock class."""


class Probes(Record):
    """What the packed training path computes in fp32, for the release gate to compare with."""

    probes: list[Probe]
