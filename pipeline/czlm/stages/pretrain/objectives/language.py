"""Language modelling: masked tokens or each next one, as the batch says, and perhaps a task on pairs."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

import czlm_tokenizer
from czlm.stages.pretrain.data.batches import Batch
from czlm.stages.pretrain.objectives.base import Pretraining
from czlm.training.model import stock
from czlm.training.model.attention import Layout
from czlm.training.objective import Scalars, Term, gather
from czlm.training.records import Metrics


class LanguageModel(Pretraining):
    token_bytes: Tensor

    def read_vocabulary(self, tokenizer: Path, tokens: Path) -> None:
        super().read_vocabulary(tokenizer, tokens)
        if any(phase.causal for phase in self.plan.phases):
            lengths = torch.tensor(czlm_tokenizer.byte_lengths(tokenizer), dtype=torch.float32)
            self.register_buffer("token_bytes", lengths, persistent=False)

    def forward(self, batch: Batch[Tensor], layout: Layout, scalars: Scalars) -> dict[str, Term]:
        layout = layout._replace(causal=batch.causal)
        hidden = stock.encode_ids(self.model, batch.ids, batch.positions, batch.types, layout)
        states = hidden.flatten(0, 1) if batch.causal else gather(hidden, batch.masked_at)
        _, terms = self.predict(self.model, states, batch, 1.0)
        if batch.causal and not self.training:
            terms["bytes_per_token"] = Term((self.token_bytes[batch.targets] * batch.masked).sum(), "masked")
        if self.plan.settings.pair_task != "none":
            logits = stock.pair_logits(self.model, gather(hidden, batch.pair_at)).float()
            labels = batch.pair_labels.flatten()
            terms["pair_loss"] = Term(
                F.cross_entropy(logits, labels, ignore_index=-1, reduction="sum"), "pairs", 1.0
            )
            terms["pair_accuracy"] = Term((logits.argmax(dim=-1) == labels).sum(), "pairs")
        return terms

    def summarise(self, totals: dict[str, Tensor]) -> Metrics:
        line = super().summarise(totals)
        if line.get("bytes_per_token"):
            line["bits_per_byte"] = round(line["causal_loss"] / math.log(2) / line["bytes_per_token"], 6)
        return line

    def describe(self, line: Metrics) -> str:
        bits = line.get("heldout_bits_per_byte")
        return super().describe(line) + (f", {bits:.3f} bits per byte" if bits else "")
