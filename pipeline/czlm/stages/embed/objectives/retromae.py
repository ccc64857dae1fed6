"""RetroMAE (Xiao et al. 2022): a weak decoder must rebuild a heavily masked text from the text's vector."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czlm.stages.embed.batches import MASK_RATES, Batch
from czlm.stages.embed.objectives.base import Embedding
from czlm.stages.embed.plan import Plan
from czlm.stages.embed.sentence_model import SentenceModel
from czlm.training.divergence import Signal
from czlm.training.model.attention import Layout, packed_attention
from czlm.training.objective import Scalars, Term, gather
from czlm.training.records import Metrics


class RetroMAE(Embedding):
    def __init__(self, plan: Plan, student: SentenceModel) -> None:
        super().__init__(plan, student)
        self.mask = student.tokenizer.mask_token_id
        config, words = self.model.config, self.model.get_input_embeddings()
        self.decoder = Decoder(
            words.embedding_dim, config.hidden_size, config.num_attention_heads, plan.positions
        )
        self.head = nn.Sequential(
            nn.Linear(config.hidden_size, words.embedding_dim), nn.GELU(), nn.LayerNorm(words.embedding_dim)
        )
        self.bias = nn.Parameter(torch.zeros(words.num_embeddings))

    def forward(self, batch: Batch, layout: Layout, scalars: Scalars) -> dict[str, Term]:
        for_encoder, for_decoder = (
            batch.ids.masked_fill(masked, self.mask) for masked in batch.masks.unbind(-1)
        )
        states = self.states(self.model, for_encoder, batch, layout)
        vectors = gather(self.pool(states, batch), batch.slots.clamp(min=0)).view_as(states)
        decoded = self.decoder(
            self.model.get_input_embeddings()(for_decoder), vectors, batch.positions, layout
        )
        return {
            "mlm_loss": Term(self._loss(states, batch, 0), "encoder_masked", 1.0),
            "decoder_loss": Term(self._loss(decoded, batch, 1), "decoder_masked", 1.0),
        }

    def signals(self, step: int, metrics: Metrics) -> dict[str, Signal]:
        """The sum of two losses in nats."""
        return {f"the loss on {self.plan.source(step)}": Signal(metrics["loss"], far=1)}

    def logits_per_row(self, batch: Batch) -> int:
        return round(sum(MASK_RATES) * self.plan.positions) * len(self.bias)

    def _loss(self, states: Tensor, batch: Batch, side: int) -> Tensor:
        """Logits are computed only for as many tokens as a row can have masked."""
        masked, at = batch.masks[..., side].float().topk(int(MASK_RATES[side] * self.plan.positions), dim=1)
        logits = F.linear(self.head(gather(states, at)), self.model.get_input_embeddings().weight, self.bias)
        losses = F.cross_entropy(logits.float(), batch.ids.gather(1, at).flatten(), reduction="none")
        return losses.mul(masked.flatten()).sum()


class Decoder(nn.Module):
    """One transformer layer. The text's vector takes the place of its first token."""

    def __init__(self, embedding_width: int, width: int, heads: int, positions: int) -> None:
        super().__init__()
        self.heads = heads
        self.words = nn.Linear(embedding_width, width)
        self.positions = nn.Parameter(0.02 * torch.randn(positions, width))
        self.attention_in, self.attention_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(self, words: Tensor, vectors: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        tokens = self.words(words) + F.embedding(positions, self.positions)
        hidden: Tensor = self.norms[0](torch.where(positions[..., None] == 0, vectors, tokens))
        query, key, value = (
            self.attention_in(hidden).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        attended, _ = packed_attention(
            self, query, key, value, None, layout=layout, scaling=key.shape[-1] ** -0.5
        )
        hidden = self.norms[1](hidden + self.attention_out(attended.flatten(2)))
        return cast(Tensor, self.norms[2](hidden + self.feed_forward(hidden)))
