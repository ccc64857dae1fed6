"""The stretches of steps in which a run's batches are all made in one way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from czlm.stages.pretrain.settings import PretrainSettings
from czlm.stages.tokens.format import SourceSize


@dataclass(frozen=True)
class Phase:
    """The steps after step `start`, up to and including step `end`."""

    start: int
    end: int
    seq_len: int
    batch_tokens: int
    mask_rate: float
    causal: bool
    weights: Mapping[str, float]
    """A source that is not named has the weight 1."""
    sizes: Mapping[str, SourceSize]
    """Of the sources as they were in these steps. Empty if they are not known yet."""
    prefer_long: int = 1
    rotary_base: float | None = None
    """None leaves the model's as it is."""

    @property
    def rows(self) -> int:
        return self.batch_tokens // self.seq_len

    @property
    def problem(self) -> tuple[object, ...]:
        """What it sets the model, apart from the size of a batch. Losses compare where this is equal."""
        return self.seq_len, self.mask_rate, self.causal, self.weights, self.prefer_long, self.rotary_base

    @property
    def shares(self) -> dict[str, float]:
        """Of its tokens, by source."""
        weighted = {name: size.tokens * self.weights.get(name, 1) for name, size in self.sizes.items()}
        return {name: tokens / (sum(weighted.values()) or 1) for name, tokens in weighted.items()}

    def steps_until(self, step: int) -> int:
        return max(min(step, self.end) - self.start, 0)


def as_written(
    settings: PretrainSettings, steps: int, weights: Mapping[str, float], sizes: Mapping[str, SourceSize]
) -> list[Phase]:
    """One for the opening settings and one for each of `phases`, empty where the run never reaches it."""
    shape = settings.seq_len, settings.batch_tokens, settings.mask_rate
    phases = [Phase(0, steps, *shape, settings.objective == "causal", weights, sizes)]
    for change in settings.phases:
        start = min(round(change.start * steps if change.start < 1 else change.start), steps)
        last = phases.pop()
        changes = change.model_dump(exclude={"start"}, exclude_none=True)
        changes["weights"] = {**last.weights, **change.weights}
        phases += [replace(last, end=start), replace(last, start=start, **changes)]
    return phases


def spliced(before: list[Phase], step: int, after: list[Phase]) -> list[Phase]:
    """Those of `before` up to and including that step, then those of `after`. None is empty."""
    phases = [replace(phase, end=min(phase.end, step)) for phase in before]
    phases += [replace(phase, start=max(phase.start, step)) for phase in after]
    return [phase for phase in phases if phase.start < phase.end]
