"""What the objectives of pretraining share: their batches, their health checks and their exports."""

from pathlib import Path
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from czlm.stages.pretrain import health
from czlm.stages.pretrain.data.batches import Batch
from czlm.stages.pretrain.data.sampler import Sampler
from czlm.stages.pretrain.data.store import Store, log_unigrams
from czlm.stages.pretrain.plan import Plan
from czlm.training.divergence import Signal
from czlm.training.model import stock
from czlm.training.model.attention import Layout
from czlm.training.objective import Objective, Term
from czlm.training.ranks import Ranks
from czlm.training.records import Metrics
from czlm_model.loading import Model

if TYPE_CHECKING:
    from czlm.stages.pretrain.job import PretrainJob

FAR_IN_NATS = 0.5
PREFIX = {False: "mlm", True: "causal"}
"""Of the names of the loss and the accuracy on predicted tokens, by whether the batch is causal."""


class Pretraining(Objective):
    log_unigrams: Tensor

    def __init__(self, plan: Plan, model: Model) -> None:
        super().__init__()
        self.plan, self.model = plan, model

    def read_vocabulary(self, tokenizer: Path, tokens: Path) -> None:
        """Read what the held-out metrics need to know of the vocabulary."""
        self.register_buffer("log_unigrams", torch.from_numpy(log_unigrams(tokens)), persistent=False)

    def samplers(self, job: "PretrainJob", ranks: Ranks) -> tuple[Sampler, Sampler | None]:
        train, heldout = Store(job.tokens, "train"), Store(job.tokens, "heldout")
        sampler = Sampler(train, self.plan, ranks)
        return sampler, Sampler(heldout, self.plan, ranks, heldout=True) if heldout.sources else None

    def parts(self) -> dict[str, Model]:
        return {"model": self.model}

    def enter(self, step: int) -> None:
        if base := self.plan.phase_at(step).rotary_base:
            for model in self.parts().values():
                model.base_model.rotary_emb.set_base(base)

    def logits_per_row(self, batch: Batch[Tensor]) -> int:
        return batch.masked.shape[1] * self.plan.vocab_size

    def signals(self, step: int, metrics: Metrics) -> dict[str, Signal]:
        causal = self.plan.phase_at(step).causal
        loss = Signal(metrics[f"{PREFIX[causal]}_loss"], FAR_IN_NATS, metrics["unigram_loss"])
        return {"the loss" if causal else "the MLM loss": loss}

    def describe(self, line: Metrics) -> str:
        name = "MLM loss" if "heldout_mlm_loss" in line else "loss"
        return f"held-out {name} {_heldout_loss(line):.3f} (unigram {line['heldout_unigram_loss']:.3f})"

    def warnings(self, line: Metrics) -> dict[str, str]:
        return health.warnings(line, _heldout_loss(line), self.plan)

    def predict(
        self, model: Model, states: Tensor, batch: Batch[Tensor], weight: float | Tensor
    ) -> tuple[Tensor, dict[str, Term]]:
        """Log-probabilities as [slots, vocabulary], and the terms of predicting the targets."""
        # The only fp32 copy of the logits. Compiled, it is never stored at all.
        log_probs = stock.lm_logits(model, states).log_softmax(dim=-1, dtype=torch.float32)
        masked, targets = batch.masked.flatten(), batch.targets.flatten()
        losses = F.nll_loss(log_probs, targets, reduction="none")
        correct = -losses.detach() >= log_probs.detach().amax(dim=-1)  # On a CPU, argmax is much slower.
        terms = {
            f"{PREFIX[batch.causal]}_loss": Term((losses * masked).sum(), "masked", weight),
            f"{PREFIX[batch.causal]}_accuracy": Term((correct & masked).sum(), "masked"),
            "unigram_loss": Term(-(self.log_unigrams[targets] * masked).sum(), "masked"),
        }
        return log_probs, terms

    def weights_of(self, part: str) -> dict[str, Tensor]:
        """The state with which that stock model computes, alone, what it computes here."""
        return dict(self.parts()[part].state_dict())

    def exports(self, parts: dict[str, Model]) -> dict[str, Model]:
        """The model of each exported folder, from copies of the parts."""
        return parts

    def probe(self, ids: Tensor, positions: Tensor, types: Tensor, layout: Layout) -> dict[str, Tensor]:
        """For each exported folder, one output for each token, to check the export against."""
        hidden = stock.encode_ids(self.model, ids, positions, types, layout)
        return {"model": stock.lm_logits(self.model, hidden)[..., 0]}


def _heldout_loss(line: Metrics) -> float:
    """Of the predicted tokens."""
    return line["heldout_mlm_loss" if "heldout_mlm_loss" in line else "heldout_causal_loss"]
