"""Masked language modelling, optionally with next-sentence or sentence-order prediction."""

import torch.nn.functional as F
from torch import Tensor

from czlm.stages.pretrain.data.batches import Batch
from czlm.stages.pretrain.objectives.base import Pretraining
from czlm.training.model import stock
from czlm.training.model.attention import Layout
from czlm.training.objective import Scalars, Term, gather


class MaskedLM(Pretraining):
    def forward(self, batch: Batch[Tensor], layout: Layout, scalars: Scalars) -> dict[str, Term]:
        hidden = stock.encode_ids(self.model, batch.ids, batch.positions, batch.types, layout)
        _, terms = self.predict(self.model, gather(hidden, batch.masked_at), batch, 1.0)
        if self.plan.settings.pair_task != "none":
            logits = stock.pair_logits(self.model, gather(hidden, batch.pair_at)).float()
            labels = batch.pair_labels.flatten()
            terms["pair_loss"] = Term(
                F.cross_entropy(logits, labels, ignore_index=-1, reduction="sum"), "pairs", 1.0
            )
            terms["pair_accuracy"] = Term((logits.argmax(dim=-1) == labels).sum(), "pairs")
        return terms
