"""Turns each step's metrics into `metrics.jsonl`, curves, progress and warnings."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from czlm import console
from czlm.errors import Failure
from czlm.training.engine.flat import StepMetrics
from czlm.training.records import METRICS, CheckpointState, Metrics, read_metrics
from czlm.training.trackers import tracking
from czlm.training.trainer import Trainer
from czlm_core.files import atomic

log = logging.getLogger(__name__)


class Monitor:
    """Every rank takes part in adding up the metrics; the leader writes them."""

    def __init__(self, trainer: Trainer, resumed: CheckpointState | None) -> None:
        self.trainer, self.plan, self.group = trainer, trainer.plan, trainer.group
        self.stage, self.objective = trainer.job.stage, trainer.objective
        self.warnings: dict[str, str] = {}
        self._resumed = resumed
        self._started = self._last_time = time.monotonic()
        self._first = self._last_step = resumed.step if resumed else 0
        self._tokens = self._last_tokens = resumed.real_tokens if resumed else 0
        self._unchecked: dict[int, Tensor] = {}
        self._write: Callable[[Metrics], None] = lambda line: None

    @contextmanager
    def writing(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.group.ranks.leader:
                self._write = self._open(stack)
            yield

    def clock(self) -> tuple[float, float]:
        """Seconds of training over all starts, and the same summed over the devices."""
        elapsed, before = time.monotonic() - self._started, self._resumed
        seconds, device_seconds = (before.seconds, before.device_seconds) if before else (0, 0)
        return round(seconds + elapsed, 3), round(device_seconds + elapsed * self.group.ranks.count, 3)

    def progress(self) -> dict[str, float]:
        """For a checkpoint to carry to the next start."""
        seconds, device_seconds = self.clock()
        return {"seconds": seconds, "device_seconds": device_seconds, "real_tokens": self._tokens}

    def record(self, step: int, metrics: StepMetrics, real_tokens: float) -> None:
        """Note a step. Only one that is logged waits for the device."""
        settings = self.plan.settings
        self._unchecked[step] = metrics["loss"] + metrics["grad_norm"]
        self._tokens += round(real_tokens)
        measure = self.plan.measures(step)
        if not measure and step % settings.log_every:
            return
        self.check()
        line: Metrics = {"step": step, "steps": self.plan.steps, **self._summed(metrics)}
        now = time.monotonic()
        line["lr"] = float(self.plan.learning_rate(step))
        line |= self.plan.progress(step, self._tokens)
        line["tokens_per_second"] = round((self._tokens - self._last_tokens) / (now - self._last_time), 1)
        line["seconds"], line["device_seconds"] = self.clock()
        if self._resumed and self._last_step == self._first:
            line["resumed_from"] = self._first
        if measure and self.trainer.heldout_loader:
            line |= {
                f"heldout_{name}": value for name, value in self._summed(self.trainer.heldout(step)).items()
            }
            self._warn(line)
        self._write(line)
        self._last_step, self._last_time, self._last_tokens = step, time.monotonic(), self._tokens

    def check(self) -> None:
        """Fail, on every rank, if any step since the last check was not finite on any."""
        values = (
            self.group.sum(torch.stack(list(self._unchecked.values())).tolist()) if self._unchecked else []
        )
        for step, value in zip(self._unchecked, values, strict=True):
            if not math.isfinite(value):
                raise Failure(
                    f"The loss or its gradient is not finite at step {step}; nothing after it was saved. "
                    f"Lower {self.stage}.learning_rate or raise {self.stage}.warmup_steps, "
                    f"and add --restart {self.stage}."
                )
        self._unchecked.clear()

    def _summed(self, metrics: StepMetrics) -> Metrics:
        flat = torch.cat([figure.flatten() for figure in metrics.values()])
        totals = torch.tensor(self.group.sum(flat.tolist())).split([f.numel() for f in metrics.values()])
        line: Metrics = {}
        for name, total in zip(metrics, totals, strict=True):
            line |= self.objective.summarise(name, total)
        return line | self.objective.derive(line)

    def _warn(self, line: Metrics) -> None:
        current = dict(self.objective.warnings(line))
        for kind in current.keys() - self.warnings.keys() if self.group.ranks.leader else ():
            log.warning("%s", current[kind])
        self.warnings = current

    def _open(self, stack: ExitStack) -> Callable[[Metrics], None]:
        folder = self.trainer.job.folder
        # Steps that were logged after the checkpoint are about to be taken again.
        with atomic(folder / METRICS) as draft, draft.open("w") as kept:
            kept.writelines(
                json.dumps(line) + "\n" for line in read_metrics(folder) if line["step"] <= self._first
            )
        lines = stack.enter_context((folder / METRICS).open("a", buffering=1))
        board = stack.enter_context(SummaryWriter(folder / "tensorboard", purge_step=self._first + 1))
        settings = self.plan.settings
        described = {"seed": self.plan.seed, "model": self.plan.model.shape(), self.stage: settings.shape()}
        track = stack.enter_context(tracking(settings.trackers, folder, described))
        update = stack.enter_context(console.progress(self.stage, self.plan.steps, "step", self._first))

        def write(line: Metrics) -> None:
            step = int(line["step"])
            lines.write(json.dumps(line) + "\n")
            track(line)
            for name in line.keys() - {"step", "steps"}:
                board.add_scalar(name.replace("heldout_", "heldout/"), line[name], step)
            update(step, f"loss {line['loss']:.3f}, {line['tokens_per_second']:,.0f} tokens/s")
            if "heldout_loss" in line:
                log.info("%s: step %d, %s", self.stage, step, self.objective.describe(line))

        return write
