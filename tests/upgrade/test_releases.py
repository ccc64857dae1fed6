"""Programs written against a release keep working, and its runs go on under today's code."""

import json
import shutil
import subprocess

import pytest
import torch

import czlm_slurm
from czlm.recipe.overrides import CONFIGS
from czlm.training.records import checkpoint_steps, read_metrics
from czlm_core.files import files_under
from tests.commands import czlm, czlm_here
from tests.pretrain.runs import saved
from tests.slurm.conftest import cluster, clusters  # noqa: F401
from tests.slurm.driving import until
from tests.upgrade import interface
from tests.upgrade.releases import TINY

STAGES = "corpus", "tokenizer", "tokens", "pretrain", "eval", "release"
TASK = f"--task=mine={CONFIGS}/sample/sentiment.tsv", "seeds=[1]", "rates=[1e-3]", "epochs=1", "batch_size=64"


def stage_states(folder):
    return {
        stage["name"]: stage["state"] for stage in json.loads(czlm_here("status", folder, "--json"))["stages"]
    }


def stamps(folder):
    return {file: file.stat().st_mtime_ns for stage in STAGES for file in files_under(folder / stage)}


def assert_usable(folder, scratch, *, released=True):
    """Every command that reads a run."""
    assert set(stage_states(folder).values()) <= {"done"} | (set() if released else {"reused", "missing"})
    czlm_here("report", folder)
    czlm_here("export", folder / "pretrain/checkpoints/step-00000008", "--out", scratch / "exported")
    weights = (place / "model/model.safetensors" for place in (scratch / "exported", folder / "pretrain"))
    assert next(weights).read_bytes() == next(weights).read_bytes()
    czlm_here("eval", folder, *TASK, "baselines=[]", "--out", scratch / "scores")
    assert json.loads((scratch / "scores/results.json").read_bytes())["tasks"][0]["scores"]
    assert json.loads(czlm_here("use", folder, "fill", "Praha je [MASK].", "--json"))
    if released:
        assert "model.safetensors" in czlm_here("publish", folder, "--repo", "me/model", "--dry-run")


@pytest.mark.slow
def test_a_finished_run_has_nothing_redone_and_can_be_used(release, tmp_path):
    folder = shutil.copytree(release.finished_run(), tmp_path / "run")
    before = stamps(folder)
    for _ in range(2):  # The first stores the recipe in today's format.
        czlm_here("run", "demo", "--out", folder, *TINY)
    assert_usable(folder, tmp_path)
    assert stamps(folder) == before

    czlm_here("run", "demo", "--out", folder, *TINY, "--restart=corpus", "--until=corpus")
    assert [name for name in STAGES if (folder / name).exists()] == ["corpus"]
    digests = (
        json.loads((run / "corpus/manifest.json").read_bytes()) for run in (folder, release.finished_run())
    )
    assert next(digests)["digest"] == next(digests)["digest"]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["ddp", "deepspeed"])
def test_a_stopped_training_resumes_to_the_weights_that_the_release_reaches(release, tmp_path, engine):
    theirs, ours = release.finished_run(), tmp_path / "ours"
    command = "run", "demo", "--until=pretrain", *TINY, f"tokens.from={theirs}", f"pretrain.engine={engine}"
    release.czlm(*command, "--out", ours, "pretrain.max_hours=1e-6", status=1)
    assert checkpoint_steps(ours / "pretrain") == [1]
    if engine == "deepspeed":
        release.czlm(*command, "--out", theirs := shutil.copytree(ours, tmp_path / "theirs"))

    (czlm if engine == "deepspeed" else czlm_here)(*command, "--out", ours)
    assert [line.get("resumed_from") for line in read_metrics(ours / "pretrain")][:3] == [None, 1, None]
    # 2b2d208 adds up some gradients in another order, and 1144413 orders Muon's products otherwise.
    # A key bias's gradient is all rounding, which Adam magnifies by the rate over epsilon.
    rounding = {"2b2d208": 1e-6, "1144413": 3e-5}.get(release.code.name[-7:], 0)
    torch.testing.assert_close(saved(ours), saved(theirs), rtol=0, atol=rounding)
    assert_usable(ours, tmp_path, released=False)


@pytest.mark.cluster
@pytest.mark.usefixtures("cluster")
def test_the_scripts_that_a_release_wrote_finish_the_run(release, tmp_path):
    folder = tmp_path / "run"
    release.czlm("submit", "demo", "--out", folder, "--cluster=local", "--dry-run", *TINY)
    subprocess.run(["bash", folder / "jobs/001/submit.sh"], check=True)
    until(lambda: not any(job.live for job in czlm_slurm.survey(folder / "jobs").jobs), "the jobs", every=1)

    assert stage_states(folder) == dict.fromkeys(STAGES, "done"), czlm_here("status", folder)
    assert "Nothing to queue" in czlm_here("submit", "demo", "--out", folder, "--cluster=local", *TINY)
    assert_usable(folder, tmp_path)


@pytest.mark.slow
def test_the_commands_keys_fields_and_python_names_of_a_release_remain(release):
    run = release.finished_run()
    theirs = set(json.loads(release.python(interface.__file__, run)))
    ours = interface.interface(run)
    assert {"czlm run --ranks VALUE", "czlm Recipe.pretrain.schedule=plateau", "czlm.use.fill(top=)"} < theirs

    demands = {line for line in ours | theirs if " requires " in line}
    lost = [line for line in theirs - ours - demands if f"{line.partition('=')[0]}=*" not in ours]
    assert not lost, "\n".join(sorted(lost))
    # What is new may demand anything.
    known = {line.partition(" takes ")[0] for line in theirs}
    assert [line for line in demands - theirs if line.partition(" requires ")[0] in known] == []
