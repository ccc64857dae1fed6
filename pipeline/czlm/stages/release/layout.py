"""The layout of a run's `release/` folder, and how to tell what a stock model folder can do.

model/          the encoder, or the causal language model
generator/      the masked language model that was trained beside a discriminator
embedder/       the embedding model, in sentence-transformers' layout
detector/       the discriminator with its head, where the encoder's class has none
tasks/NAME/     fine-tuned models, and classifiers of vectors
"""

import json
from enum import StrEnum
from pathlib import Path
from typing import Any

from czlm.errors import InputError
from czlm.stages.pretrain.records import PRETRAINED
from czlm_core.models import encoder_folder, is_sentence_model
from czlm_eval.encoders import WRITER_KEY, is_causal
from czlm_eval.heads import MULTILABEL, has_head

EMBEDDER = "embedder"
TASKS = "tasks"
CARD = "README.md"
CARD_NAME_LINE = 'name = "."  # this folder, or its name on the Hub'
"""How a card's example names its model until `czlm publish` knows the repository."""


class Kind(StrEnum):
    """What a model's head does."""

    ENCODER = "bare encoder"
    MLM = "masked language model"
    DISCRIMINATOR = "discriminator"
    CLASSIFIER = "classifier"
    VECTOR_CLASSIFIER = "classifier of vectors"
    TAGGER = "tagger"
    CROSS_ENCODER = "cross-encoder"
    EMBEDDER = "embedding model"
    CAUSAL = "causal language model"
    WRITER = "text generator"
    """A causal model that was fine-tuned to write from sources."""


PIPELINES = {
    Kind.ENCODER: "feature-extraction",
    Kind.MLM: "fill-mask",
    Kind.DISCRIMINATOR: "feature-extraction",
    Kind.CLASSIFIER: "text-classification",
    Kind.VECTOR_CLASSIFIER: "feature-extraction",
    Kind.TAGGER: "token-classification",
    Kind.CROSS_ENCODER: "text-classification",
    Kind.EMBEDDER: "feature-extraction",
    Kind.CAUSAL: "text-generation",
    Kind.WRITER: "text-generation",
}
"""The `transformers.pipeline` task that each kind serves."""
GENERATIVE = (Kind.CAUSAL, Kind.WRITER)


def model_folders(root: Path) -> list[Path]:
    """The models of a `release/` or `pretrain/` folder, the encoder first."""
    folders = [root / name for name in (*PRETRAINED, EMBEDDER)] + sorted((root / TASKS).glob("*"))
    return [folder for folder in folders if is_model(folder)]


def is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() or is_sentence_model(folder)


def kind_of(folder: Path) -> Kind:
    if not is_sentence_model(folder):
        return head_of(folder)
    return Kind.VECTOR_CLASSIFIER if has_head(folder) else Kind.EMBEDDER


def is_multilabel(folder: Path) -> bool:
    return bool(read_json(encoder_folder(folder) / "config.json").get("problem_type") == MULTILABEL)


def head_of(folder: Path) -> Kind:
    """The kind that the transformer's own class makes it."""
    config = read_json(encoder_folder(folder) / "config.json")
    if is_causal(config):
        return Kind.WRITER if WRITER_KEY in config else Kind.CAUSAL
    family, _, head = (config.get("architectures") or [""])[0].rpartition("For")
    one_output = len(config.get("id2label", ())) == 1
    match head:
        case "PreTraining":
            return Kind.DISCRIMINATOR if family == "Electra" else Kind.MLM
        case "MaskedLM":
            return Kind.MLM
        case "SequenceClassification":
            return Kind.CROSS_ENCODER if one_output else Kind.CLASSIFIER
        case "TokenClassification":
            return Kind.DISCRIMINATOR if one_output else Kind.TAGGER
    return Kind.ENCODER


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged. Restore the file.") from error
