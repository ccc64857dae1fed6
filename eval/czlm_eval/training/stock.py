"""Stock transformers models with a task's head: loading, calling and saving them."""

import shutil
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import save_model
from torch import Tensor, nn
from torch.nn import functional as F

from czlm_core.errors import InputError
from czlm_core.files import sync
from czlm_core.models import tokenizer_files
from czlm_eval.encoders import Encoder, length_limit
from czlm_eval.training.batches import Batch
from czlm_eval.training.method import Codec, FineTuning
from czlm_eval.units import Training


@lru_cache(maxsize=2)
def load_tokenizer(encoder: Encoder) -> Any:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.folder, trust_remote_code=False)
    except (OSError, ValueError, KeyError) as error:
        raise _unusable(encoder, error) from error
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"{encoder.folder} has a tokenizer written in Python. Give it a tokenizer.json.")
    return tokenizer


def load_model(
    encoder: Encoder, auto_class: str, labels: Sequence[str] | None, pretrained: bool = True
) -> Any:
    transformers.utils.logging.disable_progress_bar()
    auto = getattr(transformers, auto_class)
    try:
        config = transformers.AutoConfig.from_pretrained(encoder.folder, trust_remote_code=False)
        if labels is not None:
            config.problem_type = None
            config.id2label = dict(enumerate(labels))
            config.label2id = {label: index for index, label in enumerate(labels)}
        if not pretrained:
            return auto.from_config(config, dtype=torch.float32)
        model, report = auto.from_pretrained(
            encoder.folder,
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise _unusable(encoder, error) from error
    # transformers fills missing weights with random ones, which would pass for a bad model.
    prefix = "" if model.base_model is model or labels is None else f"{model.base_model_prefix}."
    new = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if lost := sorted(name for name in new if name.startswith(prefix) and "pooler" not in name):
        raise InputError(
            f"{encoder.folder} has no weights of the right shape for {lost[0]}. Export it again."
        )
    return model


def save_stock(model: Any, encoder: Encoder, folder: Path) -> None:
    # Not save_pretrained: it imports DeepSpeed, and names a tokenizer class that transformers 4 lacks.
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    save_model(model, str(folder / "model.safetensors"), metadata={"format": "pt"})
    for file in tokenizer_files(encoder.folder):
        shutil.copyfile(file, folder / file.name)
    sync(folder)


def _unusable(encoder: Encoder, error: Exception) -> InputError:
    reason = str(error).strip().partition("\n")[0]
    return InputError(
        f"Stock transformers cannot load {encoder.folder}: {reason} Name a model like BERT or Llama."
    )


class UsedRows(nn.Module):
    """The rows of an embedding table that a task's texts use.

    The other rows get no gradient and no decay, so leaving them out changes nothing. It spares Adam
    most of its work: Facebook's posts use 7,812 of the 119,547 rows in mBERT's table.
    """

    row_of: Tensor

    def __init__(self, table: nn.Embedding, ids: Iterable[int]) -> None:
        super().__init__()
        self.used = torch.tensor(sorted(set(ids)))
        self.weight = nn.Parameter(table.weight.detach()[self.used])
        row_of = torch.full((table.num_embeddings,), len(self.used))  # Out of range: any other id fails.
        row_of[self.used] = torch.arange(len(self.used))
        self.register_buffer("row_of", row_of, persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(self.row_of[ids], self.weight)


class StockNetwork(nn.Module):
    """Maps a batch to logits for each text or word, or to one score for each pair."""

    def __init__(
        self,
        encoder: Encoder,
        method: FineTuning,
        training: Training,
        labels: Sequence[str],
        pretrained: bool,
    ) -> None:
        super().__init__()
        self.encoder, self.method, self.pooling = encoder, method, training.pooling
        self.model = load_model(encoder, method.auto_class, labels or ["score"], pretrained)
        tokenizer, config = load_tokenizer(encoder), self.model.config
        self.pad_id: int = tokenizer.pad_token_id or 0
        if encoder.causal:  # Its head reads the last token that is not padding. GPT-2 has no token for that.
            self.pad_id = config.pad_token_id = tokenizer.convert_tokens_to_ids(
                tokenizer.pad_token or tokenizer.eos_token
            )
        self.takes_types = (
            "token_type_ids" in tokenizer.model_input_names and getattr(config, "type_vocab_size", 0) > 1
        )
        self.max_length = min(training.max_length, length_limit(tokenizer, config))
        self._set_aside: list[nn.Embedding] = []  # In a list, so that it is not a submodule.

    def narrow_vocabulary(self, ids: Iterable[int]) -> None:
        table = self.model.get_input_embeddings()
        used = {self.pad_id, *ids}
        if max(used) >= table.num_embeddings:
            raise InputError(
                f"{self.encoder.folder}: the tokenizer has more ids than the model. Use the model's own."
            )
        self._set_aside.append(table)
        self.model.set_input_embeddings(UsedRows(table, used))

    def forward(self, batch: Batch) -> Tensor:
        types = {"token_type_ids": batch.types} if self.takes_types else {}
        output: Tensor = self.model(input_ids=batch.ids, attention_mask=batch.mask, **types)[0].float()
        if self.method.per_word:
            return output.flatten(0, 1)[batch.word_starts]
        if not self.method.pools:
            return output
        vectors = self.pool(output, batch.mask)
        return F.cosine_similarity(vectors[0::2], vectors[1::2])

    def pool(self, states: Tensor, mask: Tensor) -> Tensor:
        # The sum has the direction of the mean, which is all that a cosine sees.
        return states[:, 0] if self.pooling == "cls" else (states * mask[..., None]).sum(dim=1)

    @torch.no_grad()
    def save(self, folder: Path, codec: Codec) -> None:
        """Write a stock folder, after which the network is spent."""
        model = self.model.cpu()
        table, rows = self._set_aside.pop(), model.get_input_embeddings()
        table.weight[rows.used] = rows.weight
        model.set_input_embeddings(table)
        self.method.finish(model, codec)
        save_stock(model, self.encoder, folder)
