"""A run that goes on from another run's checkpoint: what it takes over, and what it may change."""

import math
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from czlm.errors import InputError
from czlm.stages.manifest import changes
from czlm.stages.pretrain.history import State, keeping
from czlm.stages.pretrain.plan import Plan, shaping_keys
from czlm.stages.pretrain.records import Branching
from czlm.training.records import STATE
from czlm_core.files import atomic, link_or_copy

KEY = "pretrain.branch_from"
COPIED_FROM = "copied_from"
FIXED_KEYS = (
    "model.",
    *(f"pretrain.{key}" for key in ("objective", "optimizer", "pair_task", "two_segments")),
    *(f"pretrain.generator.{key}" for key in ("width_ratio", "layers", "embeddings", "training")),
)
"""The weights, the optimizer's state or the place in the data would not fit another value."""


@dataclass(frozen=True)
class Parent:
    """The checkpoint that a recipe names, which its run may delete or write anew, and the branch's copy.

    The copy is an input, so `--restart` leaves it.
    """

    named: Path
    copy: Path

    def state(self) -> State | None:
        for folder in (self.copy,) if self._is_kept() else (self.named, self.copy):
            if (folder / STATE).is_file():
                return State.read(folder / STATE)
        return None

    def keep(self) -> None:
        """By hard links where they work."""
        if self._is_kept() or not (self.named / STATE).is_file():
            return
        with atomic(self.copy) as draft:
            draft.mkdir()
            for name in STATE, *State.read(self.named / STATE).files:
                with suppress(FileNotFoundError):  # Training reports it as damage.
                    link_or_copy(self.named / name, draft / name)
            (draft / COPIED_FROM).write_bytes(bytes(self.named))

    def _is_kept(self) -> bool:
        note = self.copy / COPIED_FROM
        return (self.copy / STATE).is_file() and note.is_file() and note.read_bytes() == bytes(self.named)


def branched(plan: Plan, parent: State, tokenizer: str | None) -> Plan:
    """The plan's steps after the parent's. `tokenizer` is the digest of the branch's, once that is built."""
    for key, change in _changes(parent.plan, plan).items():
        if key.startswith(FIXED_KEYS):
            raise InputError(
                f"{KEY}: a branch keeps its parent's model and objective, but {change}. "
                "Give the parent's recipe.yaml as the recipe, and override only what should differ."
            )
    if tokenizer not in (None, parent.inputs["the tokenizer"]):
        raise InputError(f"{KEY}: the parent has another tokenizer. Set tokenizer.from to the parent's run.")
    plan = _within_budget(parent.followed_by(replace(keeping(plan, parent), kept_rate=_rate(plan, parent))))
    if plan.steps <= parent.step:
        raise InputError(
            f"{KEY}: the parent has taken {parent.step:,} steps, and this recipe ends after {plan.steps:,}. "
            "A branch's budget includes those steps, so raise it."
        )
    if parent.causal_steps < parent.step < plan.causal_steps:
        raise InputError(
            f"{KEY}: the parent has begun its masked steps, and this recipe would go back to causal steps. "
            f"Set pretrain.causal_share={parent.pretrain.causal_share:g}."
        )
    if not plan.model.family.rotary and plan.longest_row(plan.steps) > (table := _table(parent)):
        raise InputError(f"pretrain.seq_len: the parent's model has only {table} positions. Lower it.")
    return plan


def history_of(plan: Plan) -> list[Branching]:
    """Oldest first."""
    if plan.parent is None:
        return []
    differences = list(_changes(plan.parent, plan).values())
    own = Branching(step=plan.origin, changes=differences, roll_backs=plan.parent.roll_backs)
    return [*history_of(plan.parent), own]


def _within_budget(plan: Plan) -> Plan:
    """The parent's steps cost what they did, whatever this recipe would have made of them."""
    assert plan.parent
    parent, settings = plan.parent, plan.settings
    if not (budget := settings.tokens or settings.flops):
        return plan

    def spent(plan: Plan) -> float:
        return plan.tokens_until(plan.steps) if settings.tokens else plan.flops

    same_budget = (settings.tokens, settings.flops) == (parent.settings.tokens, parent.settings.flops)
    if same_budget and math.isclose(spent(as_long := replace(plan, steps=parent.steps)), spent(parent)):
        return as_long
    later = range(plan.origin + 1, 10**12)
    steps = plan.origin + bisect_right(later, budget, key=lambda steps: spent(replace(plan, steps=steps)))
    return replace(plan, steps=steps)


def _changes(parent: Plan, branch: Plan) -> dict[str, str]:
    old, new = (
        shaping_keys(plan.seed, plan.model, plan.settings) | {"weights": dict(plan.mix)}
        for plan in (parent, branch)
    )
    return changes(old, new)


def _table(state: State) -> int:
    return _table(state.parent) if state.parent else state.plan.positions


def _rate(plan: Plan, parent: State) -> float:
    """A rate that a roll-back has lowered stays so, unless the recipe asks for another."""
    new, old = plan.settings, parent.pretrain
    if (new.learning_rate, new.rate_factor) == (old.learning_rate, old.rate_factor):
        return parent.roll_backs[-1].peak_rate if parent.roll_backs else parent.plan.peak_rate
    return new.learning_rate or parent.plan.peak_rate * new.rate_factor / old.rate_factor
