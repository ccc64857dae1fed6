"""The real clients of W&B and MLflow, offline."""

import json
import sqlite3
import struct
import threading
from contextlib import closing

import pytest

from czlm.training import trackers
from czlm.training.records import read_metrics
from tests.pretrain.runs import interrupt, train


def wandb_history(file):
    """From the log that `wandb sync` would send. Its records are split to fit blocks of 32 kB."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, pending = file.read_bytes(), 7, b""
    while at + 7 <= len(content):
        if (room := -at % 32768) and room < 7:
            at += room
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pending, at = pending + content[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            items, pending = Record.FromString(pending).history.item, b""
            if items:
                yield {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


@pytest.mark.slow
def test_each_tracker_holds_one_run_with_every_step_once_across_starts(new_run, monkeypatch, tmp_path):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    for name in "WANDB_MODE", "MLFLOW_TRACKING_URI":
        monkeypatch.delenv(name, raising=False)
    for name in "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(trackers, "PATIENCE_SECONDS", 600)
    interrupt(new_run(), 2)
    interrupt(run := new_run("pretrain.trackers=[wandb,mlflow]"), 3)
    train(run)
    expected = [(line["step"], line["loss"]) for line in read_metrics(run.folder / "pretrain")]
    assert len(expected) == 8

    (log,) = run.folder.glob("tracking/wandb/offline-run-*/*.wandb")
    assert [(line["_step"], line["loss"]) for line in wandb_history(log)] == expected

    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{run.folder}/tracking/mlflow.db")
    (tracked,) = client.search_runs([client.get_experiment_by_name("czlm").experiment_id])
    history = client.get_metric_history(tracked.info.run_id, "loss")
    assert sorted((each.step, each.value) for each in history) == expected
    assert (tracked.info.status, tracked.data.params["model.width"]) == ("FINISHED", "32")


@pytest.mark.slow
def test_a_tracker_that_cannot_write_costs_one_warning(new_run, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:////dev/null/mlflow.db")
    monkeypatch.setattr(trackers, "PATIENCE_SECONDS", 600)
    run = train(new_run("pretrain.trackers=[mlflow]"))
    assert (run.folder / "pretrain/manifest.json").exists()
    assert caplog.text.count("mlflow failed, and training goes on") == 1


@pytest.mark.slow
def test_mlflow_writes_into_a_run_folder_whose_name_looks_like_a_url(new_run, monkeypatch, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(trackers, "PATIENCE_SECONDS", 600)
    run = train(new_run("pretrain.trackers=[mlflow]", name="proč ne? 100%20 #2"))
    assert list(tmp_path.iterdir()) == [run.folder]
    with closing(sqlite3.connect(run.folder / "tracking/mlflow.db")) as store:
        assert store.execute("select count(*) from metrics where key = 'loss'").fetchone() == (8,)


def test_a_tracker_that_hangs_is_left_behind(new_run, monkeypatch, caplog):
    answer = threading.Event()
    monkeypatch.setitem(trackers.TRACKERS, "wandb", lambda _: answer.wait())
    monkeypatch.setattr(trackers, "PATIENCE_SECONDS", 0.1)
    assert (train(new_run("pretrain.trackers=[wandb]")).folder / "pretrain/manifest.json").exists()
    assert "wandb is slow" in caplog.text
