"""A study of `rate_factor` ends by naming a value."""

import json

import pytest

from czlm import recipe
from czlm.cluster.status import status_in
from czlm.training.records import Health, RollBack
from czlm.workflow import pilot, study
from czlm.workflow.forecast import forecast
from czlm.workflow.wiring import dry_run
from tests.commands import RECIPE, czlm_here


def test_it_names_the_best_rate_that_did_not_diverge(small, tmp_path):
    keys = *small, "model.architecture=modernbert", "sweep.pretrain.rate_factor=[0.5,1,2,4]"
    printed = czlm_here("run", RECIPE, "--out", tmp_path, "--until=pretrain", *keys)
    folders = [folder / "pretrain" for folder in study.run_folders(tmp_path)]
    summaries = [json.loads((folder / "summary.json").read_bytes()) for folder in folders]
    rates = [summary["pretrain"]["learning_rate"] for summary in summaries]
    assert [rate / rates[1] for rate in rates] == [0.5, 1, 2, 4]
    assert status_in(tmp_path).verdict in printed

    def verdict(*losses):
        for folder, summary, loss in zip(folders, summaries, losses, strict=True):
            (folder / "summary.json").write_text(
                json.dumps(summary | {"final": loss and {"heldout_mlm_loss": loss}})
            )
        return pilot.verdict(tmp_path)

    assert verdict(5, 4, 3, 3.5).endswith("Use pretrain.rate_factor=2.")
    assert verdict(5, 3.001, 3, 3.5).endswith("Use pretrain.rate_factor=1.")
    assert "=4. A higher value may be better still" in verdict(5, 4, 3, 2)
    assert verdict(5, 4, 3, None) is None
    fields = dict.fromkeys(RollBack.model_fields, 1) | {"cause": "a spike"}
    Health(roll_backs=[RollBack(**fields)]).store(folders[3])
    assert verdict(5, 4, 3, 2).endswith("4: diverged. Use pretrain.rate_factor=2.")


def test_the_shipped_pilot_costs_a_fiftieth_of_its_recipe():
    twins = (forecast(dry_run(each)).flops for each in study.recipes_of("pilot", []).values())
    assert sum(twins) / forecast(dry_run(recipe.load("modernbert-base"))).flops == pytest.approx(
        0.02, abs=0.003
    )
