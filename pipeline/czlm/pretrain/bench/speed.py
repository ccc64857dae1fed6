"""Times czlm's training step, loader included, and the stock baseline's on the same ranks."""

import gc
import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import torch

from czlm.pretrain.bench import baseline, material, resident
from czlm.pretrain.bench.results import Pace, TrainingSpeed
from czlm.pretrain.group import Group, join
from czlm.pretrain.ranks import Ranks
from czlm.pretrain.stage import PretrainStage
from czlm.pretrain.trainer import Trainer

log = logging.getLogger(__name__)


def measure(stage: PretrainStage, seconds: float, ranks: Ranks) -> TrainingSpeed:
    settings = stage.settings
    with (
        material.job_of(stage) as (job, text),
        join(ranks, settings.timeout_minutes, always=settings.engine == "deepspeed") as group,
    ):
        trainer = Trainer(job, group)
        hardware, engine, micro_tokens = trainer.hardware, trainer.engine.name, trainer.micro_tokens
        flops = job.plan.flops_per_token(job.plan.stretches[0])
        watch = Stopwatch(group, seconds, _matrix_rate(group.device, hardware.bf16) / flops)
        ours = watch.time("czlm", _steps(trainer))
        del trainer

        stock = {}
        for compiled in (False,) if settings.compile is False else (False, True):
            name = "stock, compiled" if compiled else "stock"
            steps = partial(baseline.steps, job, group, bf16=hardware.bf16, compiled=compiled)
            stock[name] = _at_largest_size(watch, name, steps, min(micro_tokens, settings.batch_tokens))
    return TrainingSpeed(
        model=job.plan.model,
        seq_len=settings.seq_len,
        batch_tokens=settings.batch_tokens,
        vocab_size=job.plan.vocab_size,
        flops_per_token=flops,
        text=text,
        device=hardware.name,
        ranks=ranks.count,
        engine=engine,
        precision=hardware.precision,
        compiled=hardware.compiled,
        czlm=ours,
        stock=stock,
        ratio=ours.tokens_per_second / max(pace.tokens_per_second for pace in stock.values()),
    )


@dataclass(frozen=True)
class Stopwatch:
    group: Group
    seconds: float
    ceiling: float
    """Tokens a second on one device, were it busy with nothing but large matrix products."""

    def time(self, name: str, steps: Iterator[int]) -> Pace:
        """`steps` takes a step for each item, which is its count of tokens on this rank."""
        if self.group.ranks.leader:
            log.info("bench: timing %s", name)
        on_gpu = self.group.device.type == "cuda"
        gc.collect()
        if on_gpu:
            torch.compiler.reset()  # Frees the CUDA graphs of the contender before.
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        resident.reset_peak()
        # A CUDA graph is recorded in its second call and replayed from its third.
        _, warm_up = self._take(steps, 5 if on_gpu else 1)
        _, one = self._take(steps, 1)
        count = self.group.least(min(math.ceil(self.seconds / one), material.MOST_STEPS - 10))
        tokens, elapsed = self._take(steps, max(count, 2))
        return Pace(
            tokens_per_second=tokens / elapsed,
            utilisation=tokens / elapsed / self.group.ranks.count / self.ceiling,
            peak_bytes=torch.cuda.max_memory_reserved() if on_gpu else resident.peak_bytes(),
            warm_up_seconds=warm_up,
        )

    def _take(self, steps: Iterator[int], count: int) -> tuple[float, float]:
        started = time.perf_counter()
        tokens = sum(islice(steps, count))
        _finish(self.group.device)
        return self.group.sum([tokens])[0], time.perf_counter() - started


def _steps(trainer: Trainer) -> Iterator[int]:
    for step, share in trainer.feed.steps(1):
        trainer.step(step, share, trainer.group.sum(share.counts))
        yield share.counts.tokens


def _at_largest_size(watch: Stopwatch, name: str, steps: Callable[[int], Iterator[int]], tokens: int) -> Pace:
    """Stock needs more memory for a token, so czlm's micro-batch is halved until it fits."""
    while True:
        try:
            return watch.time(name, steps(tokens))
        except torch.OutOfMemoryError:
            if not (tokens := tokens // 2):
                raise


def _matrix_rate(device: torch.device, bf16: bool) -> float:
    """The best FLOP/s of a few square products."""
    side = 8192 if device.type == "cuda" else 1024
    matrix = torch.randn(side, side, device=device, dtype=torch.bfloat16 if bf16 else torch.float32)
    times = []
    for _ in range(10):
        _finish(device)
        started = time.perf_counter()
        matrix @ matrix
        _finish(device)
        times.append(time.perf_counter() - started)
    return 2 * side**3 / min(times)


def _finish(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
