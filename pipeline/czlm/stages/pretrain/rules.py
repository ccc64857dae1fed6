"""Combinations of settings that cannot be trained."""

from collections.abc import Iterator

from czlm.errors import InputError
from czlm.stages.pretrain.plan import Plan
from czlm.training import origin
from czlm_model.families import positions_of, those_with


def check(plan: Plan) -> None:
    for problems in _objective(plan), _generator(plan), _schedule(plan), _phases(plan), _origin(plan):
        for problem in problems:
            raise InputError(problem)


def _objective(plan: Plan) -> Iterator[str]:
    settings, architecture = plan.settings, plan.model.architecture
    if (settings.objective == "causal") != plan.model.family.causal:
        yield (
            f"pretrain.objective: {architecture} cannot be trained with {settings.objective}. Leave the "
            f"objective unset. Only {those_with('causal')} can be causal, and nothing else."
        )
    if settings.objective == "causal" and settings.two_segments:
        yield "pretrain.two_segments: a causal model reads [SEP] as the end of a text. Set it to 0."
    if settings.objective == "causal" and settings.masking != "word":
        yield "pretrain.masking has no effect on a causal model, which predicts every token. Remove it."
    if settings.objective == "rtd" and not plan.model.family.detection_head:
        yield (
            f"pretrain.objective: {architecture} has no detection head for rtd. "
            f"Set model.architecture to {those_with('detection_head')}, or pretrain.objective to mlm."
        )
    if settings.pair_task != "none" and not plan.model.family.pair_head:
        others = those_with("pair_head")
        yield f"pretrain.pair_task: {architecture} has no head for pairs. Use {others}, or set none."
    if settings.pair_task != "none" and not settings.two_segments:
        yield "pretrain.pair_task needs documents of two segments. Raise pretrain.two_segments above 0."
    if settings.causal_share and (settings.objective, settings.pair_task) != ("mlm", "none"):
        yield "pretrain.causal_share needs the objective mlm, and no pair_task. Set it to 0."
    if settings.causal_share and not plan.model.family.packed:
        yield f"pretrain.causal_share: czlm cannot make the attention of {architecture} causal. Set it to 0."
    if settings.objective != "rtd":
        for key, used in (
            ("generator.training", settings.generator.training != "mle"),
            ("generator.embeddings", settings.generator.embeddings != "tied"),
            ("generator.init_from", settings.generator.init_from),
            ("label_smoothing", settings.label_smoothing),
        ):
            if used:
                yield f"pretrain.{key} has no effect without a generator. Remove it, or train with rtd."


def _generator(plan: Plan) -> Iterator[str]:
    settings, shape = plan.settings.generator, plan.generator
    if shape is None:
        return
    if shape.embedding_width != plan.model.embedding_width and settings.embeddings != "separate":
        yield (
            f"pretrain.generator.width_ratio: a narrower {shape.family.title} cannot share embeddings. "
            "Leave it at 1 and lower pretrain.generator.layers, "
            "or set pretrain.generator.embeddings=separate."
        )
    if shape.family.rotary and shape.width // shape.heads % 2:
        yield f"pretrain.generator.width_ratio gives the odd width {shape.width}. Make it a multiple of 64."
    if settings.training == "gumbel" and plan.settings.activation_checkpointing:
        yield (
            "pretrain.activation_checkpointing cannot recompute gumbel's frozen discriminator. "
            "Lower pretrain.micro_batch_tokens instead."
        )
    if settings.training != "mle" and settings.warmup_steps >= plan.steps:
        yield (
            f"pretrain.generator.warmup_steps: {settings.training} would never start in {plan.steps} steps. "
            "Lower it."
        )


def _schedule(plan: Plan) -> Iterator[str]:
    settings = plan.settings
    if settings.tokens and settings.flops:
        yield "pretrain.tokens and pretrain.flops are both set. Keep one budget."
    if plan.warmup > plan.steps:
        yield f"pretrain.warmup_steps: {plan.warmup} is more than the run's {plan.steps} steps. Lower it."
    if settings.learning_rate and settings.rate_factor != 1:
        yield "pretrain.rate_factor scales the default rate, but pretrain.learning_rate is set. Keep one."
    if plan.causal_steps >= plan.steps:
        yield (
            f"pretrain.causal_share: the first {plan.causal_steps:,} steps are causal, so none would be "
            "masked. Raise the budget, or lower the share."
        )


def _phases(plan: Plan) -> Iterator[str]:
    settings = plan.settings
    for number, phase in enumerate(plan.written_phases):
        key = f"pretrain.phases.{number - 1}" if number else "pretrain"
        if phase.end < phase.start:
            yield f"pretrain.phases.{number}.start comes before the phase above it. Put the phases in order."
        if phase.batch_tokens % phase.seq_len:
            yield (
                f"{key}.batch_tokens: {phase.batch_tokens} is not a multiple of seq_len {phase.seq_len}. "
                f"Try {max(phase.rows, 1) * phase.seq_len}."
            )
        if settings.micro_batch_tokens and settings.micro_batch_tokens < phase.seq_len:
            yield f"pretrain.micro_batch_tokens is less than one sequence. Raise it to {phase.seq_len}."
        if unknown := sorted(phase.weights.keys() - plan.mix.keys()):
            yield f"{key}.weights: there is no source {unknown[0]}. Choose from {', '.join(plan.mix)}."
        if (sources := plan.sizes or plan.mix) and not any(phase.weights.get(name, 1) for name in sources):
            place = f"{key}.weights" if number else "corpus.sources"
            yield f"{place}: every source that has text has the weight 0. Raise one."
        if phase.rotary_base and not plan.model.family.rotary:
            yield f"{key}.rotary_base: {plan.model.architecture} has no rotary positions. Remove it."


def _origin(plan: Plan) -> Iterator[str]:
    generator = plan.settings.generator.init_from
    if plan.model.init_from is None:
        if generator:
            yield "pretrain.generator.init_from needs a pretrained discriminator. Set model.init_from too."
        return
    config = origin.read_config(plan.model.init_from, "model.init_from")
    if plan.longest_row(plan.steps) > (limit := positions_of(config)) and not plan.model.family.rotary:
        yield f"pretrain.seq_len: {plan.model.init_from} has only {limit} positions. Lower it."
    if generator and plan.generator:
        found = origin.dimensions(origin.read_config(generator, "pretrain.generator.init_from"))
        keys = "architecture", "layers", "width", "embedding_width"
        if any(found[key] != getattr(plan.generator, key) for key in keys):
            yield (
                f"pretrain.generator.init_from: {generator} is a {found['architecture']} of "
                f"{found['layers']} layers and width {found['width']}. "
                "Set pretrain.generator.layers and width_ratio to match."
            )
