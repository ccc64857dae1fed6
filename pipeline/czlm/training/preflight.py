"""The short check that opens every start of a training, on the devices that it was given.

It settles the fast paths and the engine. The compiled graph is checked later, when it is built.
"""

import logging
from typing import NamedTuple

from czlm.errors import Failure, InputError
from czlm.training.engine import probes, zero
from czlm.training.engine.base import Engine
from czlm.training.engine.hardware import Hardware
from czlm.training.engine.plain import PlainEngine
from czlm.training.group import Group
from czlm.training.schedule import Schedule
from czlm.training.settings import TrainingSettings

log = logging.getLogger(__name__)


class Setup(NamedTuple):
    hardware: Hardware
    engine: type[Engine]


def check(plan: Schedule, group: Group) -> Setup:
    if group.ranks.count > 1:
        if obstacle := group.first(probes.exchange_obstacle(group)):
            raise Failure(
                f"The ranks cannot exchange gradients ({obstacle}). Run `czlm doctor` on these nodes."
            )
        bandwidth = probes.bus_bandwidth(group)
        if group.ranks.leader:
            log.info("check: %d ranks exchange gradients correctly, at %s", group.ranks.count, bandwidth)
    return Setup(Hardware.choose(plan, group), engine_for(plan.settings, group))


def engine_for(settings: TrainingSettings, group: Group) -> type[Engine]:
    if not settings.uses_zero(group.ranks.count):
        return PlainEngine
    if not (obstacle := group.first(zero.import_obstacle(group.device))):
        return zero.ZeroEngine
    cause = f"DeepSpeed cannot be imported here ({obstacle})."
    if settings.engine == "deepspeed":
        raise InputError(
            f"{cause} On a GPU node it may need a CUDA toolkit: load that module or set CUDA_HOME. "
            "Or set `engine: ddp`; checkpoints carry over."
        )
    if group.ranks.leader:
        log.warning("%s DDP trains instead, with more memory. Set `engine: ddp` to silence this.", cause)
    return PlainEngine
