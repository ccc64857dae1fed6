"""The learning rate of a run that sets none. docs/results.md says how far it is checked."""

from czlm.stages.pretrain.settings import PretrainSettings
from czlm.training.settings import ModelSettings

RATE, WIDTH, BATCH_TOKENS, STEPS = 8e-3, 128, 2048, 300
"""About the best rate for Muon, in a run of that width, batch and length."""
ADAMW = 0.6
"""AdamW's best rate, as a share of Muon's."""
FRAGILE = 0.5
"""For discriminators, and models that normalise after each block. Near their best rate, they collapse."""


def learning_rate(model: ModelSettings, settings: PretrainSettings, batch_tokens: float, steps: int) -> float:
    """A larger batch allows a higher rate only up to a limit, which stability sets and not noise.

    That limit falls slowly with the steps: a long run loses little to a low rate, and all to a collapse.
    """
    shortness = STEPS / steps
    run = min((batch_tokens / BATCH_TOKENS) ** (1 / 3) * shortness ** (1 / 4), shortness ** (1 / 8), 1)
    # Muon's update has equal singular values, so its norm grows with the root of the width.
    width = min(WIDTH / model.width, 1) ** (0.5 if settings.uses_muon else 1)
    depth = 1 if model.family.pre_norm else min(2 / model.layers, 1) ** 0.5
    fragile = settings.objective == "rtd" or not model.family.pre_norm
    method = (1 if settings.uses_muon else ADAMW) * (FRAGILE if fragile else 1)
    rate = RATE * width * run * depth * method
    if model.initialisation == "stock":  # Those weights collapse sooner.
        rate = min(rate, model.family.presets[model.size].learning_rate)
    return float(f"{rate:.2g}")
