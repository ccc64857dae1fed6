"""What the loop trains. An objective owns its batches, losses, metrics and health checks."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

from czlm.training.data.batch import Sampler
from czlm.training.data.loader import RankBatch
from czlm.training.data.shapes import MicroBatch
from czlm.training.divergence import Signal
from czlm.training.group import Group
from czlm.training.model.attention import Layout
from czlm.training.ranks import Ranks
from czlm.training.records import Metrics
from czlm_model.loading import Model

Scalars = dict[str, Tensor]
"""The global batch's counts and the schedule's values. As tensors, they change without a recompilation."""
TRIAL = "trial"
"""A scalar that is 1 while a graph is checked. Samples must then be ones that rounding cannot change."""


class Term(NamedTuple):
    """A sum over one micro-batch. Divided by the global batch's count, it adds up to a mean."""

    sum: Tensor
    per: str
    """The name of one of the batch's counts."""
    weight: float | Tensor | None = None
    """In the loss; None for a metric that is only logged."""


class Objective(nn.Module):
    cpu_tokens = 2048
    """In a micro-batch on a CPU, where more are no faster. A fixed size also keeps resumed runs bit-exact."""

    def samplers(self, job: Any, ranks: Ranks) -> tuple[Sampler, Sampler | None]:
        """Of training batches, and of held-out ones if there are any."""
        raise NotImplementedError

    def forward(self, batch: Any, layout: Layout, scalars: Scalars) -> dict[str, Term]:
        raise NotImplementedError

    def parts(self) -> dict[str, Model]:
        """The stock models, by the name that they have in checkpoints."""
        raise NotImplementedError

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def look_ahead(
        self, own: RankBatch, totals: Mapping[str, float], module: Any, group: Group
    ) -> Callable[[list[MicroBatch]], list[MicroBatch]]:
        """For a loss that couples rows: a function that adds to micro-batches what the others contribute."""
        return lambda micro_batches: micro_batches

    def usual_rows(self, sampler: Sampler) -> int | None:
        """If the number of rows varies from step to step: one that is seldom exceeded, to compile for."""
        return None

    def enter(self, step: int) -> None:
        """Change the models as the schedule says for that step."""

    def schedule_values(self, step: int) -> dict[str, float]:
        """What `forward` reads from its scalars."""
        return {}

    def logits_per_row(self, batch: Any) -> int:
        """For the estimate of memory."""
        return 0

    def summarise(self, totals: dict[str, Tensor]) -> Metrics:
        """What is logged for the terms, once they are summed over the ranks."""
        return {name: float(f"{total.item():.7g}") for name, total in totals.items()}

    def signals(self, step: int, metrics: Metrics) -> dict[str, Signal]:
        """What shows a divergence in a step's metrics, by its name in words."""
        raise NotImplementedError

    def describe(self, line: Metrics) -> str:
        """The held-out metrics in words."""
        return f"held-out loss {line['heldout_loss']:.3f}"

    def warnings(self, line: Metrics) -> dict[str, str]:
        """By kind, each sign in held-out metrics that the run is being wasted."""
        return {}


def gather(hidden: Tensor, at: Tensor) -> Tensor:
    """[rows * slots, width] of [rows, seq_len, width] at [rows, slots]."""
    return hidden.gather(1, at[..., None].expand(-1, -1, hidden.shape[-1])).flatten(0, 1)
