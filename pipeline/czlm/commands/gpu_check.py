"""`make gpu-check`: the GPU tests, the benchmarks and a short training, with their results in one file.

Everything starts at once, since most of the time goes into compiling. The benchmarks then wait for a lock,
so that each is timed alone on the GPU.
"""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import IO, Annotated, Any
from xml.etree import ElementTree

import typer
from filelock import FileLock
from pydantic import BaseModel

from czlm import console, process
from czlm.errors import Failure
from czlm.stages.pretrain.bench.results import TrainingSpeed
from czlm.stages.pretrain.records import Summary
from czlm.training.records import SUMMARY, read_metrics
from czlm.workflow.manifest import library_versions
from czlm_core.records import Record
from czlm_eval import InputError, Results
from czlm_eval.devices import best_device
from czlm_eval.results import RESULTS_FILE

CZLM = [sys.executable, "-m", "czlm"]
GPU_TESTS = "tests/gpu"
FAST_PATHS = ["variable-length attention", "compiled"]
LOG_TAIL = 12_000
MOST_SECONDS = 1800
"""For one check, its wait for the lock included."""

BENCHMARKS = {"bert-base": 512, "electra-base": 512, "electra-small": 128}
"""Recipes, and the sequence length at which each is timed."""
BENCHMARK = "pretrain.batch_tokens=131072 pretrain.micro_batch_tokens=32768 --seconds=2"
TRAINING = "pretrain.tokens=1e8 eval.rates=[2e-4] eval.baselines=[tfidf]"
TINY = "model.size=tiny model.width=32 model.heads=2 pretrain.seq_len=32 pretrain.batch_tokens=128"
TINY_BENCHMARK = f"{TINY} tokenizer.vocab_size=1024 pretrain.phases=[] --seconds=0"
TINY_TRAINING = f"{TINY} pretrain.steps=60 pretrain.heldout_tokens=256 eval.epochs=1"

Figures = dict[str, Any]


class Part(StrEnum):
    tests = "tests"
    bench = "bench"
    training = "training"


class Outcome(BaseModel):
    passed: bool
    seconds: float
    figures: Figures = {}
    error: str | None = None


class Report(Record):
    started: str
    device: str
    versions: dict[str, str]
    cores: int
    seconds: float = 0
    checks: dict[str, Outcome | None]
    """None until it has ended."""


@dataclass(frozen=True)
class Check:
    name: str
    command: list[str]
    judge: Callable[[str], Figures]
    """Gives the figures from the command's standard output, or raises `Failure`."""
    timed: bool = False
    environment: dict[str, str] = field(default_factory=dict)

    def run(self) -> Outcome:
        started, figures, error = time.monotonic(), {}, None
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                environment = os.environ | self.environment
                run = subprocess.run(
                    self.command, stdout=out, stderr=err, env=environment, timeout=MOST_SECONDS
                )
                if run.returncode:
                    raise Failure(f"Exit status {run.returncode}.")
                figures = self.judge(_text_of(out))
            except (Failure, ValueError, subprocess.TimeoutExpired) as failure:
                error = "\n".join(
                    [str(failure), _text_of(out)[-LOG_TAIL:], _text_of(err)[-LOG_TAIL:]]
                ).strip()
        return Outcome(
            passed=not error, seconds=round(time.monotonic() - started), figures=figures, error=error
        )


@dataclass(frozen=True)
class Checks:
    scratch: Path
    tokens: Path | None
    cpu: bool

    def tests(self) -> Iterator[Check]:
        results = self.scratch / "tests.xml"
        workers = min(max(process.cores() // 2, 1), 8)
        command = [
            sys.executable,
            "-m",
            "pytest",
            GPU_TESTS,
            "-m=slow or not slow",  # The project's default leaves the slow ones out.
            "-q",
            "--tb=short",
            "--show-capture=no",
            f"--junitxml={results}",
        ]
        # The CPU form only shows that the part works: the test suite runs them all on reference kernels.
        command += ["-k", "probe_accepts"] if self.cpu else [f"--numprocesses={workers}", "--timeout=300"]
        environment = {"COLUMNS": "240"}  # Room for each failure's message in pytest's summary.
        if self.tokens:
            environment["CZLM_TEST_TOKENS"] = str(self.tokens)
        if not self.cpu:
            environment["CZLM_TEST_GPU"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0")

        def judge(_: str) -> Figures:
            suite = ElementTree.parse(results).getroot()[0].attrib
            return {"passed": int(suite["tests"]) - int(suite["skipped"]), "skipped": int(suite["skipped"])}

        yield Check("tests", command, judge, environment=environment)

    def bench(self) -> Iterator[Check]:
        def judge(output: str) -> Figures:
            speed = TrainingSpeed.model_validate_json(output)
            _require(speed.fast_paths)
            return speed.model_dump(mode="json")

        for recipe, seq_len in BENCHMARKS.items():
            command = [
                *CZLM,
                "bench",
                "pretrain",
                recipe,
                f"pretrain.seq_len={seq_len}",
                "--deepspeed",
                "--json",
            ]
            command += [*(TINY_BENCHMARK if self.cpu else BENCHMARK).split(), f"--lock={self.lock}"]
            yield Check(f"bench {recipe}", command, judge, timed=True)

    def training(self) -> Iterator[Check]:
        run, real = self.scratch / "run", "CZLM_DATA" in os.environ and not self.cpu
        command = [
            *CZLM,
            "run",
            "sampler-gpu" if real else "demo",
            f"--out={run}",
            "--until=eval",
            "embed=null",
        ]
        command += ["pretrain.compile=true", *(TINY_TRAINING if self.cpu else TRAINING * real).split()]
        command += [f"tokens.from={self.tokens}"] if self.tokens else []

        def judge(_: str) -> Figures:
            summary, lines = Summary.read(run / "pretrain" / SUMMARY), list(read_metrics(run / "pretrain"))
            _require(summary.fast_paths)
            if not lines[-1]["loss"] < lines[0]["loss"]:
                raise Failure("The loss did not fall.")
            if summary.warnings and real:
                raise Failure(summary.warnings[0])
            tasks = Results.read(run / "eval" / RESULTS_FILE).tasks
            return {
                "recipe": "sampler-gpu" if real else "demo",
                "final": summary.final,
                "scores": {task.name: {score.title: score.mean for score in task.scores} for task in tasks},
            }

        yield Check("training", command, judge)

    @property
    def lock(self) -> Path:
        return self.scratch / "gpu.lock"


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _require(fast_paths: list[str]) -> None:
    if missing := [path for path in FAST_PATHS if path not in fast_paths]:
        raise Failure(f"It ran without a fast path: {missing[0]}.")


def run_all(checks: list[Check], lock: Path, at_once: int) -> Iterator[tuple[str, Outcome]]:
    """Outcomes as they come. The benchmarks get the lock when nothing else is left."""
    others = {check.name for check in checks if not check.timed}
    with ThreadPoolExecutor(at_once) as pool, FileLock(lock) as held:
        running = {pool.submit(check.run): check.name for check in sorted(checks, key=lambda c: c.timed)}
        if not others:
            held.release()
        for done in as_completed(running):
            others.discard(running[done])
            if not others:
                held.release()
            yield running[done], done.result()


def machine(cpu: bool) -> tuple[str, dict[str, str]]:
    import torch

    versions = {"python": platform.python_version(), **library_versions()}
    if cpu:
        return "CPU with reference kernels", versions
    if best_device().type == "cpu":
        raise InputError("This machine shows no GPU. Run this on a GPU node, or try `make gpu-check-cpu`.")
    card = torch.cuda.get_device_properties()
    runtime = {"rocm": torch.version.hip} if torch.version.hip else {"cuda": str(torch.version.cuda)}
    return f"{card.name}, {card.total_memory / 2**30:.0f} GiB", versions | runtime


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default all.")] = None,
    tokens: Annotated[
        Path | None, typer.Option(exists=True, resolve_path=True, help="A run with token shards to train on.")
    ] = None,
    out: Path = Path("gpu-check.json"),
    cpu: Annotated[bool, typer.Option("--cpu", help="A small form, on reference kernels.")] = False,
) -> None:
    started = time.monotonic()
    os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", CZLM_REFERENCE_KERNELS=str(int(cpu)))
    os.environ.update({"CUDA_VISIBLE_DEVICES": "", "SLURM_GPUS_ON_NODE": "0"} if cpu else {})
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(min(process.cores(), 4)))
    try:
        device, versions = machine(cpu)
    except InputError as error:
        console.err.print(f"gpu-check: {error}", soft_wrap=True)
        raise typer.Exit(2) from None
    with tempfile.TemporaryDirectory() as scratch:
        all_checks = Checks(Path(scratch), tokens, cpu)
        checks = [check for part in dict.fromkeys(parts or Part) for check in getattr(all_checks, part)()]
        now = datetime.now(UTC).isoformat(timespec="seconds")
        outcomes: dict[str, Outcome | None] = dict.fromkeys(check.name for check in checks)
        report = Report(started=now, device=device, versions=versions, cores=process.cores(), checks=outcomes)
        report.write(out)
        for name, outcome in run_all(checks, all_checks.lock, at_once=process.cores()):
            outcomes[name], seconds = outcome, round(time.monotonic() - started)
            report.model_copy(update={"checks": outcomes, "seconds": seconds}).write(out)
            console.out.print(
                f"{console.duration(seconds)} {name}: {outcome.error or 'passed'}", soft_wrap=True
            )
    console.out.print(f"Results: {out}", soft_wrap=True)
    raise typer.Exit(0 if all(outcome and outcome.passed for outcome in outcomes.values()) else 1)


if __name__ == "__main__":
    typer.run(main)
