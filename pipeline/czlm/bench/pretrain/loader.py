"""How fast one rank's loader makes batches, and how fast it finds a far step in a large index."""

import math
import os
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from czlm.bench.memory import in_new_process, peak_bytes
from czlm.bench.pretrain import workload
from czlm.stages.pretrain.data.sampler import Sampler
from czlm.stages.pretrain.data.store import Store
from czlm.stages.pretrain.plan import Plan
from czlm.stages.pretrain.speed import Delivery, LoaderSpeed
from czlm.stages.pretrain.stage import PretrainStage
from czlm.training.ranks import Ranks
from czlm_core.files import files_under, sync

FAR_STEP = 1_000_000
TIMED_TOKENS = 20_000_000


def measure(stage: PretrainStage, index_tokens: float) -> LoaderSpeed:
    with workload.job_of(stage) as (job, text):
        sampler = partial(Sampler, Store(job.tokens, "train"), job.plan, Ranks())
        rate, padding = _rate(sampler())
        cores = sorted(os.sched_getaffinity(0))
        deliveries = [_delivery(sampler(), cores[:count]) for count in (1, 2, 4) if count <= len(cores)]
        large, copies = job.folder / "large", math.ceil(index_tokens / workload.SHARD_TOKENS)
        workload.write_synthetic(large, job.plan.vocab_size, copies)
        _drop_from_page_cache(large)
        seconds, peak = in_new_process(_seek, large, replace(job.plan, steps=FAR_STEP))
    return LoaderSpeed(
        text=text,
        tokens_per_second=rate,
        deliveries=deliveries,
        padding=padding,
        index_tokens=copies * workload.SHARD_TOKENS,
        seek_seconds=seconds,
        seek_peak_bytes=peak,
    )


def _rate(sampler: Sampler) -> tuple[float, float]:
    plan = sampler.plan
    steps = min(math.ceil(TIMED_TOKENS / plan.settings.batch_tokens), plan.steps)
    sampler.step(1)  # The first one also sets up the order.
    started = time.process_time()
    tokens = sum(sampler.step(step).counts()["tokens"] for step in range(1, steps + 1))
    return tokens / (time.process_time() - started), 1 - tokens / plan.tokens_until(steps)


def _delivery(sampler: Sampler, cores: list[int]) -> Delivery:
    """The workers, their threads and the training thread all share these cores."""
    # The process that seeks must do without torch.
    from czlm.training.data.loader import STEPS_AHEAD, Loader
    from czlm.training.data.shapes import Shapes

    plan, before = sampler.plan, os.sched_getaffinity(0)
    loader = Loader(sampler, Shapes(plan.settings.batch_tokens), workers=len(cores))
    warm_up = 2 * STEPS_AHEAD * len(cores)
    timed = min(math.ceil(len(cores) * TIMED_TOKENS / plan.settings.batch_tokens), plan.steps - warm_up)
    os.sched_setaffinity(0, cores)
    try:
        with closing(loader.steps(1)) as steps:
            counts = (own.counts["tokens"] for _, own in steps if own.micro_batches)
            sum(islice(counts, warm_up))
            started, thread_started = time.perf_counter(), time.thread_time()
            rate = sum(islice(counts, timed)) / (time.perf_counter() - started)
            held = (time.thread_time() - thread_started) / timed
    finally:
        os.sched_setaffinity(0, before)
    return Delivery(cores=len(cores), tokens_per_second=rate, thread_seconds_per_step=held)


def _seek(tokens: Path, plan: Plan) -> tuple[float, int]:
    started = time.perf_counter()
    Sampler(Store(tokens, "train"), plan, Ranks()).step(FAR_STEP)
    return time.perf_counter() - started, peak_bytes()


def _drop_from_page_cache(folder: Path) -> None:
    sync(folder)
    for path in files_under(folder):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
