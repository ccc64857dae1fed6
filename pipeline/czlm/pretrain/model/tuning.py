"""Faster forms of two stock layers. The modules, their weights and their names stay as they are."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czlm.pretrain.model.stock import Model


def tune(model: Model) -> None:
    # ModernBERT normalises before each block, and its residual stream, which is a long sum, stays in fp32.
    post_norm = model.config.model_type != "modernbert"
    for name, module in model.named_modules():
        if isinstance(module, nn.LayerNorm) and post_norm:
            module.forward = partial(_narrow_norm, module)  # type: ignore[method-assign]
        elif name.endswith("token_type_embeddings"):
            module.forward = partial(_select, module)


def _narrow_norm(norm: nn.LayerNorm, hidden: Tensor) -> Tensor:
    """Computed in fp32 and kept in bf16. Autocast would keep fp32, which doubles the traffic to memory."""
    normalised = F.layer_norm(hidden.float(), norm.normalized_shape, norm.weight, norm.bias, norm.eps)
    return normalised.bfloat16() if torch.is_autocast_enabled(hidden.device.type) else normalised


def _select(table: nn.Embedding, types: Tensor) -> Tensor:
    """The gradient is then a sum. That of a look-up has every token wait to add to the same two rows."""
    first, *others = table.weight.unbind()
    vectors = first.expand(*types.shape, -1)
    for number, row in enumerate(others, 1):
        vectors = torch.where(types[..., None] == number, row, vectors)
    return vectors
