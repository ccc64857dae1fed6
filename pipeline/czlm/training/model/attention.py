"""Attention within each document of a packed row, plugged into the stock models."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface

from czlm.training import internals
from czlm_model.families import family_of

IMPLEMENTATION = "czlm_packed"
LONGEST_UNFUSED = 256
"""Up to this length, plain products in bf16 are faster on a CPU than torch's fused kernel."""
QUERIES_AT_ONCE = 128
"""In the search for the largest logit, so that its memory does not grow with the square of the length."""


class Layout(NamedTuple):
    """Which tokens may see which, in the form that one of the two kernels takes."""

    boundaries: Tensor | None
    """For the variable-length kernel."""
    bias: Tensor | None
    """[rows, 1, seq_len, seq_len], for scaled dot-product attention."""
    causal: bool = False
    """A token sees only those before it."""
    watch: Callable[..., None] | None = None
    """Is shown each layer's queries and keys, and how far they reach."""

    @classmethod
    def of(cls, positions: Tensor, boundaries: Tensor | None, dtype: torch.dtype) -> Self:
        if boundaries is not None:
            return cls(boundaries, None)
        document = (positions == 0).cumsum(dim=1)
        apart = document[:, None, :, None] != document[:, None, None, :]
        return cls(None, torch.zeros_like(apart, dtype=dtype).masked_fill(apart, -torch.inf))


def largest_logit(
    positions: Tensor, query: Tensor, key: Tensor, scaling: float, reach: int, ahead: int
) -> Tensor:
    """Of one layer. The fast kernels never show it."""
    documents, column = (positions == 0).cumsum(dim=1), torch.arange(key.shape[2], device=key.device)
    found = []
    for rows in column.split(QUERIES_AT_ONCE):
        seen = documents[:, rows, None] == documents[:, None]
        for limit, distance in (reach, rows[:, None] - column), (ahead, column - rows[:, None]):
            seen &= (distance <= limit) | (limit < 0)
        logits = (query[:, :, rows] @ key.mT).amax(dim=1).float() * scaling
        found.append(logits.masked_fill(~seen, -torch.inf).max())
    return torch.stack(found).max()


def packed_attention(
    _module: nn.Module | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """[rows, heads, seq_len, head width] in, [rows, seq_len, heads, head width] out."""
    rows, heads, seq_len, width = query.shape
    query, key = query.to(value.dtype), key.to(value.dtype)  # Rotary positions can leave them in fp32.
    if key.shape[1] < heads:  # Several heads share their keys and values.
        key, value = (part.repeat_interleave(heads // part.shape[1], dim=1) for part in (key, value))
    reach = sliding_window - 1 if sliding_window and sliding_window < seq_len else -1
    ahead = 0 if layout.causal else reach
    if layout.watch:
        layout.watch(query, key, scaling, reach, ahead)
    if layout.bias is not None:
        bias, column = layout.bias, torch.arange(seq_len, device=query.device)
        if reach >= 0:
            bias = bias.masked_fill(column[:, None] - column > reach, -torch.inf)
        if ahead >= 0:
            bias = bias.masked_fill(column - column[:, None] > ahead, -torch.inf)
        if value.is_cpu and value.dtype == torch.bfloat16 and seq_len <= LONGEST_UNFUSED:
            output = F.dropout((query * scaling @ key.mT + bias).softmax(dim=-1), dropout) @ value
        else:
            output = F.scaled_dot_product_attention(query, key, value, bias, dropout, scale=scaling)
        return output.transpose(1, 2), None
    assert layout.boundaries is not None
    query, key, value = (part.transpose(1, 2).reshape(-1, heads, width) for part in (query, key, value))
    edges = layout.boundaries
    packed = varlen_attn(
        query, key, value, edges, edges, seq_len, seq_len, scale=scaling, window_size=(reach, ahead)
    )
    assert isinstance(packed, Tensor)
    return packed.view(rows, seq_len, heads, width), None


AttentionInterface.register(IMPLEMENTATION, packed_attention)
internals.keep_varlen_off_cudnn()


class FusedSelfAttention(nn.Module):
    """BERT's and ELECTRA's self-attention as one product for queries, keys and values, with stock names."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.query, self.key, self.value = stock.query, stock.key, stock.value
        self.heads, self.scaling, self.dropout = stock.num_attention_heads, stock.scaling, stock.dropout.p

    def forward(self, hidden: Tensor, *, layout: Layout, **_: Any) -> tuple[Tensor, None]:
        weight = torch.cat([self.query.weight, self.key.weight, self.value.weight])
        bias = torch.cat([self.query.bias, self.key.bias, self.value.bias])
        parts = F.linear(hidden, weight, bias).unflatten(-1, (3, self.heads, -1)).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        dropout = self.dropout if self.training else 0.0
        output, _weights = packed_attention(
            self, query, key, value, None, layout=layout, scaling=self.scaling, dropout=dropout
        )
        return output.flatten(2), None


def use_packed_attention(model: Any) -> None:
    """Make a stock model attend by the `layout` that is passed to it."""
    if not (family := family_of(model.config.model_type)).packed:
        return
    model.set_attn_implementation(IMPLEMENTATION)
    if family.bert_attention:
        for layer in model.base_model.encoder.layer:
            layer.attention.self = FusedSelfAttention(layer.attention.self)
