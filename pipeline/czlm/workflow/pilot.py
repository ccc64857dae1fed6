"""What a study that sweeps `pretrain.rate_factor` says of the value to use."""

import math
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from czlm.stages.pretrain.records import Summary
from czlm.training.records import SUMMARY, Health
from czlm.workflow.study import Study

KEY = "pretrain.rate_factor"
CLOSE = 0.003
"""Relative to the best loss. Of two rates as good as that, the lower is the safer in a longer run."""


def verdict(folder: Path) -> str | None:
    """None for any other study, and until every run has ended or diverged."""
    study, losses = Study.of(folder), defaultdict[float, list[float]](list)
    for name in study.current if study else ():
        assert study
        if set(study.runs[name]) - {"seed"} != {KEY} or (loss := _loss(folder / name / "pretrain")) is None:
            return None
        losses[float(study.runs[name][KEY])].append(loss)
    if len(losses) < 2:
        return None
    means = {factor: fmean(losses[factor]) for factor in sorted(losses)}
    if (least := min(means.values())) == math.inf:
        return f"Every run diverged. Add values below {min(means):g} to sweep.{KEY}, and run the study again."
    best = next(factor for factor, loss in means.items() if loss <= least * (1 + CLOSE))
    listed = (
        f"{factor:g}: {f'{loss:.3f}' if loss < math.inf else 'diverged'}" for factor, loss in means.items()
    )
    side = {min(means): "lower", max(means): "higher"}.get(best)
    doubt = f" A {side} value may be better still: add one to sweep.{KEY} first." if side else ""
    return f"Held-out loss by rate_factor: {', '.join(listed)}. Use {KEY}={best:g}.{doubt}"


def _loss(pretrain: Path) -> float | None:
    """A rate that diverged in a pilot will not do for a longer run, however well it recovered."""
    if Health.of(pretrain).roll_backs:
        return math.inf
    if not (pretrain / SUMMARY).is_file() or not (final := Summary.read(pretrain / SUMMARY).final):
        return None
    # A better generator raises the detection loss, so a discriminator's rate is judged by its generator.
    return final.get("heldout_mlm_loss", final.get("heldout_causal_loss"))
