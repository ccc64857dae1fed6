"""The `pretrain` section of a recipe."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from czlm.stages.stage import Reusable
from czlm.training.settings import FolderOrName, Length, ModelSettings, TrainingSettings
from czlm_core.settings import Incidental, Settings

MaskRate = Annotated[float, Field(gt=0, lt=1)]


class GeneratorSettings(Settings):
    width_ratio: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The generator's width as a share of the discriminator's. Follows `model`."""
    layers: PositiveInt = 12
    """The generator's depth. Follows `model`."""
    embeddings: Literal["tied", "separate", "disentangled"] = "tied"
    """How embeddings are shared; `disentangled` keeps the detection loss out of the generator's."""
    init_from: Incidental[FolderOrName] = None
    """An MLM model to continue the generator from, beside `model.init_from`."""
    training: Literal["mle", "reinforce", "gumbel"] = "mle"
    """Maximum likelihood alone, or also against the discriminator."""
    warmup_steps: NonNegativeInt = 0
    """Steps of maximum likelihood alone before `reinforce` or `gumbel` starts."""
    mle_weight: NonNegativeFloat = 1.0
    """Weight of the MLM loss once `reinforce` or `gumbel` has started."""
    adversarial_weight: PositiveFloat = 1.0
    """Weight of the `reinforce` or `gumbel` loss."""
    entropy_bonus: NonNegativeFloat = 0.01
    """Reward for each nat of the generator's entropy under `reinforce`."""
    temperature: tuple[PositiveFloat, PositiveFloat] = (1.0, 0.3)
    """The `gumbel` temperature at the first and the last step."""


class PhaseSettings(Settings):
    start: PositiveFloat
    """The phase begins after this many steps or, if below 1, after this share of all steps."""
    seq_len: Length | None = None
    """Tokens in a packed sequence from here on."""
    batch_tokens: PositiveInt | None = None
    """Tokens in a step from here on."""
    mask_rate: MaskRate | None = None
    """Share of tokens masked from here on."""
    weights: dict[str, NonNegativeFloat] = {}
    """New weights of sources from here on, by name. The others keep theirs."""
    prefer_long: Annotated[int, Field(ge=1, le=64)] | None = None
    """From here on, each sequence is the one with the longest document of this many candidates."""
    rotary_base: Annotated[float, Field(gt=1)] | None = None
    """The base of the rotary positions from here on, in the layers that see the whole sequence."""


class PretrainSettings(TrainingSettings, Reusable):
    objective: Literal["mlm", "rtd", "causal"] = "rtd"
    """Masked or causal language modelling, or replaced-token detection. Follows `model.architecture`."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """`muon` takes the weight matrices, and leaves the rest to AdamW. With `model.init_from`: `adamw`."""
    rate_factor: PositiveFloat = 1.0
    """Times the default learning rate. The study `pilot` finds the value for a large run."""
    causal_share: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    """With `mlm`, the model predicts the next token for this first share of the budget. Follows `model`."""
    pair_task: Literal["none", "nsp", "sop"] = "none"
    """Also predict the next sentence, or the sentence order (BERT and ALBERT)."""
    two_segments: Annotated[float, Field(ge=0, le=1)] = 0.9
    """Share of documents that are split in two by a `[SEP]`."""
    masking: Literal["word", "span", "token"] = "word"
    """Mask whole words, spans of up to three words, or single tokens."""
    mask_rate: MaskRate = 0.15
    """Share of tokens masked. Follows `model`."""
    steps: NonNegativeInt = 100_000
    """Optimizer steps. With 0 the model of `model.init_from` goes on as it is."""
    tokens: PositiveFloat | None = None
    """A budget in tokens, which replaces `steps`."""
    flops: PositiveFloat | None = None
    """A budget in floating-point operations, which replaces `steps`."""
    seq_len: Length = 128
    """Tokens in a packed sequence."""
    batch_tokens: PositiveInt = 32_768
    """Tokens in an optimizer step over all ranks; a multiple of `seq_len`."""
    phases: tuple[PhaseSettings, ...] = ()
    """Later changes of the length, the batch, the mask rate or the mix of sources."""
    branch_from: Incidental[Path | None] = None
    """Another run's checkpoint to go on from, with its optimizer and its place in the data."""
    watch: Incidental[tuple[str, ...]] = ()
    """Names of `eval.tasks` to score on checkpoints while training goes on."""
    watch_every: Incidental[PositiveInt | None] = None
    """Steps between those scores. Unset: as many checkpoints as cost under 3% of the training."""
    detection_weight: PositiveFloat = 50.0
    """Weight of the discriminator's loss."""
    label_smoothing: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    """One-sided: the discriminator's target for an original token is this, not 0."""
    generator: GeneratorSettings = GeneratorSettings()
    """The generator of `rtd`."""
    heldout_tokens: Incidental[PositiveInt] = 262_144
    """Most tokens in one measurement on held-out text."""

    @property
    def uses_muon(self) -> bool:
        return self.optimizer == "muon"

    @property
    def has_steps(self) -> bool:
        return bool(self.steps or self.tokens or self.flops)


def continued_rate(model: ModelSettings) -> float:
    """The learning rate for a model that is already trained."""
    return min(model.family.presets[model.size].learning_rate, 1e-4)


def suited_to(model: ModelSettings, objective: str | None = None) -> dict[str, Any]:
    """The defaults of `pretrain` that follow from the model, and from the objective if one is set."""
    family = model.family
    preset = family.presets[model.size]
    narrow = {"width_ratio": {"tiny": 0.5, "base": 1 / 3}.get(model.size, 0.25), "layers": model.layers}
    shallow = {"width_ratio": 1.0, "layers": max(model.layers // 3, 1)}
    # Muon does not suit weights that AdamW has trained, as those of most published models are.
    continued = {"optimizer": "adamw", "learning_rate": continued_rate(model)}
    # RoBERTa joins pairs in another way, and so may a family that has no record.
    one_segment = family.causal or family.positions_after_padding or not family.packed
    return {
        "objective": family.objective,
        **(continued if model.init_from else {}),
        **({"two_segments": 0} if one_segment else {}),
        "causal_share": 0.0 if model.init_from or objective == "rtd" else family.causal_share,
        "mask_rate": preset.mask_rate,
        "betas": list(family.betas),
        "generator": shallow if family.detection_head and not family.narrow_generator else narrow,
    }
