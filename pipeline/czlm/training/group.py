"""The ranks of one run, and what they say to one another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from czlm.training.ranks import Ranks
from czlm_core.errors import ExplainedError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Group:
    ranks: Ranks
    device: torch.device
    host: Any = None
    """A gloo group, for what is agreed on outside ordinary steps. None for a lone rank."""
    like_a_gpu: bool = False
    """It calls the collectives that suit NCCL."""

    # On the device. With GPUs, the host does not wait for these.

    def add_up(self, tensor: Tensor) -> Tensor:
        """Over the ranks, in place."""
        if self.host:
            dist.all_reduce(tensor)
        return tensor

    def start_sum(self, values: Tensor) -> Callable[[], Tensor]:
        """Add up over the ranks. Calling the result waits for this sum, and not for any later work."""
        if self.device.type != "cuda" or (values.is_cpu and not self.host):
            total = self.add_up(values)
            return lambda: total
        on_device = values if values.is_cuda else values.pin_memory().to(self.device, non_blocking=True)
        total, arrived = self.add_up(on_device).to("cpu", non_blocking=True), torch.cuda.Event()
        arrived.record()

        def wait() -> Tensor:
            arrived.synchronize()
            return total

        return wait

    def scatter_sum(self, flat: Tensor) -> Tensor:
        """This rank's slice of the sum over the ranks."""
        if not self.host:
            return flat
        if not self.like_a_gpu:  # gloo's reduce-scatter is an all-reduce in disguise.
            dist.all_to_all_single(terms := torch.empty_like(flat), flat)
            return terms.view(self.ranks.count, -1).sum(dim=0, dtype=torch.float32)
        dist.reduce_scatter_tensor(own := torch.empty_like(self.own_slice(flat)), flat)
        return own

    def gather(self, own_slice: Tensor, *, into: Tensor) -> Tensor:
        dist.all_gather_into_tensor(into, own_slice)
        return into

    def own_slice(self, flat: Tensor) -> Tensor:
        return flat.view(self.ranks.count, -1)[self.ranks.rank]

    def from_leader(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.host:
            dist.broadcast(tensor, 0)
        return tensor

    # On the host, which waits for all the ranks.

    def sum(self, values: Sequence[float]) -> list[float]:
        total = torch.tensor(values, dtype=torch.float64)
        if self.host:
            dist.all_reduce(total, group=self.host)
        return total.tolist()

    def each(self, own: Result) -> list[Result]:
        """Every rank's, in their order."""
        found = [own] * self.ranks.count
        if self.host:
            dist.all_gather_object(found, own, group=self.host)
        return found

    def least(self, value: int) -> int:
        return min(self.each(value))

    def first(self, obstacle: str | None) -> str | None:
        """What the lowest rank that has met an obstacle says of it."""
        if not self.host:
            return obstacle
        return next((f"rank {rank}: {text}" for rank, text in enumerate(self.each(obstacle)) if text), None)

    def on_leader(self, work: Callable[[], Result]) -> Result:
        """Do something once. Every rank gets its result, or its error, so that none is left waiting."""
        outcome: list[Any] = [None, None]
        if self.ranks.leader:
            try:
                outcome[0] = work()
            except ExplainedError as error:
                outcome[1] = error
        if self.host:
            dist.broadcast_object_list(outcome, group=self.host, group_src=0)
        if outcome[1]:
            raise outcome[1]
        result: Result = outcome[0]
        return result
