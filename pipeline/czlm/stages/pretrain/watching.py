"""Scores checkpoints on `pretrain.watch` while training goes on.

Each is scored on the CPU by a process of its own, which shares neither memory nor random state with training.
"""

import logging
import math
import multiprocessing
import os
import resource
import shutil
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Lock

from czlm import process, stop
from czlm.stages.pretrain.plan import Plan
from czlm.stages.pretrain.records import TOKENIZER_COPY
from czlm.training.records import WATCHED, Metrics, checkpoint_folder
from czlm_core.files import link_or_copy, remove
from czlm_eval import EvalSettings, glance
from czlm_model.devices import hide_gpus

SHARE = 0.03
"""Of the training's time that watching may cost on a CPU. On a GPU it takes only cores that are idle."""
FIRST_SECONDS = 10
"""What a first scoring is taken to cost. Starting Python and torch is most of that."""
MOST_WAITING = 4
"""Checkpoints, each of which keeps its weights on the disk."""
BUSY_CORES = 5
"""Of a GPU's rank: the training thread and the loader."""

log = logging.getLogger(__name__)


class Watcher(AbstractContextManager[Callable[[int], None]]):
    def __init__(
        self,
        plan: Plan,
        tasks: EvalSettings,
        folder: Path,
        write: Callable[[Metrics], None],
        *,
        done: int,
        on_gpu: bool,
        deadline: float,
    ) -> None:
        """Training goes on after step `done`."""
        self.plan, self.tasks, self.folder, self.done, self.write = plan, tasks, folder, done, write
        self.deadline = deadline
        self.rationed = not on_gpu and plan.settings.watch_every is None
        self.threads = max(process.cores() - BUSY_CORES, 1) if on_gpu else 1
        self._started, self._spent, self._last_cost = time.monotonic(), 0.0, float(FIRST_SECONDS)
        self._thread = ThreadPoolExecutor(1, "watch")
        self._queued: dict[int, Future[None]] = {}
        self._child: BaseProcess | None = None
        self._closing, self._lock = False, Lock()

    def __enter__(self) -> Callable[[int], None]:
        return self.offer

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self._finish()
        finally:
            self._close()

    def offer(self, step: int) -> None:
        """A checkpoint that has just been written. Its files are linked, since training will delete them."""
        if not self._wants(step):
            return
        if len(self._waiting()) >= MOST_WAITING:
            log.warning("Step %d is not scored, since earlier ones still wait. Raise watch_every.", step)
            return
        scratch = self._scratch(step)
        try:
            remove(scratch)
            scratch.mkdir()
            for file in checkpoint_folder(self.folder, step).iterdir():
                if not file.name.startswith("optimizer"):
                    link_or_copy(file, scratch / file.name)
        except OSError as error:
            shutil.rmtree(scratch, ignore_errors=True)
            log.warning("Step %d is not scored: %s", step, error)
        else:
            self._queued[step] = self._thread.submit(self._score, step, scratch)

    def _finish(self) -> None:
        """Wait for the scores that were asked for, but not so long that the other ranks would give up."""
        settings = self.plan.settings
        end = min(time.time() + settings.timeout_minutes * 60 / 2, self.deadline)
        while settings.watch_every and self._waiting() and time.time() < end and not stop.requested():
            wait(self._queued.values(), timeout=1)

    def _close(self) -> None:
        if self.plan.settings.watch_every and (waiting := self._waiting()):
            log.warning("These steps are left without a score: %s", ", ".join(map(str, waiting)))
        with self._lock:
            self._closing = True
            if self._child:
                self._child.kill()
        self._thread.shutdown(cancel_futures=True)
        for step in self._queued:
            shutil.rmtree(self._scratch(step), ignore_errors=True)

    def _waiting(self) -> list[int]:
        return [step for step, scoring in self._queued.items() if not scoring.done()]

    def _scratch(self, step: int) -> Path:
        """Named as a draft, so that it is swept away after a kill."""
        return self.folder / f".step-{step}.partial"

    def _wants(self, step: int) -> bool:
        plan = self.plan
        if step <= plan.causal_steps or not plan.logs(step):
            return False
        if plan.settings.watch_every:
            return plan.must_be_scored(step)
        earned = SHARE * (time.monotonic() - self._started) if self.rationed else math.inf
        return not self._waiting() and step < plan.steps and self._spent + self._last_cost <= earned

    def _allowance(self, step: int) -> int | None:
        """CPU seconds that are left of the share, at the pace so far."""
        whole = (time.monotonic() - self._started) * (self.plan.steps - self.done) / (step - self.done)
        return max(int(SHARE * whole - self._spent), 1) if self.rationed else None

    def _score(self, step: int, scratch: Path) -> None:
        before = _children_seconds()
        try:
            scores = self._in_a_child(scratch, self._allowance(step))
            self.write({"step": step} | {WATCHED + name: round(score, 2) for name, score in scores.items()})
        except Exception as error:
            if not self._closing:
                log.warning("Step %d is not scored, and training goes on: %s", step, error)
        finally:
            self._last_cost = _children_seconds() - before
            self._spent += self._last_cost
            remove(scratch)

    def _in_a_child(self, scratch: Path, seconds: int | None) -> dict[str, float]:
        context = multiprocessing.get_context("spawn")
        answers, sender = context.Pipe(duplex=False)
        arguments = sender, scratch, self.folder / TOKENIZER_COPY, self.tasks, self.threads, seconds
        with answers:
            with sender, self._lock:
                if self._closing:
                    raise RuntimeError("training has ended")
                with stop.blocked_for_children():
                    (child := context.Process(target=_child, args=arguments)).start()
                self._child = child
            try:
                answer: dict[str, float] | str = answers.recv()
            except EOFError:
                dear = f", or cost over {SHARE:.0%} of the training. To pay more, set pretrain.watch_every"
                answer = f"its process ran out of memory, or was killed{dear * self.rationed}."
            child.join()
        if isinstance(answer, str):
            raise RuntimeError(answer)
        return answer


def _child(
    answers: Connection,
    checkpoint: Path,
    tokenizer: Path,
    tasks: EvalSettings,
    threads: int,
    seconds: int | None,
) -> None:
    try:
        hide_gpus()
        os.nice(19)
        with suppress(OSError):  # Where memory runs out, the kernel is to end this process and not a rank.
            Path("/proc/self/oom_score_adj").write_text("1000")
        if seconds:
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        process.prepare()
        logging.disable(logging.WARNING)
        import torch

        from czlm.stages.pretrain.export import export

        torch.set_num_threads(threads)
        export(checkpoint, tokenizer, checkpoint)
        answers.send(glance(checkpoint / "model", tasks, checkpoint / "eval"))
    except Exception as error:
        answers.send(str(error) or repr(error))


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system
