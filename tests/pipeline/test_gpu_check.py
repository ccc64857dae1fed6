"""`make gpu-check`, in the small form that needs no GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from czlm.commands.gpu_check import Check, Checks, run_all

ROOT = Path(__file__).parents[2]
CORPUS_LIBRARIES = "duckdb", "pycld2", "py3langid", "fastwarc", "resiliparse", "mwparserfromhell"


def gpu_check(folder, *arguments, **env):
    command = [sys.executable, "-m", "czlm.commands.gpu_check", f"--out={folder / 'found.json'}", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=os.environ | env)


def python(code):
    return [sys.executable, "-c", code]


def test_a_failure_stops_nothing_and_a_benchmark_waits_for_all_else(tmp_path):
    lock, done = tmp_path / "lock", tmp_path / "done"
    waits = f"import filelock, os\nwith filelock.FileLock('{lock}'): print(os.path.exists('{done}'))"
    checks = [
        Check("timed", python(waits), lambda output: {"after": output.strip()}, timed=True),
        Check("broken", python("exit('the cause')"), dict),
        Check("slow", python(f"import time; time.sleep(1); open('{done}', 'w')"), dict),
    ]
    outcomes = run_all(checks, lock, at_once=3)
    name, broken = next(outcomes)
    with pytest.raises(Timeout):
        FileLock(lock).acquire(timeout=0)
    assert name == "broken" and not broken.passed and "the cause" in broken.error
    assert {name: each.figures for name, each in outcomes} == {"slow": {}, "timed": {"after": "True"}}


@pytest.mark.slow
def test_the_gpu_tests_include_the_slow_ones(tmp_path):
    (check,) = Checks(scratch=tmp_path, cpu=False, tokens=None).tests()
    listed = subprocess.run([*check.command, "--collect-only"], cwd=ROOT, capture_output=True, text=True)
    assert "test_a_compiled_run_resumes" in listed.stdout and "deselected" not in listed.stdout


def test_without_a_gpu_it_says_so(tmp_path):
    done = gpu_check(tmp_path)
    assert done.returncode == 2 and "shows no GPU" in done.stderr


def test_one_part_runs_alone_and_its_failure_is_in_the_file(tmp_path):
    assert gpu_check(tmp_path, "--cpu", "training", f"--tokens={tmp_path}").returncode == 1
    ((name, outcome),) = json.loads((tmp_path / "found.json").read_text())["checks"].items()
    assert name == "training" and "is not a run folder" in outcome["error"]


@pytest.mark.install
def test_every_part_passes_without_the_corpus_libraries(demo_tokens, tmp_path):
    for name in CORPUS_LIBRARIES:
        (tmp_path / f"{name}.py").write_text("raise ImportError('not installed')")
    done = gpu_check(tmp_path, "--cpu", f"--tokens={demo_tokens}", PYTHONPATH=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["device"] == "CPU with reference kernels" and {"torch", "python"} < found["versions"].keys()
    figures = {name: outcome["figures"] for name, outcome in found["checks"].items()}
    assert figures.pop("tests")["passed"] and figures.pop("training")["scores"]["sentiment"]["pretrained"]
    assert [(len(each["stock"]), bool(each["deepspeed"])) for each in figures.values()] == [(2, True)] * 3
