"""Texts to vectors through sentence-transformers, for evaluation, for `czlm use` and for the release gate.

A sentence-transformers folder brings its own pooling, Dense modules, prompts and length.
A plain encoder is given a pooling.
"""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from czlm_core.errors import InputError
from czlm_core.models import encoder_folder, is_sentence_model
from czlm_eval.encoders import Encoder, length_limit
from czlm_eval.units import Training

if TYPE_CHECKING:
    from torch import Tensor

Role = Literal["query", "document"]
"""Chooses the prompt. A text with no role gets the model's default prompt, if it has one."""
Vectors = NDArray[np.float32]


class Embedder:
    def __init__(
        self, folder: Path, pooling: str = "mean", max_length: int | None = None, device: str | None = None
    ) -> None:
        """`pooling` is for a plain encoder. `max_length` can only shorten what the model reads."""
        self.folder = folder
        try:
            self.model = _load(folder, pooling, device)
        except InputError:
            raise
        except Exception as error:  # Each module reads its own files, and fails in its own way.
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{folder} does not load: {reason} Restore its files, or name another model."
            ) from error
        self.tokenizer = self.model.tokenizer
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token  # GPT-2 has none.
        limit = length_limit(self.tokenizer, self.model.transformers_model.config)
        self.max_length: int = min(limit, max_length or limit)
        self.model.max_seq_length = self.max_length
        sample = self.model.preprocess(["a"], prompt=self.prompt())
        self._prompt_length = {key: sample[key] for key in sample.keys() & {"prompt_length"}}

    def encode(self, texts: Sequence[str], role: Role | None = None) -> Vectors:
        """[texts, width], of length one, so that dot products are cosines."""
        if not texts:
            return np.empty((0, self.model.get_embedding_dimension()), np.float32)
        encode = getattr(self.model, f"encode_{role}" if role else "encode")
        return np.asarray(encode(list(texts), normalize_embeddings=True, show_progress_bar=False))

    def prompt(self, role: Role | None = None) -> str:
        return str(self.model.prompts.get(role or self.model.default_prompt_name) or "")

    def too_long(self, texts: Sequence[str], role: Role | None = None) -> list[bool]:
        prompt = self.prompt(role)
        return [len(self.tokenizer.encode(prompt + text, verbose=False)) > self.max_length for text in texts]

    def pool(self, states: "Tensor", mask: "Tensor") -> "Tensor":
        """The modules after the transformer, for training and for export. The texts have no role."""
        features = {"token_embeddings": states, "attention_mask": mask} | self._prompt_length
        for module in list(self.model)[1:]:
            features = module(features)
        return cast("Tensor", features["sentence_embedding"][:, : self.model.truncate_dim])

    def prompted_tokenizer(self) -> Any:
        """A `tokenizers` tokenizer that puts the default prompt before each text."""
        from tokenizers import Tokenizer, normalizers

        tokenizer = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        if prompt := self.prompt():
            steps = [normalizers.Prepend(prompt), tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        return tokenizer

    def randomise(self) -> None:
        """Forget all that was learned, for the baseline of random weights."""
        _, *others = self.model
        stock = self.model.transformers_model
        stock.load_state_dict(type(stock)(stock.config).state_dict())
        for module in (module for other in others for module in other.modules()):
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()

    def save_modules(self, target: Path) -> None:
        """Make a folder with the encoder and its tokenizer a sentence-transformers folder like this one.

        Configs are copied: saving them would give names that earlier versions of the library lack.
        """
        from safetensors.torch import save_model

        listed = json.loads((self.folder / "modules.json").read_bytes())
        listed[0]["path"] = ""
        (target / "modules.json").write_text(json.dumps(listed, indent=2) + "\n", encoding="utf-8")
        for file in self.folder.glob("config_sentence_transformers.json"):
            shutil.copyfile(file, target / file.name)
        own = next(encoder_folder(self.folder).glob("sentence_*_config.json"), None)
        config = (json.loads(own.read_bytes()) if own else {}) | {"max_seq_length": self.max_length}
        (target / "sentence_bert_config.json").write_text(json.dumps(config, indent=2) + "\n", "utf-8")
        for entry, module in list(zip(listed, self.model, strict=True))[1:]:
            place = target / entry["path"]
            place.mkdir(exist_ok=True)
            for file in (self.folder / entry["path"]).glob("*.json"):
                shutil.copyfile(file, place / file.name)
            if module.state_dict():
                save_model(module, str(place / "model.safetensors"))


def for_unit(encoder: Encoder, training: Training, pretrained: bool) -> Embedder:
    """The model of one unit of an evaluation: as it is, or with random weights."""
    import torch

    from czlm_eval.devices import best_device

    embedder = Embedder(encoder.root, training.pooling or "mean", training.max_length, str(best_device()))
    if not pretrained:
        torch.manual_seed(training.seed)
        embedder.randomise()
    return embedder


def _load(folder: Path, pooling: str, device: str | None) -> Any:
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    transformers.logging.disable_progress_bar()
    fp32 = {"dtype": torch.float32}
    if is_sentence_model(folder):
        model = SentenceTransformer(str(folder), device=device, model_kwargs=fp32, local_files_only=True)
    else:
        encoder = Transformer(str(folder), model_kwargs=fp32)
        pool = Pooling(encoder.get_embedding_dimension(), pooling)
        model = SentenceTransformer(modules=[encoder, pool], device=device)
    if model.transformers_model is None:
        raise InputError(f"{folder} holds no transformer. Name a BERT-like model.")
    # Missing weights are filled with random ones, which would pass for a bad model.
    _, report = type(model.transformers_model).from_pretrained(
        encoder_folder(folder), output_loading_info=True
    )
    if lost := sorted(name for name in report["missing_keys"] if "pooler" not in name):
        raise InputError(f"{folder} has no weights for {lost[0]}. Export it again.")
    return model.eval()
