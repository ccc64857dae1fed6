"""`pretrain.watch`: scores during training, which can do the training no harm."""

import json
import shlex

import pytest

from czlm.cluster.status import status_of
from czlm.errors import InputError
from czlm.recipe.overrides import CONFIGS
from czlm.report import page
from czlm.stages.pretrain import watching
from czlm.training import trackers
from czlm.training.records import checkpoint_folder, watched_scores
from czlm.workflow import checks
from czlm.workflow.models import export_checkpoint
from czlm_eval import evaluate
from tests.eval.samples import write_tsv
from tests.pretrain.runs import assert_identical, saved, train
from tests.pretrain.test_trackers import wandb_history

PAIRS = [(f"To je {word} dům", f"To je {word}á dům") for word in ("velký", "malý", "nový", "starý", "bílý")]


@pytest.fixture
def watched(new_run, tmp_path):
    tasks = [
        {
            "name": "pairs",
            "kind": "minimal-pairs",
            "path": str(write_tsv(tmp_path / "a.tsv", ["good", "bad"], PAIRS)),
        },
        {"name": "mood", "path": str(CONFIGS / "sample/sentiment.tsv"), "epochs": 1},
    ]
    keys = f"model.architecture=modernbert {shlex.quote(f'eval.tasks={json.dumps(tasks)}')}"
    return lambda more, name="run": new_run(f"{keys} {more}", name)


def test_the_scores_are_those_of_the_checkpoints_and_the_weights_stay_the_same(watched, tmp_path):
    keys = "pretrain.watch=[pairs,mood] pretrain.watch_every=5 pretrain.milestones=[5] pretrain.log_every=4"
    run = train(watched(keys))
    assert_identical(saved(run.folder), saved(train(watched("", "unwatched")).folder))
    model = export_checkpoint(checkpoint_folder(run.folder / "pretrain", 5), tmp_path / "exported")
    results = evaluate({"m": model}, run.recipe.eval.model_copy(update={"baselines": ()}), tmp_path / "e")
    pairs, mood = (task.scores[0] for task in results.tasks)
    expected = {"pairs": {5: round(pairs.mean, 2)}, "mood": {5: round(mood.runs[0].dev, 2)}}
    assert watched_scores(run.folder / "pretrain") == status_of(run).training.scores == expected
    page.write_own(run.folder)
    assert "Score on pairs" in (run.folder / "report.html").read_text(encoding="utf-8")
    assert not list((run.folder / "pretrain").glob(".step-*"))


@pytest.mark.slow
def test_a_scoring_that_fails_costs_a_warning(watched, tmp_path, caplog):
    run = watched("pretrain.watch=[pairs] pretrain.watch_every=8")
    (tmp_path / "a.tsv").unlink()
    train(run)
    assert (run.folder / "pretrain/manifest.json").exists()
    assert (
        "Step 8 is not scored, and training goes on" in caplog.text and "a.tsv does not exist" in caplog.text
    )


def test_by_default_a_training_too_short_to_pay_for_it_is_not_scored(watched, monkeypatch):
    monkeypatch.setattr(watching.Watcher, "_score", lambda *_: started.append(1))
    started = []
    train(watched("pretrain.watch=[pairs] pretrain.checkpoint_every=2"))
    assert not started
    monkeypatch.setattr(watching, "FIRST_SECONDS", 0)
    train(watched("pretrain.watch=[pairs] pretrain.checkpoint_every=2", "free"))
    assert started


@pytest.mark.slow
def test_a_scoring_is_ended_once_it_has_used_up_its_share(watched, monkeypatch, caplog):
    monkeypatch.setattr(watching.Watcher, "_allowance", lambda *_: 1)
    run = train(watched("pretrain.watch=[mood] pretrain.watch_every=8"))
    assert not watched_scores(run.folder / "pretrain") and "was killed" in caplog.text


@pytest.mark.slow
def test_the_trackers_get_each_score_at_its_own_step(watched, monkeypatch, tmp_path):
    from mlflow import MlflowClient

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    for name in "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(trackers, "PATIENCE_SECONDS", 600)
    run = train(watched("pretrain.watch=[pairs] pretrain.watch_every=4 pretrain.trackers=[wandb,mlflow]"))
    expected = watched_scores(run.folder / "pretrain")["pairs"]
    assert list(expected) == [4, 8]
    (log,) = run.folder.glob("tracking/wandb/offline-run-*/*.wandb")
    assert {
        own["watched_step"]: own["watch_pairs"] for own in wandb_history(log) if "watch_pairs" in own
    } == expected
    client = MlflowClient(f"sqlite:///{run.folder}/tracking/mlflow.db")
    (tracked,) = client.search_runs([client.get_experiment_by_name("czlm").experiment_id])
    assert {
        own.step: own.value for own in client.get_metric_history(tracked.info.run_id, "watch_pairs")
    } == expected


def test_a_task_that_the_recipe_lacks_is_refused(watched):
    with pytest.raises(InputError, match=r"no task pears. Choose from pairs, mood"):
        checks.check_recipe(watched("pretrain.watch=[pears]"))
