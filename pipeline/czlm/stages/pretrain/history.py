"""A checkpoint's record, and whether the steps behind it are those that a plan would have taken."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import field_validator

from czlm.stages.manifest import changes
from czlm.stages.pretrain.plan import Plan, shaping_keys
from czlm.stages.pretrain.records import TrainingRecord
from czlm.stages.tokens.format import SourceSize
from czlm.stages.training_stage import check_fits
from czlm.training.records import CheckpointState
from czlm_core import records

SCHEDULE_KEYS = tuple(
    f"pretrain.{key}"
    for key in (
        "steps", "tokens", "flops", "phases", "schedule", "learning_rate", "warmup_steps", "decay_share",
        "generator.warmup_steps", "generator.temperature",
    )
)  # fmt: skip


class State(TrainingRecord, CheckpointState):
    vocab_size: int
    steps: int
    warmup: int
    peak_rate: float | None = None
    """Unless `pretrain.learning_rate` gives it."""
    causal_steps: int = 0
    mix: dict[str, float]
    """Each source's weight."""
    sizes: dict[str, SourceSize] = {}
    parent: "State | None" = None
    """Of the checkpoint that the run branched from."""

    @field_validator("parent", mode="before")
    @classmethod
    def _migrated(cls, parent: Any) -> Any:
        if isinstance(parent, dict):
            records.migrate(parent, cls.migrations, cls.model_fields["format"].default, "A parent's state")
        return parent

    @property
    def plan(self) -> Plan:
        plan = Plan(
            *(self.seed, self.model, self.pretrain, self.steps, self.warmup, self.vocab_size),
            kept_rate=self.peak_rate,
            causal_steps=self.causal_steps,
            mix=self.mix,
            sizes=self.sizes,
        )
        return self.parent.followed_by(plan) if self.parent else plan

    @property
    def lineage(self) -> object:
        return self.parent.lineage if self.parent else (self.seed, self.model.shape(), self.inputs)

    def followed_by(self, plan: Plan) -> Plan:
        """That plan's later steps, after the steps behind this checkpoint."""
        return replace(plan, parent=replace(self.plan, roll_backs=self.roll_backs), origin=self.step)


def keeping(plan: Plan, state: State) -> Plan:
    """With what the checkpoint's run has settled, wherever the recipe leaves that open."""
    new, old = plan.settings, state.pretrain
    # A longer run must not move a warm-up or causal steps that are over, nor the rate of past steps.
    if new.warmup_steps is None and old.warmup_steps is None:
        plan = replace(plan, warmup=state.warmup)
    if new.causal_share == old.causal_share:
        plan = replace(plan, causal_steps=state.causal_steps)
    if new.learning_rate is None and old.learning_rate is None:
        plan = replace(plan, kept_rate=state.peak_rate)
    # A run goes on with the arithmetic and the weight decay that it began with.
    unset = {"exchange_precision": "auto", "weight_decay": None}
    kept = {key: getattr(old, key) for key in unset if getattr(new, key) == unset[key]}
    return replace(plan, settings=new.model_copy(update=kept))


def continuing(plan: Plan, states: list[State], inputs: dict[str, str | None]) -> Plan:
    """The plan as it continues these checkpoints; an error if it would make their work stale."""
    if not states:
        return plan
    plan = keeping(plan, newest := states[0])
    changed = changes(
        shaping_keys(newest.seed, newest.model, newest.pretrain) | {"weight of": newest.mix},
        shaping_keys(plan.seed, plan.model, plan.settings) | {"weight of": dict(plan.mix)},
    )
    fatal = [text for key, text in changed.items() if not key.startswith(SCHEDULE_KEYS)]
    check_fits("pretrain", newest, fatal, dict.fromkeys(newest.inputs, "") | inputs)
    if not leads_to(plan, newest) and not _extends(plan, states):
        altered = [f"{text}, which alters steps already taken" for text in changed.values()]
        check_fits("pretrain", newest, altered, inputs)
    return plan


def leads_to(plan: Plan, state: State) -> bool:
    """Whether the plan's first `state.step` steps are the ones that were taken."""
    taken, steps = state.plan, np.arange(1, state.step + 1)
    if state.step > plan.steps or (plan.positions != taken.positions and not plan.model.family.rotary):
        return False
    edges = {1} | {phase.start + 1 for phase in plan.phases + taken.phases}
    return (
        all(_shape(plan, step) == _shape(taken, step) for step in edges if step <= state.step)
        and np.array_equal(plan.learning_rate(steps), taken.learning_rate(steps))
        and np.array_equal(plan.adversarial(steps), taken.adversarial(steps))
        # A new budget moves the temperatures of past steps too, which is no reason to discard them.
        and (
            plan.settings.generator.training != "gumbel"
            or not taken.adversarial(state.step)
            or plan.settings.generator.temperature == taken.settings.generator.temperature
        )
    )


def _extends(plan: Plan, states: list[State]) -> bool:
    """A longer wsd run goes on from where the shorter one began to decay."""
    taken = states[0].plan
    branch = next((state for state in states if state.step == taken.decay_start), None)
    longer = taken.settings.schedule == "wsd" and plan.steps > taken.steps
    return longer and (leads_to(plan, branch) if branch else taken.decay_start == taken.origin > 0)


def _shape(plan: Plan, step: int) -> tuple[object, ...]:
    phase = plan.phase_at(step)
    return phase.batch_tokens, *phase.problem
