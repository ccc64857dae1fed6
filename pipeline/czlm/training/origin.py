"""The checkpoint that a run starts from, as far as its config tells."""

import hashlib
import json
from pathlib import Path
from typing import Any

from czlm.errors import InputError
from czlm.training.architectures import ARCHITECTURES
from czlm_core.files import file_digest, json_digest
from czlm_core.models import encoder_folder, locate, sentence_files, tokenizer_files, weight_files


def read_config(name: str, key: str) -> dict[str, Any]:
    """With BERT's names for the dimensions."""
    path = encoder_folder(locate(name, "config", key)) / "config.json"
    if not path.is_file():
        raise InputError(
            f"{key}: {name} has no config.json. Give a model folder, such as RUN/pretrain/model."
        )
    try:
        config: dict[str, Any] = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{key}: {path} is damaged. Save or download the model again.") from None
    if config.get("model_type") not in ARCHITECTURES:
        raise InputError(
            f"{key}: {name} is of type {config.get('model_type')}. "
            f"Choose a model of type {', '.join(ARCHITECTURES)}."
        )
    return config | {
        berts: config.get(own) for berts, own in ARCHITECTURES[config["model_type"]].config_names.items()
    }


def dimensions(config: dict[str, Any]) -> dict[str, Any]:
    """The `model` keys that a transformers config fixes."""
    presets = ARCHITECTURES[config["model_type"]].presets
    return {
        "architecture": config["model_type"],
        "size": min(presets, key=lambda size: abs(presets[size].width - config["hidden_size"])),
        "layers": config["num_hidden_layers"],
        "width": config["hidden_size"],
        "heads": config["num_attention_heads"],
        "feed_forward": config["intermediate_size"] or 4 * config["hidden_size"],
        "embedding_width": config.get("embedding_size", config["hidden_size"]),
    }


def positions(config: dict[str, Any]) -> int:
    after_padding = ARCHITECTURES[config["model_type"]].positions_after_padding
    return int(
        config["max_position_embeddings"] - (config.get("pad_token_id", 1) + 1 if after_padding else 0)
    )


def digest(name: str) -> str | None:
    """Of a folder's weights, sampled so that it stays quick; None if they are gone. A Hub name is its own."""
    path = Path(name)
    if not path.is_absolute():
        return name
    weights = encoder_folder(path) / "model.safetensors"
    return sampled_digest(weights, probes=64) if weights.is_file() else None


def whole_digest(name: str) -> str | None:
    """For a model that is used as it is, so that its tokenizer, pooling and prompts count too."""
    path = Path(name)
    if not path.is_absolute():
        return name
    encoder = encoder_folder(path)
    if not (weights := weight_files(encoder)):
        return None
    small = {*encoder.glob("config.json"), *tokenizer_files(encoder), *sentence_files(path)}
    return json_digest(
        [*(sampled_digest(file, probes=64) for file in weights), *map(file_digest, sorted(small))]
    )


def sampled_digest(path: Path, probes: int) -> str:
    """Of that many blocks of 4 kB, spread over the file."""
    sample, size = hashlib.sha256(), path.stat().st_size
    with path.open("rb") as stream:
        for offset in range(0, size, size // probes + 1):
            stream.seek(offset)
            sample.update(stream.read(4096))
    return sample.hexdigest()
