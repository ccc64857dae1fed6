"""An objective as two flat parameters.

DeepSpeed spends about a quarter of a millisecond of Python on each parameter tensor in each step: for
ELECTRA-small's 306, five times the GPU's own work. So the engines get two, and the stock modules run on
views of them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from czlm.training.data.shapes import MicroBatch
from czlm.training.engine.hardware import Hardware
from czlm.training.model.attention import Layout
from czlm.training.objective import Objective, Scalars, Term

ALIGNMENT = 1024
StepMetrics = dict[str, Tensor]
"""By name, a micro-batch's part of each mean over the global batch; `loss` is their weighted sum."""


class FlatObjective(nn.Module):
    """`flat[0]` holds what weight decay applies to; `flat[1]` the norms and biases.

    With `muon`, the matrices between hidden states are set apart in `flat[2]`.
    """

    def __init__(self, objective: Objective, hardware: Hardware, *, muon: bool = False) -> None:
        super().__init__()
        self.hardware = hardware
        self._hidden = (objective.to(hardware.device),)  # In a tuple, the engines do not see its parameters.
        # Odd sizes go last, so that they do not push the others off the alignment that kernels like.
        named = sorted(objective.trained().items(), key=lambda item: item[1].numel() % 64 > 0)
        matrices = _hidden_matrices(objective) if muon else {}
        rest = [(name, p) for name, p in named if name not in matrices]
        self._groups = [{name: p for name, p in rest if (p.ndim > 1) == decays} for decays in (True, False)]
        self._groups += [matrices] if matrices else []
        self.matrices = [p.shape for p in matrices.values()]
        self._sizes = [[p.numel() for p in group.values()] for group in self._groups]
        for sizes in self._sizes:
            sizes.append(-sum(sizes) % ALIGNMENT)
        self._uses = _uses(objective)
        self.flat = nn.ParameterList(self.join(dict(named)))
        self.share_storage()

    @property
    def objective(self) -> Objective:
        return self._hidden[0]

    def forward(self, micro: MicroBatch, scalars: Scalars) -> StepMetrics:
        views = self.split(list(self.flat))
        weights = {use: views[name] for use, name in self._uses.items()}

        def objective(*arguments: object) -> object:
            return torch.func.functional_call(self.objective, weights, arguments, tie_weights=False)

        return self._metrics(objective, micro, scalars)

    def metrics(self, micro: MicroBatch, scalars: Scalars) -> StepMetrics:
        """The same from the stock parameters."""
        return self._metrics(self.objective, micro, scalars)

    def call(self, function: Callable[..., Any], micro: MicroBatch, *arguments: object) -> Any:
        """`function(batch, layout, *arguments)`, with this hardware's attention and precision."""
        hardware = self.hardware
        boundaries = micro.boundaries if hardware.variable_length else None
        layout = Layout.of(
            micro.batch.positions, boundaries, torch.bfloat16 if hardware.bf16 else torch.float32
        )
        with torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.bf16):
            return function(micro.batch, layout, *arguments)

    def split(self, flats: Sequence[Tensor]) -> dict[str, Tensor]:
        """Views of tensors that are laid out like `flat` or its first parts, by stock name."""
        return {
            name: view.view(parameter.shape)
            for flat, group, sizes in zip(flats, self._groups, self._sizes, strict=False)
            for (name, parameter), view in zip(group.items(), flat.split(sizes), strict=False)
        }

    def join(self, named: Mapping[str, Tensor]) -> list[Tensor]:
        """The inverse of `split`."""
        groups = [group for group in self._groups if not named.keys().isdisjoint(group)]
        parts = [[named[name].detach().flatten() for name in group] for group in groups]
        return [
            torch.cat([*part, part[0].new_zeros(sizes[-1])])
            for part, sizes in zip(parts, self._sizes, strict=False)
        ]

    def share_storage(self) -> None:
        """Point the stock parameters at the flat ones. Needed again whenever an engine moves those."""
        views = self.split([flat.data for flat in self.flat])
        for name, parameter in self.objective.trained().items():
            parameter.data = views[name]

    def _metrics(self, objective: Callable[..., Any], micro: MicroBatch, scalars: Scalars) -> StepMetrics:
        terms: dict[str, Term] = self.call(objective, micro, scalars)
        parts = {name: term.sum / scalars[term.per] for name, term in terms.items()}
        loss = torch.stack(
            [term.weight * parts[name] for name, term in terms.items() if term.weight is not None]
        )
        return {"loss": loss.sum()} | {name: part.detach() for name, part in parts.items()}


def add(totals: StepMetrics, metrics: StepMetrics) -> StepMetrics:
    """New tensors, since the next replay of a CUDA graph overwrites its outputs."""
    return {name: totals.get(name, 0) + figure.detach() for name, figure in metrics.items()}


def _hidden_matrices(objective: Objective) -> dict[str, nn.Parameter]:
    """Without the tables of tokens and positions, and heads of a unit or two. Equal shapes lie together."""
    tables = {module.weight for module in objective.modules() if isinstance(module, nn.Embedding)}
    tables |= {head.weight for part in objective.parts().values() if (head := part.get_output_embeddings())}
    found = [(name, p) for name, p in objective.trained().items() if p.ndim == 2 and min(p.shape) > 2]
    return {name: p for name, p in sorted(found, key=lambda item: item[1].shape) if p not in tables}


def _uses(objective: Objective) -> dict[str, str]:
    """Each place that holds a parameter, with the one name that the parameter goes by.

    A module that two models share counts once: swapped twice, it would not be swapped back.
    """
    names = {parameter: name for name, parameter in objective.named_parameters()}
    return {
        use: names[parameter]
        for prefix, module in objective.named_modules()
        for use, parameter in module.named_parameters(prefix, recurse=False)
        if parameter.requires_grad
    }
