"""The layout of a run's `release/` folder, and how to tell what a stock model folder can do.

model/          the encoder
generator/      the masked-word model that was trained beside a discriminator
detector/       the discriminator with its head, where the encoder's class has none
tasks/NAME/     fine-tuned models
"""

import json
from enum import StrEnum
from pathlib import Path

from czlm.errors import InputError

PRETRAINED = ("model", "generator", "detector")
TASKS = "tasks"
CARD = "README.md"
CARD_NAME_LINE = 'name = "."  # this folder, or its name on the Hub'
"""How a card's example names its model until `czlm publish` knows the repository."""


class Kind(StrEnum):
    """What a model's head does. The value reads well after "a"."""

    ENCODER = "bare encoder"
    MASKED = "masked-word model"
    DETECTOR = "discriminator"
    CLASSIFIER = "classifier"
    TAGGER = "tagger"
    CROSS_ENCODER = "cross-encoder"
    SIAMESE = "siamese model"


PIPELINES = {
    Kind.ENCODER: "feature-extraction",
    Kind.MASKED: "fill-mask",
    Kind.DETECTOR: "feature-extraction",
    Kind.CLASSIFIER: "text-classification",
    Kind.TAGGER: "token-classification",
    Kind.CROSS_ENCODER: "text-classification",
    Kind.SIAMESE: "feature-extraction",
}
"""The `transformers.pipeline` task that each kind serves."""


def model_folders(root: Path) -> list[Path]:
    """The models of a `release/` or `pretrain/` folder, the encoder first."""
    folders = [root / name for name in PRETRAINED] + sorted((root / TASKS).glob("*"))
    return [folder for folder in folders if (folder / "config.json").is_file()]


def kind_of(folder: Path) -> Kind:
    if (folder / "modules.json").is_file():
        return Kind.SIAMESE
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / 'config.json'} is not valid JSON. Restore the file.") from error
    family, _, head = (config.get("architectures") or [""])[0].rpartition("For")
    one_output = len(config.get("id2label", ())) == 1
    match head:
        case "PreTraining":
            return Kind.DETECTOR if family == "Electra" else Kind.MASKED
        case "MaskedLM":
            return Kind.MASKED
        case "SequenceClassification":
            return Kind.CROSS_ENCODER if one_output else Kind.CLASSIFIER
        case "TokenClassification":
            return Kind.DETECTOR if one_output else Kind.TAGGER
    return Kind.ENCODER
