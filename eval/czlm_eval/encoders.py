"""A model to evaluate: found, checked and identified by content, without torch."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from czlm_core.errors import InputError
from czlm_core.files import file_digest
from czlm_core.models import encoder_folder, locate, sentence_files, tokenizer_files, weight_files
from czlm_eval.digests import digest, stamps

WRITER_KEY = "czlm"
"""Where the config of a model that was fine-tuned for generation says how it writes."""


@dataclass(frozen=True)
class Encoder:
    folder: Path
    """The transformer's."""
    width: int
    shape_digest: str
    """Of the configuration and the tokenizer: all that a model with random weights takes from it."""
    digest: str
    root: Path
    """The folder named, which sentence-transformers opens."""
    modules_digest: str | None
    """Of a sentence-transformers model's pooling, Dense modules, prompts and length; None for a plain one."""
    causal: bool = False


def open_encoder(source: str) -> Encoder:
    """`source` is a stock transformers folder or a Hub name."""
    root = locate(source)
    folder = encoder_folder(root)
    if not (folder / "config.json").is_file() or not weight_files(folder):
        raise InputError(f"{source} is not a transformers model: it needs config.json and model.safetensors.")
    if not tokenizer_files(folder):
        raise InputError(f"{source} has no tokenizer. Save the model's tokenizer into the same folder.")
    files = [folder / "config.json", *tokenizer_files(folder), *weight_files(folder), *sentence_files(root)]
    return _identify(root, stamps(files))


@lru_cache
def _identify(root: Path, _stamps: object) -> Encoder:
    folder = encoder_folder(root)
    try:
        config = json.loads((folder / "config.json").read_bytes())
        width = int(config.get("hidden_size") or config.get("n_embd") or config["dim"])
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"{folder}/config.json gives no hidden_size. Name a model like BERT or Llama."
        ) from error
    shape = digest([file_digest(file) for file in [folder / "config.json", *tokenizer_files(folder)]])
    weights = digest([shape, *map(file_digest, weight_files(folder))])
    modules = list(map(file_digest, sentence_files(root)))
    return Encoder(
        folder, width, shape, weights, root, digest(modules) if modules else None, is_causal(config)
    )


def is_causal(config: dict[str, Any]) -> bool:
    return any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in config.get("architectures") or ())


def length_limit(tokenizer: Any, config: Any) -> int:
    """The most tokens that a model reads. RoBERTa numbers its positions from 2."""
    positions = getattr(config, "max_position_embeddings", 512) - 2 * ("roberta" in config.model_type)
    return int(min(tokenizer.model_max_length, positions))
