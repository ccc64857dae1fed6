"""What each part of the check runs, and when it has passed."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from xml.etree import ElementTree

from czlm import process
from czlm.bench.gpu_check.running import Check, Figures, Turn
from czlm.errors import Failure
from czlm.stages.pretrain.records import Summary
from czlm.stages.pretrain.speed import TrainingSpeed
from czlm.training.records import SUMMARY, Health, checkpoint_steps, read_metrics
from czlm_eval import RESULTS_FILE, Results

CZLM = [sys.executable, "-m", "czlm"]
FAST_PATHS = ["variable-length attention", "compiled"]
GRADIENTS = (
    "probe_accepts or full_size_batch "
    "or (stock_models_loss and (modernbert or electra) and not (rtd or mlm or separate or disentangled))"
)
"""Of the GPU tests, those of the two models that are then timed."""

BENCHMARKS = {"modernbert-base": "modernbert-base", "electra-base": "electra-base"}
MORE_BENCHMARKS = {
    "bert-base": "bert-base pretrain.seq_len=512",
    "electra-small": "electra-small pretrain.batch_tokens=131072",
    "electra-base with AdamW": "electra-base pretrain.optimizer=adamw",
}
# Beside other processes, the free memory says nothing of the micro-batch that would fit.
BENCHMARK = "pretrain.micro_batch_tokens=32768 --seconds=2"
# Causal steps would need a second graph, and there is no time to compile one.
TRAINING = (
    "pretrain.tokens=3e7 pretrain.causal_share=0 pretrain.micro_batch_tokens=32768 "
    "eval.rates=[2e-4] eval.baselines=[tfidf]"
)
ONE_TASK = "eval.tasks=[{name: facebook, path: $CZLM_DATA/sentiment/facebook}]"
TINY = "model.size=tiny model.width=32 model.heads=2 pretrain.seq_len=32 pretrain.batch_tokens=128"
TINY_BENCHMARK = f"{TINY} tokenizer.vocab_size=1024 pretrain.phases=[] pretrain.steps=1000 --seconds=0"
# In so few tokens only the detection loss falls, so it must weigh as much as it usually does.
TINY_TRAINING = (
    f"{TINY} pretrain.steps=60 pretrain.heldout_tokens=256 eval.epochs=1 eval.min_steps=0 "
    "pretrain.detection_weight=50 pretrain.learning_rate=null"
)


class Part(StrEnum):
    gradients = "gradients"
    ranks = "ranks"
    bench = "bench"
    training = "training"
    tests = "tests"
    more_bench = "more-bench"


USUAL_PARTS = Part.gradients, Part.ranks, Part.bench, Part.training


@dataclass(frozen=True)
class Parts:
    scratch: Path
    tokens: Path | None
    gpus: int
    """0 for the small form on a CPU."""

    @property
    def lock(self) -> Path:
        return self.scratch / "gpu.lock"

    def gradients(self) -> Iterator[Check]:
        yield self._pytest("gradients", "-k", GRADIENTS if self.gpus else "probe_accepts or uncompiled_step")

    def ranks(self) -> Iterator[Check]:
        if self.gpus != 1:
            yield self._pytest("ranks", "-k", "two_ranks", workers=0)

    def tests(self) -> Iterator[Check]:
        yield self._pytest("tests")

    def bench(self) -> Iterator[Check]:
        return map(self._benchmark, BENCHMARKS, BENCHMARKS.values())

    def more_bench(self) -> Iterator[Check]:
        return map(self._benchmark, MORE_BENCHMARKS, MORE_BENCHMARKS.values())

    def training(self) -> Iterator[Check]:
        """Its first step comes early, to compile beside the other checks. The rest is then a real resume."""
        run, real = self.scratch / "run", "CZLM_DATA" in os.environ and self.gpus > 0
        recipe, keys = ("sampler-gpu", TRAINING) if real else ("demo", "" if self.gpus else TINY_TRAINING)
        command = [*CZLM, "run", recipe, f"--out={run}", "--until=eval", "embed=null", *keys.split()]
        command += ["pretrain.compile=true", "pretrain.engine=deepspeed", *[ONE_TASK] * real]
        command += [f"tokens.from={self.tokens}"] if self.tokens else []

        def saved(_: str) -> Figures:
            if not checkpoint_steps(run / "pretrain"):
                raise Failure("It saved no checkpoint.")
            return {}

        def trained(_: str) -> Figures:
            summary, lines = Summary.read(run / "pretrain" / SUMMARY), list(read_metrics(run / "pretrain"))
            _require(summary.fast_paths)
            if not lines[-1]["loss"] < lines[0]["loss"]:
                raise Failure("The loss did not fall.")
            if troubles := [*Health.of(run / "pretrain").roll_backs, *summary.warnings * real]:
                raise Failure(str(troubles[0]))
            tasks = Results.read(run / "eval" / RESULTS_FILE).tasks
            scores = {task.name: {score.title: score.mean for score in task.scores} for task in tasks}
            return {"recipe": recipe, "final": summary.final, "scores": scores}

        yield Check("first step", [*command, "pretrain.max_hours=1e-6"], saved, status=1)
        yield Check("training", command, trained, Turn.LAST)

    def _pytest(self, name: str, *selection: str, workers: int = 8) -> Check:
        results = self.scratch / f"{name}.xml"
        command = [sys.executable, "-m", "pytest", "tests/gpu", *selection, f"--junitxml={results}"]
        # The project's default leaves the slow tests out.
        command += ["-m=slow or not slow", "-q", "--tb=short", "--show-capture=no"]
        command += [f"--numprocesses={min(process.cores() // 2, workers)}"] if self.gpus else []
        environment = {"COLUMNS": "240"}  # Room for each failure's message in pytest's summary.
        if self.tokens:
            environment["CZLM_TEST_TOKENS"] = str(self.tokens)
        if self.gpus:
            every = ",".join(map(str, range(self.gpus)))
            environment["CZLM_TEST_GPU"] = os.environ.get("CUDA_VISIBLE_DEVICES", every)

        def judge(_: str) -> Figures:
            suite = ElementTree.parse(results).getroot()[0].attrib
            if not (passed := int(suite["tests"]) - int(suite["skipped"])):
                raise Failure("Every test was skipped.")
            return {"passed": passed, "skipped": int(suite["skipped"])}

        return Check(name, command, judge, environment=environment)

    def _benchmark(self, name: str, arguments: str) -> Check:
        def judge(output: str) -> Figures:
            speed = TrainingSpeed.model_validate_json(output)
            _require(speed.fast_paths)
            return speed.model_dump(mode="json")

        command = [*CZLM, "bench", "pretrain", *arguments.split(), "--deepspeed", "--json"]
        command += [*(BENCHMARK if self.gpus else TINY_BENCHMARK).split(), f"--lock={self.lock}"]
        return Check(f"bench {name}", command, judge, Turn.TIMED)


def _require(fast_paths: list[str]) -> None:
    if missing := [path for path in FAST_PATHS if path not in fast_paths]:
        raise Failure(f"It ran without a fast path: {missing[0]}.")
