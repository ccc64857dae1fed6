"""A profile's resources are upper limits. A job asks for as much of them as its work needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from czlm.cluster.profile import Cluster
from czlm.stages.stage import TRAIN, Effort, Pass
from czlm_slurm import Resources

SMALL_SECONDS = 600
"""The least work that is worth another core, another GPU or another job."""
SLOW_GPU, SLOW_CORE = 1e12, 1e10
"""FLOPs a second. Far below the usual, since a time limit that is too short costs a wait in the queue."""
FEWEST_CPUS, LEAST_MEMORY_GB = 4, 16


@dataclass(frozen=True)
class Request:
    """One job, for one pass or for several small ones."""

    passes: Sequence[Pass]
    resources: Resources
    shares: int
    """The tasks among which the last pass is divided."""


def requests(stage: str, passes: Sequence[Pass], effort: Effort, cluster: Cluster) -> list[Request]:
    def seconds(work: Pass) -> float:
        if not cluster.size_jobs:
            return math.inf
        on_gpu = cluster.resources(stage, gpu=True).gpus
        return effort.flops / (SLOW_GPU if on_gpu else SLOW_CORE) if work.gpu else effort.cpu_seconds

    def is_small(work: Pass) -> bool:
        return work.name != TRAIN and seconds(work) <= SMALL_SECONDS

    groups: list[list[Pass]] = []
    for work in passes:
        if groups and is_small(work) and is_small(groups[-1][-1]):
            groups[-1].append(work)
        else:
            groups.append([work])
    return [_request(stage, group, max(map(seconds, group)), cluster) for group in groups]


def _request(stage: str, passes: Sequence[Pass], seconds: float, cluster: Cluster) -> Request:
    gpu = any(work.gpu for work in passes)
    most = cluster.resources(stage, gpu)
    workers = math.ceil(min(max(seconds / SMALL_SECONDS, 1), 1e9))
    at_once = 1 if gpu else most.cpus or 1
    units = min(passes[-1].units, workers)
    shares = min(math.ceil(units / at_once), cluster.max_array) or 1
    busy = max(min(units, shares * at_once), 1)
    return Request(passes, fitted(most, cluster, seconds / busy, None if gpu else workers), shares)


def fitted(most: Resources, cluster: Cluster, seconds: float, cpus: int | None) -> Resources:
    """What is left to Slurm stays so, since the partition's own limits are not known here."""
    if math.isinf(seconds) or not cluster.size_jobs:
        return most
    less: dict[str, float] = {}
    if most.hours:
        spare = 2 * cluster.warning_seconds + SMALL_SECONDS  # To start, and to save.
        less["hours"] = min(math.ceil((seconds + spare) / 1800) / 2, most.hours)
    if cpus and most.cpus:
        less["cpus"] = min(max(cpus, FEWEST_CPUS), most.cpus)
        if most.memory_gb and most.memory_gb > LEAST_MEMORY_GB:
            less["memory_gb"] = max(math.ceil(most.memory_gb * less["cpus"] / most.cpus), LEAST_MEMORY_GB)
    return most.model_copy(update=less)
