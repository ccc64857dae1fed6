"""Modules that turn a batch into named loss sums."""

from collections.abc import Callable

from czlm.stages.pretrain.objectives.base import Pretraining
from czlm.stages.pretrain.objectives.language import LanguageModel
from czlm.stages.pretrain.objectives.replaced import ReplacedTokenDetection
from czlm.stages.pretrain.plan import Plan
from czlm.training.model.stock import Head
from czlm.training.settings import ModelSettings
from czlm_model.loading import Model


def build(plan: Plan, make: Callable[[str, ModelSettings, Head], Model]) -> Pretraining:
    """The plan's objective, around the models that `make(part's name, shape, head)` gives."""
    if plan.generator is None:
        head: Head = "lm" if plan.settings.pair_task == "none" else "lm and pairs"
        return LanguageModel(plan, make("model", plan.model, head))
    discriminator = make("model", plan.model, "detection")
    return ReplacedTokenDetection(plan, discriminator, make("generator", plan.generator, "lm"))
