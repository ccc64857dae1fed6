"""Pretraining as it is written with stock transformers: the classes called with labels, and SDPA.

It is spared what it can be: its batches lie ready on the device, and its rows are full and need no mask.
"""

from collections.abc import Generator, Sequence
from contextlib import nullcontext
from itertools import cycle
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from czlm.stages.pretrain.data.batches import Batch
from czlm.stages.pretrain.data.sampler import Sampler
from czlm.stages.pretrain.data.store import Store
from czlm.stages.pretrain.job import PretrainJob
from czlm.training.data.loader import Loader
from czlm.training.data.shapes import Shapes
from czlm.training.engine import probes
from czlm.training.group import Group
from czlm.training.model.stock import family_of
from czlm_model.loading import Model

IGNORED = -100
DIFFERENT_STEPS = 4


class StockPretraining(nn.Module):
    def __init__(self, job: PretrainJob) -> None:
        super().__init__()
        torch.manual_seed(job.plan.seed)
        parts = job.objective().parts()
        self.model, self.generator = parts["model"], parts.get("generator")
        self.settings = job.plan.settings
        for model in parts.values() if self.settings.activation_checkpointing else ():
            if model.supports_gradient_checkpointing:
                model.gradient_checkpointing_enable({"use_reentrant": False})

    def forward(self, batch: Batch[Tensor]) -> Tensor:
        if self.settings.objective == "causal":
            return cast(Tensor, self.model(input_ids=batch.ids, labels=batch.ids, use_cache=False).loss)
        targets = batch.targets.where(batch.masked, IGNORED)
        labels = torch.full_like(batch.ids, IGNORED).scatter(1, batch.masked_at, targets)
        if self.generator is None:
            name = family_of(self.model).pair_label
            pairs = {name: batch.pair_labels[:, 0].clamp(min=0)} if name and batch.pair_labels.numel() else {}
            return cast(Tensor, _call(self.model, batch.ids, batch, labels=labels, **pairs).loss)

        generated = _call(self.generator, batch.ids, batch, labels=labels)
        at = batch.masked_at[..., None].expand(-1, -1, generated.logits.shape[-1])
        probabilities = generated.logits.detach().gather(1, at).softmax(dim=-1, dtype=torch.float32)
        samples = torch.multinomial(probabilities.flatten(0, 1), 1).view_as(targets)
        ids = batch.ids.scatter(1, batch.masked_at, samples.where(batch.masked, batch.targets))
        replaced = (ids != labels) & (labels != IGNORED)
        logits = _call(self.model, ids, batch).logits.view_as(ids).float()
        detection = nn.functional.binary_cross_entropy_with_logits(logits, replaced.float())
        return cast(Tensor, generated.loss + self.settings.detection_weight * detection)


def steps(job: PretrainJob, group: Group, micro_tokens: int, *, bf16: bool, compiled: bool) -> Generator[int]:
    """Take one step for each item asked for, and give its count of tokens on this rank."""
    settings, device = job.plan.settings, group.device
    loader = Loader(Sampler(Store(job.tokens, "train"), job.plan, group.ranks), Shapes(micro_tokens))
    batches = [loader.step(step) for step in range(1, DIFFERENT_STEPS + 1)]
    ready = [[micro.to(device).batch for micro in own.micro_batches] for own in batches]

    module: Any = StockPretraining(job).to(device).train()
    optimizer = torch.optim.AdamW(module.parameters(), 1e-5, settings.betas, settings.epsilon, fused=True)
    if compiled:
        module.compile(dynamic=False, backend=probes.backend_for(device))
    if group.ranks.count > 1:
        module = DistributedDataParallel(module, gradient_as_bucket_view=True)
    for own, micro_batches in cycle(zip(batches, ready, strict=True)):
        _accumulate(module, micro_batches, device, bf16)
        nn.utils.clip_grad_norm_(module.parameters(), settings.clip_norm)
        optimizer.step()
        optimizer.zero_grad()
        yield own.counts["tokens"]


def _accumulate(module: Any, batches: Sequence[Any], device: torch.device, bf16: bool) -> None:
    for batch in batches:
        waits = isinstance(module, DistributedDataParallel) and batch is not batches[-1]
        with module.no_sync() if waits else nullcontext():
            with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                loss = module(batch) / len(batches)
            loss.backward()


def _call(model: Model, ids: Tensor, batch: Batch[Tensor], **labels: Tensor) -> Any:
    segments = {"token_type_ids": batch.types} if family_of(model).token_types else {}
    return model(input_ids=ids, **segments, **labels)
