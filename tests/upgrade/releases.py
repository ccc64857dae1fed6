"""The released commits, whose own code makes the runs that today's code must open."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

RELEASES = [
    "2b2d208",
    "bf7ea37",
    "bac4fc8",
    "1144413",
]
ROOT = Path(__file__).parents[2]
PACKAGES = "pipeline", "core", "tokenizer", "eval", "slurm"
TINY = """
model.width=32 model.heads=2 model.layers=2 pretrain.precision=fp32 pretrain.seq_len=32
pretrain.batch_tokens=160 pretrain.steps=8 pretrain.heldout_tokens=128 pretrain.log_every=1
eval.epochs=10 eval.rates=[1e-2] eval.batch_size=32 eval.tasks.1.methods=[siamese] eval.tasks.1.epochs=1
corpus.workers=1
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Release:
    code: Path

    def python(self, *arguments, status=0):
        path = os.pathsep.join(str(self.code / package) for package in PACKAGES)
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.code,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def czlm(self, *arguments, status=0):
        return self.python("-m", "czlm", *arguments, status=status)

    def finished_run(self):
        """Made once. Tests only read it."""
        folder = self.code / "finished"
        with FileLock(f"{folder}.lock"):
            if not (folder / "report.html").exists():
                self.czlm("run", "demo", "--out", folder, *TINY)
        return folder


def unpack(commit, parent):
    code = parent / f"release-{commit}"
    with FileLock(f"{code}.lock"):
        if not code.exists():
            archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
            if archive.returncode:
                pytest.skip(f"needs commit {commit}: run `git fetch --unshallow`")
            code.mkdir()
            subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    release = Release(code)
    assert release.python("-c", "import czlm; print(czlm.__file__)").startswith(str(code))
    return release
