"""Writes a training's lines of metrics: to `metrics.jsonl`, TensorBoard, the trackers and the terminal."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock

from torch.utils.tensorboard import SummaryWriter

from czlm import console
from czlm.training.records import METRICS, WATCHED, Metrics, read_metrics
from czlm.training.trackers import tracking
from czlm.training.trainer import Trainer
from czlm_core.files import atomic

log = logging.getLogger(__name__)


@contextmanager
def writing(trainer: Trainer) -> Iterator[Callable[[Metrics], None]]:
    """Yields the function to call with each line. Only the leader's does anything.

    A line without a loss adds late scores to an earlier step's. It may come from another thread.
    """
    if not trainer.group.ranks.leader:
        yield lambda line: None
        return
    job, plan, folder, done = trainer.job, trainer.plan, trainer.job.folder, trainer.done
    # Steps that were logged after the checkpoint are about to be taken again.
    _rewrite(folder, (line for line in read_metrics(folder) if line["step"] <= done))
    with ExitStack() as stack:
        board = stack.enter_context(SummaryWriter(folder / "tensorboard", purge_step=done + 1))
        settings, trackers, lock = job.shaping_settings, set(plan.settings.trackers), Lock()
        senders = [stack.enter_context(tracking(name, folder, settings)) for name in trackers]
        update = stack.enter_context(console.progress(job.stage, plan.steps, "step", done))

        def append(step: int, line: Metrics) -> None:
            with (folder / METRICS).open("a") as lines:
                lines.write(json.dumps(line) + "\n")
            update(step, f"loss {line['loss']:.3f}, {line['tokens_per_second']:,.0f} tokens/s")
            if "heldout_loss" in line:
                log.info("%s: step %d, %s", job.stage, step, trainer.objective.describe(line))

        def amend(step: int, late: Metrics) -> None:
            _rewrite(folder, (line | late if line["step"] == step else line for line in read_metrics(folder)))
            scores = (f"{key.removeprefix(WATCHED)} {late[key]:.1f}" for key in late if key != "step")
            log.info("%s: step %d, %s", job.stage, step, ", ".join(scores))

        def write(line: Metrics) -> None:
            step = int(line["step"])
            with lock:
                (append if "loss" in line else amend)(step, line)
                for send in senders:
                    send(line)
                for name in line.keys() - {"step", "steps"}:
                    board.add_scalar(re.sub("^(heldout|watch)_", r"\1/", name), line[name], step)

        yield write


def _rewrite(folder: Path, lines: Iterable[Metrics]) -> None:
    with atomic(folder / METRICS) as draft, draft.open("w") as kept:
        kept.writelines(json.dumps(line) + "\n" for line in lines)
