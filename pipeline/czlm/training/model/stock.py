"""Builds and calls the stock transformers models, as their architecture's record says."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import transformers
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from czlm.training.architectures import ARCHITECTURES, Architecture, Modules
from czlm.training.model.attention import Layout
from czlm.training.settings import ModelSettings

Model = Any
"""A transformers model. Its parts are reached by name, which no type describes."""
Config = Any
Head = Literal["lm", "lm and pairs", "detection"]


def family_of(model: Model) -> Architecture:
    return ARCHITECTURES[model.config.model_type]


def class_of(config: Config, head: Head) -> Any:
    """It also gives the config the labels that the head needs."""
    family = ARCHITECTURES[config.model_type]
    suffix = {"lm": family.lm_class, "lm and pairs": "ForPreTraining", "detection": family.detection_class}[
        head
    ]
    if suffix == "ForTokenClassification":
        config.id2label, config.label2id = {0: "replaced"}, {"replaced": 0}
    return getattr(transformers, family.classes + suffix)


def new_config(shape: ModelSettings, vocab_size: int, special: Mapping[str, int], positions: int) -> Config:
    family = shape.family
    dimensions = {
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "num_attention_heads": shape.heads,
        "intermediate_size": shape.feed_forward,
        "max_position_embeddings": positions,
        **({} if family.projects_embeddings == "never" else {"embedding_size": shape.embedding_width}),
    }
    named = {family.config_names.get(name, name): value for name, value in dimensions.items()}
    config = transformers.AutoConfig.for_model(shape.architecture, tie_word_embeddings=True, **named)
    if hasattr(config, "classifier_pooling"):
        config.classifier_pooling = shape.classifier_pooling
    set_vocabulary(config, vocab_size, special)
    config.max_position_embeddings += first_position(config)
    return config


def first_position(config: Config) -> int:
    return int(config.pad_token_id + 1 if ARCHITECTURES[config.model_type].positions_after_padding else 0)


def positions_of(config: Config) -> int:
    """The longest sequence that the model can read."""
    return int(config.max_position_embeddings) - first_position(config)


def set_vocabulary(config: Config, size: int, special: Mapping[str, int]) -> None:
    """`special` has the ids of `pad`, `cls` and `sep`."""
    # The embedding of padding stays at zero, which no text can start from: a norm's gradient there is vast.
    pad = None if special["pad"] == special["cls"] else special["pad"]
    ids = {**special, "pad": pad, "bos": special["cls"], "eos": special["sep"]}
    roles = ARCHITECTURES[config.model_type].special_ids
    config.update({"vocab_size": size} | {f"{role}_token_id": ids[role] for role in roles})


def set_dropout(config: Config, rate: float | None) -> None:
    """Set every dropout; None restores the architecture's own, which fine-tuning expects."""
    stock = type(config)()
    for key, value in stock.to_dict().items():
        if ("dropout" in key or key.endswith("pdrop")) and value is not None:
            setattr(config, key, value if rate is None else rate)


def recompute_layers(model: Model) -> None:
    """Keep only each layer's input for the backward pass. The stock switch leaves out ALBERT."""
    family = family_of(model)
    for module in model.modules():
        if type(module).__name__ == family.classes + family.layer_class:
            module.forward = partial(checkpoint, module.forward, use_reentrant=False)


def inputs_for(model: Model, embeddings: Tensor, positions: Tensor, types: Tensor, layout: Layout) -> Any:
    segments = {"token_type_ids": types} if family_of(model).token_types else {}
    cache = {"use_cache": False} if family_of(model).causal else {}
    positions = positions + first_position(model.config)
    return {"inputs_embeds": embeddings, "position_ids": positions, "layout": layout} | segments | cache


def encode(model: Model, embeddings: Tensor, positions: Tensor, types: Tensor, layout: Layout) -> Tensor:
    """[rows, seq_len, width] from word embeddings, which the objectives look up themselves."""
    hidden: Tensor = model.base_model(**inputs_for(model, embeddings, positions, types, layout))[0]
    return hidden


def encode_ids(model: Model, ids: Tensor, positions: Tensor, types: Tensor, layout: Layout) -> Tensor:
    return encode(model, model.get_input_embeddings()(ids), positions, types, layout)


def lm_logits(model: Model, hidden: Tensor) -> Tensor:
    return _through(model, family_of(model).lm_head, hidden)


def pair_logits(model: Model, first_tokens: Tensor) -> Tensor:
    """[documents, 2] from each document's `[CLS]` state, [documents, width]."""
    return _through(model, family_of(model).pair_head, first_tokens)


def detection_logits(model: Model, hidden: Tensor) -> Tensor:
    """[rows, seq_len]; above 0 means replaced."""
    return _through(model, family_of(model).detection_head, hidden).view(hidden.shape[:-1])


def _through(model: Model, modules: Modules, states: Tensor) -> Tensor:
    for name in modules:
        states = model.get_submodule(name)(states)
    return states
