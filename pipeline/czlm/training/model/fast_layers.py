"""Faster forms of some stock layers. The weights and their names stay as they are."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czlm.training.model.stock import family_of
from czlm_model.loading import Model

ONLY_KIND = "all_layers"


def tune(model: Model, positions: int) -> None:
    if not family_of(model).packed:
        return
    if rotary := family_of(model).rotary:
        model.base_model.rotary_emb = RotaryTables(model.base_model.rotary_emb, positions)
    for name, module in model.named_modules():
        # A rotary model normalises before each block, so its residual stream is a long sum, kept in fp32.
        # Its head's norm gets bf16, in which a CPU would add up the weight's gradient.
        if isinstance(module, nn.LayerNorm) and (not rotary or name == "head.norm"):
            module.forward = partial(_narrow_norm, module)  # type: ignore[method-assign]
        elif name.endswith("token_type_embeddings"):
            module.forward = partial(_select, module)


class RotaryTables(nn.Module):
    """Cosines and sines by look-up. The compiler would compute them again for each head of each layer."""

    def __init__(self, stock: Any, positions: int) -> None:
        super().__init__()
        self.config, self.positions, self.stock_class = stock.config, positions, type(stock)
        for kind, table in self._tables(stock).items():
            self.register_buffer(kind, table, persistent=False)

    def forward(self, _: Tensor, position_ids: Tensor, layer_type: str = ONLY_KIND) -> tuple[Tensor, Tensor]:
        cos, sin = getattr(self, layer_type)
        return cos[position_ids], sin[position_ids]

    def set_base(self, base: float) -> None:
        """Of the layers that see the whole sequence, also in the config. In place, for a CUDA graph."""
        rope = self.config.rope_parameters
        if (rope := rope.get("full_attention", rope))["rope_theta"] != base:
            rope["rope_theta"] = base
            for kind, table in self._tables(self.stock_class(self.config)).items():
                getattr(self, kind).copy_(table)

    def _tables(self, stock: Any) -> dict[str, Tensor]:
        kinds = set(getattr(self.config, "layer_types", None) or [ONLY_KIND])
        inputs = torch.empty(0), torch.arange(self.positions)[None]
        return {kind: torch.cat(stock(*inputs, *[kind] * (kind != ONLY_KIND))) for kind in kinds}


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
