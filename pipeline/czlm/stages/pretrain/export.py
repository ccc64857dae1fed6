"""A checkpoint as stock transformers folders, and the outputs that those must reproduce."""

import copy
import logging
from pathlib import Path

import torch
from torch import Tensor

import czlm_tokenizer
from czlm.errors import InputError
from czlm.stages.manifest import Manifest
from czlm.stages.pretrain import start
from czlm.stages.pretrain.history import State
from czlm.stages.pretrain.objectives.base import Pretraining
from czlm.stages.pretrain.records import PROBES, Probe, Probes
from czlm.training import snapshot
from czlm.training.model import stock
from czlm.training.model.attention import Layout
from czlm.training.trainer import Trainer
from czlm_core.files import atomic
from czlm_model.families import positions_of
from czlm_model.loading import Model, load_tokenizer
from czlm_model.stored import StoredModel

log = logging.getLogger(__name__)


def export(checkpoint: Path, tokenizer: Path, out: Path) -> None:
    """Write `out/model` and, for rtd, `out/generator`; for ModernBERT with rtd, `out/detector` too."""
    state, built = snapshot.state_for_export(checkpoint, State), Manifest.of(tokenizer)
    if built is None or built.digest != state.inputs["the tokenizer"]:
        raise InputError(
            f"{checkpoint} was trained with another tokenizer than the one now in {tokenizer}. "
            "Restore that one, or build it again from the same recipe and texts."
        )
    plan, objective = state.plan, start.load_objective(state.plan, checkpoint)
    if state.step <= plan.causal_steps:
        log.warning(
            "Up to step %d the model only predicts next tokens, so it is no encoder yet.", plan.causal_steps
        )
    # A model that was continued has met all of its positions, and both token types, before.
    continued = plan.model.init_from is not None
    limit = max(
        plan.longest_row(state.step), positions_of(objective.model.config.to_dict()) if continued else 0
    )
    token_types = stock.takes_token_types(objective.model) and (continued or plan.settings.two_segments > 0)

    models = {
        part: _standalone(model, objective.weights_of(part), limit)
        for part, model in objective.parts().items()
    }
    for name, model in objective.exports(models).items():
        with atomic(out / name) as draft:
            stock.save(model, tokenizer, draft, max_length=limit, token_types=token_types)


def _standalone(trained: Model, weights: dict[str, Tensor], limit: int) -> Model:
    config = copy.deepcopy(trained.config)
    config.max_position_embeddings = limit + stock.first_position(config)
    stock.set_dropout(config, None)
    model = type(trained)(config)
    model.load_state_dict({name: weights[name][: len(new)] for name, new in model.state_dict().items()})
    return model


@torch.no_grad()
def record_probes(trainer: Trainer) -> None:
    """Run Czech probes through the live weights, packed into one row as in training."""
    folder, device = trainer.job.folder, trainer.group.device
    tokenizer = load_tokenizer(StoredModel(folder / "model"))
    samples = czlm_tokenizer.PROBES
    texts: list[tuple[str, str | None]] = [(text, None) for text in samples]
    texts.append((samples[0], None if trainer.plan.model.family.causal else samples[1]))
    if (limit := tokenizer.model_max_length) <= trainer.plan.positions:  # A continued model's can be vast.
        texts.append((" ".join(samples * (limit // 100 + 1)), None))
    encoded = [tokenizer(text, pair, truncation=True) for text, pair in texts]
    lengths = [len(own.input_ids) for own in encoded]
    ids = torch.tensor([[token for own in encoded for token in own.input_ids]], device=device)
    types = [kind for own in encoded for kind in own.get("token_type_ids", [0] * len(own.input_ids))]
    positions = torch.cat([torch.arange(length) for length in lengths])[None].to(device)
    layout = Layout.of(positions, None, torch.float32)._replace(causal=trainer.plan.model.family.causal)
    assert isinstance(trainer.objective, Pretraining)
    outputs = trainer.objective.eval().probe(ids, positions, torch.tensor([types], device=device), layout)
    parts = {name: output[0].split(lengths) for name, output in outputs.items()}
    probes = [
        Probe(
            text=text,
            pair=pair,
            ids=own.input_ids,
            outputs={name: parts[name][i].tolist() for name in parts},
        )
        for i, ((text, pair), own) in enumerate(zip(texts, encoded, strict=True))
    ]
    Probes(probes=probes).write(folder / PROBES)
