"""Signs, in the metrics on held-out text, that a run is spending its allocation on nothing."""

from czlm.stages.pretrain.plan import FIRST_CHECK_STEPS, Plan
from czlm.training.records import Metrics
from czlm.training.schedule import FAR_OFF

LEAST_GAIN = 0.4
"""Below the unigram loss. At its first check, a healthy run is about 1 below."""
LEAST_AUC = 0.6
"""A discriminator that learns nothing of use still wanders up to here, and fine-tunes badly."""
LARGE_LOGIT = 100
"""Attention is then one-hot, and bf16 rounds such a logit by a quarter."""


def doubtful_rate(plan: Plan) -> str | None:
    """What can be said before a run starts."""
    if plan.model.init_from or plan.model.initialisation == "stock":
        return None
    if not plan.settings.learning_rate or 1 / FAR_OFF < plan.peak_rate / plan.suited_rate < FAR_OFF:
        return None
    return (
        f"pretrain.learning_rate is {plan.peak_rate:.2g}, but about {plan.suited_rate:.2g} suits this model, "
        "batch and length. Unless you have measured otherwise, leave it unset."
    )


def warnings(line: Metrics, loss: float, plan: Plan) -> dict[str, str]:
    """By kind. `loss` is that of the predicted tokens."""
    step, unigram, found = int(line["step"]), line["heldout_unigram_loss"], {}
    if (logit := line.get("attention_logit", 0)) > LARGE_LOGIT and not plan.model.init_from:
        found["attention"] = (
            f"At step {step} the largest attention logit is {logit:.0f}, and growing logits often end in "
            "a divergence. czlm rolls back if one comes. A lower pretrain.learning_rate or a higher "
            "pretrain.weight_decay keeps them smaller."
        )
    relearning = plan.causal_steps and 0 < step - plan.causal_steps < FIRST_CHECK_STEPS
    due = step >= plan.first_check and not relearning
    if not due and step < plan.steps:
        return found
    remedy = (
        _remedy(plan) if due else f"{plan.tokens_until(step):,} tokens are too few: raise pretrain.steps."
    )
    if loss > unigram - (LEAST_GAIN if due else 0.1):
        found["unigram"] = (
            f"At step {step} the held-out loss, {loss:.2f}, is close to the unigram entropy, "
            f"{unigram:.2f}, or above it: the model makes little use of context. {remedy}"
        )
    if plan.generator and (auc := line["heldout_rtd_auc"]) < LEAST_AUC:
        found["chance"] = (
            f"At step {step} the discriminator is close to chance: AUC {auc:.2f}, "
            f"recall {line['heldout_rtd_recall']:.2f}. {remedy}"
        )
    # A calibrated generator's entropy is close to its loss.
    if plan.adversarial(step) and (entropy := line["heldout_sample_entropy"]) < loss / 4:
        bonus = " or entropy_bonus" if plan.settings.generator.training == "reinforce" else ""
        found["mode collapse"] = (
            f"At step {step} the generator shows mode collapse: its samples have an entropy of "
            f"{entropy:.2f} against a loss of {loss:.2f}. Raise pretrain.generator.mle_weight{bonus}."
        )
    return found


def _remedy(plan: Plan) -> str:
    """The likeliest cause first."""
    new, off = not plan.model.init_from, plan.peak_rate / plan.suited_rate
    if new and plan.model.initialisation == "stock":
        change = "Set model.initialisation=neighbours"
    elif new and not 1 / 2 < off < 2:
        change = f"{'Lower' if off > 1 else 'Raise'} pretrain.learning_rate to about {plan.suited_rate:.1e}"
    else:
        change = f"Lower pretrain.learning_rate to about {plan.peak_rate / 3:.1e}"
    return f"{change}, and add --restart pretrain."
