"""How fast one rank's loader makes batches, and how fast it finds a far step in a large index."""

import math
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from czlm.files import files_under, sync
from czlm.pretrain.bench import material, resident
from czlm.pretrain.bench.results import LoaderSpeed
from czlm.pretrain.data.batches import Batches, count
from czlm.pretrain.data.store import Store
from czlm.pretrain.job import Job
from czlm.pretrain.plan import Plan
from czlm.pretrain.stage import PretrainStage

FAR_STEP = 1_000_000
TIMED_TOKENS = 20_000_000


def measure(stage: PretrainStage, index_tokens: float) -> LoaderSpeed:
    with material.job_of(stage) as (job, text):
        rate, padding = _rate(job)
        large, copies = job.folder / "large", math.ceil(index_tokens / material.SHARD_TOKENS)
        material.write_synthetic(large, job.plan.vocab_size, copies)
        _drop_from_page_cache(large)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, peak = fresh.submit(_seek, large, job.plan).result()
    return LoaderSpeed(
        text=text,
        tokens_per_second=rate,
        padding=padding,
        index_tokens=copies * material.SHARD_TOKENS,
        seek_seconds=seconds,
        seek_peak_bytes=peak,
    )


def _rate(job: Job) -> tuple[float, float]:
    plan, stretch = job.plan, job.plan.stretches[0]
    batches = Batches(Store(job.tokens, "train"), job.mix, plan.seed, stretch.seq_len, plan.settings)
    steps = min(math.ceil(TIMED_TOKENS / stretch.batch_tokens), plan.steps)
    started = time.process_time()
    tokens = sum(
        count(batches.make(plan.first_row(step) + np.arange(stretch.rows), stretch.mask_rate)).tokens
        for step in range(1, steps + 1)
    )
    return tokens / (time.process_time() - started), 1 - tokens / plan.tokens_until(steps)


def _seek(tokens: Path, plan: Plan) -> tuple[float, int]:
    started, stretch = time.perf_counter(), plan.stretches[0]
    batches = Batches(Store(tokens, "train"), {}, plan.seed, stretch.seq_len, plan.settings)
    batches.make((FAR_STEP - 1) * stretch.rows + np.arange(stretch.rows), stretch.mask_rate)
    return time.perf_counter() - started, resident.peak_bytes()


def _drop_from_page_cache(folder: Path) -> None:
    sync(folder)
    for path in files_under(folder):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
