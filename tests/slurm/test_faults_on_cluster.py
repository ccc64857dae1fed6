"""Training jobs on a real Slurm that diverge, crash, hang, or land on a broken GPU."""

import json
from pathlib import Path

import pytest

from czlm.stages.pretrain.records import Summary
from czlm.training.records import Health, read_metrics
from tests.commands import czlm
from tests.conftest import SMALL
from tests.slurm.driving import slurm
from tests.slurm.test_pipeline_on_cluster import jobs, stage_states, submit, wait_for_end

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("cluster")]


def with_fault(fault):
    path = f"{Path(__file__).with_name('faults')}:{Path(__file__).parents[2]}"
    return f"cluster.env.PYTHONPATH={path}", f"cluster.env.FAULT={fault}"


def attempts(folder):
    wait_for_end(folder)
    return json.loads((folder / "jobs/001/attempts/pretrain.json").read_text())["attempts"]


@pytest.fixture
def faulty(demo_tokens, tmp_path):
    def run(fault, *more):
        submit(
            tmp_path,
            f"tokens.from={demo_tokens}",
            *SMALL.split(),
            "--until=pretrain",
            *with_fault(fault),
            *more,
        )
        return attempts(tmp_path)

    return run


def test_real_text_on_the_gpu_s_code_path_survives_a_spike_and_a_requeue(czlm_data, tmp_path):
    keys = f"""
        corpus.sources=[{czlm_data}/pretrain/faktaoklimatu.jsonl.zst] eval.tasks=[]
        model.architecture=modernbert model.width=32 model.heads=2 model.layers=2
        pretrain.steps=200 pretrain.batch_tokens=512 pretrain.checkpoint_every=20 pretrain.heldout_tokens=2048
        cluster.env.CZLM_REFERENCE_KERNELS=1
    """
    submit(tmp_path, *keys.split(), *with_fault("spike 110 then signal 150"))
    signalled, last = attempts(tmp_path)
    assert "Saved and stopped at step 15" in signalled["cause"] and last["outcome"] == "done"
    assert set(stage_states(tmp_path).values()) == {"done"}, czlm("status", tmp_path).stdout

    summary = Summary.read(tmp_path / "pretrain/summary.json")
    assert (summary.pretrain.engine, summary.engine, summary.ranks) == ("auto", "DeepSpeed ZeRO-1", 2)
    assert (summary.pretrain.optimizer, summary.precision) == ("muon", "bf16")
    assert summary.fast_paths == ["variable-length attention", "compiled", "gradients exchanged in bf16"]
    assert summary.final["heldout_mlm_loss"] < summary.final["heldout_unigram_loss"] - 0.3
    assert [line["step"] for line in read_metrics(tmp_path / "pretrain")] == list(range(10, 201, 10))
    (roll_back,) = Health.of(tmp_path / "pretrain").roll_backs
    assert roll_back.to == 100 and str(roll_back) in (tmp_path / "release/model/README.md").read_text()
    assert "2 ranks exchange gradients correctly" in jobs(tmp_path)["pretrain"].log.read_text()


@pytest.mark.parametrize(
    ("fault", "cause"), [("error", "ZeroDivisionError"), ("hang", "Timed out waiting 30000ms")]
)
def test_a_rank_that_fails_or_hangs_ends_the_job(faulty, fault, cause):
    (attempt,) = faulty(fault, "pretrain.timeout_minutes=1", "cluster.max_requeues=0")
    assert attempt["outcome"] == "failed" and cause in attempt["cause"]


def test_a_job_leaves_a_node_with_a_broken_gpu(faulty, tmp_path):
    first, second = faulty("broken n1", "cluster.pretrain.nodes=1")
    assert (first["nodes"], first["broken_nodes"]) == ("n1", ["n1"]) and "excludes n1" in first["cause"]
    assert (second["nodes"], second["outcome"]) == ("n2", "done")
    assert "ExcNodeList=n1\n" in slurm("scontrol", "show", "job", jobs(tmp_path)["pretrain"].id)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("broken n2", "too few nodes without n2"), ("broken n1 n2", "All 2 nodes have a fault")],
)
def test_a_job_with_no_sound_nodes_to_go_to_stops(faulty, fault, cause):
    (attempt,) = faulty(fault)
    assert attempt["outcome"] == "failed" and cause in attempt["cause"]
