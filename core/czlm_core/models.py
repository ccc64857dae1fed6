"""From a folder or a Hub name to a model's files on the disk."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from czlm_core import hub
from czlm_core.errors import InputError

Part = Literal["config", "tokenizer", "model"]
"""How much of a model is needed. `model` is all of it, with its sentence-transformers modules."""

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)
SAFETENSORS, PICKLES = "model*.safetensors*", "pytorch_model*.bin*"
SENTENCE_FILES = (
    "modules.json",
    "config_sentence_transformers.json",
    "sentence_*_config.json",
    "[0-9]*_*/*.json",
)
PATTERNS: dict[Part, list[str]] = {
    "config": ["config.json"],
    "tokenizer": ["config.json", *TOKENIZER_FILES],
    "model": [
        "README.md",
        "generation_config.json",
        *SENTENCE_FILES,
        *(place + name for place in ("", "*/") for name in ("config.json", *TOKENIZER_FILES, SAFETENSORS)),
    ],
}
OTHER_FOLDERS = "[!0-9]*/*"
"""Copies for ONNX or OpenVINO, and old checkpoints. A module's folder begins with its number."""


def is_path(name: str) -> bool:
    return name.startswith(("/", ".", "~")) or Path(name).exists()


def on_disk(name: str, part: Part = "model") -> Path | None:
    """The folder named, or the Hub's cached copy if it holds that part. Never asks the network."""
    if is_path(name):
        folder = Path(name).expanduser()
        return folder if folder.is_dir() else None
    from huggingface_hub import snapshot_download

    # Another program may have cached the weights without the pooling, which would change the vectors.
    needed = ["config.json", *(SENTENCE_FILES if part == "model" else [])]
    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(name, allow_patterns=needed, local_files_only=True))
        if _holds(cached, part):
            return cached
    return None


def locate(name: str, part: Part = "model", key: str | None = None) -> Path:
    """The model's folder. `key` is the setting that named it, for the error.

    The cache comes first: a compute node would wait for the network to time out.
    """
    if folder := on_disk(name, part):
        return folder
    subject = f"{key}: {name}" if key else name
    if is_path(name):
        raise InputError(f"{subject} is not a folder. Name a model's folder, or a Hub model as OWNER/NAME.")
    try:
        folder = _download(name, PATTERNS[part])
        if part == "model" and (lacking := _without_weights(folder)):
            _download(name, [str(place.relative_to(folder) / PICKLES) for place in lacking])
    except InputError:
        raise
    except Exception as error:  # The client raises a different type for each transport and version.
        raise InputError(
            f"{subject} is not a folder, and the Hub did not give a model of that name "
            f"({type(error).__name__}). Check the name, or run `czlm fetch` on a machine with a network. "
            "A private model needs `hf auth login`."
        ) from error
    return folder


def download_sizes(names: Iterable[str]) -> dict[str, int | None]:
    """The bytes of the weights of those models that are still to be downloaded."""
    missing = (name for name in names if not is_path(name) and not on_disk(name))
    return {name: hub.size_of(name, SAFETENSORS) or hub.size_of(name, PICKLES) for name in missing}


def stated_license(name: str) -> str | None:
    """The licence in a model's own card, if the card can be had and states one."""
    from huggingface_hub import hf_hub_download, metadata_load

    with suppress(Exception):  # A card that is out of reach or malformed states nothing.
        card = (on_disk(name, "config") or Path(name)) / "README.md"
        if not card.is_file() and not is_path(name):
            card = Path(hf_hub_download(name, card.name))
        metadata = metadata_load(card) or {}
        terms = metadata.get("license_name") or metadata.get("license")
        return ", ".join(terms) if isinstance(terms, list) else terms and str(terms)
    return None


def tokenizer_files(folder: Path) -> list[Path]:
    return _matching(folder, *TOKENIZER_FILES)


def weight_files(folder: Path) -> list[Path]:
    return _matching(folder, SAFETENSORS) or _matching(folder, PICKLES)


def is_sentence_model(folder: Path) -> bool:
    return (folder / "modules.json").is_file()


def encoder_folder(folder: Path) -> Path:
    """Where the transformer lies: early sentence-transformers models keep it in a subfolder."""
    return next(iter(_modules(folder)), folder)


def sentence_files(folder: Path) -> list[Path]:
    """What sentence-transformers adds to the encoder's own files. A plain encoder has none."""
    modules = list(_modules(folder))
    weights = [file for place in modules[1:] for file in weight_files(place)]
    return [*_matching(folder, *SENTENCE_FILES), *weights] if modules else []


def _modules(folder: Path) -> dict[Path, str]:
    """Each sentence-transformers module's class name, by its folder."""
    if not is_sentence_model(folder):
        return {}
    try:
        modules = json.loads((folder / "modules.json").read_bytes())
        return {folder / module["path"]: module["type"].rpartition(".")[2] for module in modules}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{folder}/modules.json is damaged. Save or download the model again.") from error


def _without_weights(folder: Path) -> list[Path]:
    dense = [place for place, kind in _modules(folder).items() if kind == "Dense"]
    return [place for place in [encoder_folder(folder), *dense] if not weight_files(place)]


def _holds(folder: Path, part: Part) -> bool:
    encoder = encoder_folder(folder) if part == "model" else folder
    configured = (encoder / "config.json").is_file()
    vocabulary = bool(_matching(encoder, "tokenizer.json", "vocab.*", "*.model"))
    if part != "model":
        return configured if part == "config" else vocabulary
    pooled = all(place.is_dir() for place, kind in _modules(folder).items() if kind == "Pooling")
    return configured and vocabulary and pooled and not _without_weights(folder)


def _download(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    call = partial(snapshot_download, name, allow_patterns=patterns, ignore_patterns=[OTHER_FOLDERS])
    return Path(hub.download(name, call))


def _matching(folder: Path, *patterns: str) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern) if file.is_file()})
