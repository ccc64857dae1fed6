"""What a budget of GPU hours buys, worked out without the GPU. docs/performance.md explains the figures."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel

from czlm.stages.pretrain import cost
from czlm.stages.pretrain.plan import Plan
from czlm.stages.pretrain.settings import GeneratorSettings, suited_to
from czlm.stages.pretrain.speed import TrainingSpeed
from czlm.training.engine.footprint import Footprint
from czlm.training.settings import ModelSettings
from czlm_model.families import Size

UTILISATION = 0.35
"""Of a card's peak, at a width of 768 or more. ELECTRA-base reached it on an H200."""
ENOUGH_TOKENS = {"causal": 20, "mlm": 100, "rtd": 100}
"""For each parameter. With fewer, a smaller model makes better use of the budget."""
MOST_PASSES = 20
"""Further ones over the same text are taken to add nothing."""
FRESH_PASSES = 4
"""Up to these, repeated text is nearly as good as new text (Muennighoff and others, 2023)."""
GPUS_A_NODE = 8
LAUNCH_SECONDS, HOP_SECONDS, NODE_HOP_SECONDS = 20e-6, 1e-6, 5e-6
"""The latency of a collective: to start it, and for each hop of its ring within a node and between nodes."""


class Card(NamedTuple):
    flops: float
    """Dense bf16, by the maker's data sheet."""
    link: float
    """Bytes a second in an all-reduce within a node."""
    network: float = 100e9
    """The same between nodes: four links of 200 Gb/s."""
    kernels: float = 1.0
    """How well its libraries use it, beside NVIDIA's."""
    billed: float = 1.0
    """GPU hours for an hour of one device."""


CARDS = {
    "A100": Card(312e12, 200e9),
    "H100": Card(989e12, 350e9),
    "MI250X": Card(191.5e12, 100e9, kernels=0.7, billed=0.5),  # A card is two devices.
}


class Option(BaseModel):
    """One size of model, trained for the whole budget."""

    size: Size | Literal["recipe"]
    parameters: int
    tokens: int
    passes: float | None
    """Over the corpus, if its size is known."""
    tokens_per_second: float
    efficiency: float
    """The share of a step that is not the exchange of gradients."""
    state_bytes: int
    """On each device, for weights, gradients and the optimizer. Activations take what is left."""


class Advice(BaseModel):
    card: str
    devices: int
    engine: str
    wall_hours: float
    recipe_gpu_hours: float
    """What the recipe's own steps would take."""
    options: list[Option]
    """The recipe's model first."""
    suggested: Option
    """Its tokens stop where further passes over the corpus would add nothing."""
    assumptions: list[str]


@dataclass(frozen=True)
class Allocation:
    gpu_hours: float
    card_name: str
    devices: int
    measured: TrainingSpeed | None = None

    @property
    def card(self) -> Card:
        return CARDS[self.card_name]

    @property
    def seconds(self) -> float:
        return self.gpu_hours * 3600 / self.card.billed / self.devices

    def flops(self, plan: Plan) -> float:
        """That one device computes in a second."""
        if (bench := self.measured) is None:
            return self.card.flops * self.card.kernels * UTILISATION * _filling(plan.model)
        step = bench.batch_tokens / bench.czlm.tokens_per_second
        timed = replace(plan, model=bench.model, vocab_size=bench.vocab_size)
        exchange = self.exchange(_footprint(timed, bench.ranks, zero="DeepSpeed" in bench.engine))
        each = bench.flops_per_token * bench.batch_tokens / max(step - exchange, step / 4) / bench.ranks
        return each * _filling(plan.model) / _filling(bench.model)

    def exchange(self, footprint: Footprint) -> float:
        """Seconds of a step's collectives."""
        nodes = math.ceil(footprint.ranks / GPUS_A_NODE)
        latency = LAUNCH_SECONDS + (footprint.ranks - nodes) * HOP_SECONDS + (nodes - 1) * NODE_HOP_SECONDS
        bandwidth = self.card.link if nodes == 1 else self.card.network
        return footprint.sent_bytes / bandwidth + footprint.collectives * latency

    def assumptions(self) -> list[str]:
        card, bench = self.card, self.measured
        speed = (
            f"the speed measured on {bench.ranks} x {bench.device} at a width of {bench.model.width}"
            if bench
            else f"{UTILISATION * card.kernels:.0%} of {card.flops / 1e12:.0f} TFLOP/s at a width of 768"
        )
        return [
            f"{speed}, and less for narrower models",
            f"{card.link / 1e9:.0f} GB/s within a node of {GPUS_A_NODE} devices, "
            f"and {card.network / 1e9:.0f} GB/s between nodes",
            f"a latency of {LAUNCH_SECONDS * 1e6:.0f} µs for each collective, "
            f"plus {HOP_SECONDS * 1e6:.0f} µs a device and {NODE_HOP_SECONDS * 1e6:.0f} µs a node",
            *[f"a device costs {card.billed:g} GPU hours an hour"] * (card.billed != 1),
            "no time for compiling, checkpoints or the other stages",
        ]


def advise(plan: Plan, allocation: Allocation, corpus_tokens: float | None) -> Advice:
    sizes = () if plan.model.init_from else get_args(Size)
    own = _option(plan, "recipe", allocation, corpus_tokens)
    others = [_option(plan, size, allocation, corpus_tokens) for size in sizes]
    enough = ENOUGH_TOKENS[plan.settings.objective]
    useful = [
        each.model_copy(update={"tokens": round(MOST_PASSES * corpus_tokens), "passes": MOST_PASSES})
        if corpus_tokens and each.tokens > MOST_PASSES * corpus_tokens
        else each
        for each in others or [own]
    ]
    fed = [each for each in useful if each.tokens >= enough * each.parameters]
    recipe_seconds = (plan.tokens_until(plan.steps) - plan.tokens_until(plan.origin)) / own.tokens_per_second
    return Advice(
        card=allocation.card_name,
        devices=allocation.devices,
        engine=_engine(plan, allocation.devices),
        wall_hours=allocation.seconds / 3600,
        recipe_gpu_hours=allocation.gpu_hours * recipe_seconds / allocation.seconds,
        options=[own, *others],
        suggested=fed[-1] if fed else useful[0],
        assumptions=[
            *allocation.assumptions(),
            f"the best size is the largest with {enough} tokens a parameter, in {MOST_PASSES} passes at most",
        ],
    )


def _option(
    plan: Plan, size: Size | Literal["recipe"], allocation: Allocation, corpus_tokens: float | None
) -> Option:
    if size != "recipe":
        model = ModelSettings(architecture=plan.model.architecture, size=size)
        generator = GeneratorSettings(**plan.settings.generator.model_dump() | suited_to(model)["generator"])
        settings = plan.settings.model_copy(update={"generator": generator})
        plan = replace(plan, model=model, settings=settings)
    footprint = _footprint(plan, allocation.devices, zero=plan.settings.uses_zero(allocation.devices))
    computing = plan.flops / allocation.devices / allocation.flops(plan)
    exchanging = plan.steps * allocation.exchange(footprint)
    pace = plan.tokens_until(plan.steps) / (computing + exchanging)
    return Option(
        size=size,
        parameters=plan.parameters(plan.model),
        tokens=round(pace * allocation.seconds),
        passes=pace * allocation.seconds / corpus_tokens if corpus_tokens else None,
        tokens_per_second=pace,
        efficiency=computing / (computing + exchanging),
        state_bytes=round(footprint.peak_bytes),
    )


def _engine(plan: Plan, devices: int) -> str:
    return "DeepSpeed" if plan.settings.uses_zero(devices) else "DDP" if devices > 1 else "one process"


def _footprint(plan: Plan, devices: int, *, zero: bool) -> Footprint:
    settings = plan.settings
    parameters = sum(map(plan.parameters, plan.models))
    if plan.generator and settings.generator.embeddings == "tied":
        parameters -= plan.parameters(plan.generator) - cost.matrices(plan.generator)
    return Footprint(
        zero=zero,
        ranks=devices,
        parameters=parameters,
        matrices=sum(map(cost.matrices, plan.models)) * settings.uses_muon,
        bf16=settings.precision != "fp32",
        bf16_exchange=settings.exchanges_in_bf16(across_nodes=devices > GPUS_A_NODE),
    )


def _filling(model: ModelSettings) -> float:
    """Narrow matrices leave much of a card idle."""
    return float(min(model.width / 768, 1) ** 0.75)
