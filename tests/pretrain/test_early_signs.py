"""The metrics that show a divergence coming, against calculations from checkpoints and stock models."""

import pytest
import torch
from transformers import AttentionInterface
from transformers.models.bert.modeling_bert import eager_attention_forward

from czlm.stages.pretrain import health
from czlm.training.records import read_metrics
from tests.commands import czlm_here
from tests.pretrain.runs import VARIANTS, interrupt, saved, train, trainer_of
from tests.pretrain.shards import chunks_of
from tests.pretrain.stock import inputs, stirred, stock_copy


def test_weight_and_update_rms_are_those_of_muon_s_matrices(new_run):
    run = train(new_run(f"{VARIANTS['modernbert']} pretrain.milestones=[3,4]"))
    before, after = saved(run.folder, 3), saved(run.folder, 4)
    names = [name for name in after if name.startswith("model.") and f"exp_avg_sq.{name}" not in after]
    before, after = (torch.cat([each[name].flatten() for name in names]) for each in (before, after))
    line = list(read_metrics(run.folder / "pretrain"))[3]
    assert line["weight_rms"] == pytest.approx(after.square().mean().sqrt().item(), rel=1e-5)
    assert line["update_rms"] == pytest.approx((after - before).square().mean().sqrt().item(), rel=1e-4)


@pytest.mark.parametrize("variant", ["bert", "modernbert", "llama"])
def test_the_largest_logit_is_one_that_the_stock_model_attends_with(new_run, variant):
    shape = "pretrain.seq_len=256 pretrain.batch_tokens=256 pretrain.heldout_tokens=1024"
    trainer, logits = stirred(trainer_of(new_run(f"{VARIANTS[variant]} {shape}"))), []

    def noting(module, query, key, value, mask, *, scaling, sliding_window=None, **_):
        distance = torch.arange(key.shape[2])[:, None] - torch.arange(key.shape[2])
        hidden = (distance.abs() >= (sliding_window or 10**6)) | (
            (distance < 0) & trainer.plan.model.family.causal
        )
        mask = torch.zeros(hidden.shape).masked_fill(hidden, -torch.inf)[None, None]
        logits.append((query @ key.mT * scaling + mask).max().item())
        return eager_attention_forward(module, query, key, value, mask, scaling)

    AttentionInterface.register("noting", noting)
    stock, batch = stock_copy(trainer.objective, "model"), trainer.heldout_loader.step(1).batch
    stock.set_attn_implementation("noting")
    for row, chunk in chunks_of(batch._replace(real=torch.ones_like(batch.real))):
        stock(**inputs(stock, batch.ids, batch, row, chunk))
    assert trainer.heldout(1)[1] == pytest.approx(max(logits), rel=1e-4)


def test_status_shows_a_warning_while_training_goes_on(new_run, monkeypatch):
    monkeypatch.setattr(health, "LARGE_LOGIT", 1)
    interrupt(run := new_run("pretrain.heldout_every=2"), 3)
    assert ["attention_logit" in line for line in read_metrics(run.folder / "pretrain")] == [
        False,
        True,
        False,
    ]
    assert "Warning: At step 2 the largest attention logit is" in czlm_here("status", run.folder)
