"""What a phase changes in the model: causal steps before the masked ones, and the rotary base."""

import json

import pytest
import torch
import torch.nn.functional as F

from czlm.stages.pretrain.plan import Plan
from czlm.training.launch import launch
from czlm.training.records import checkpoint_folder
from czlm.training.rendezvous import join
from czlm.workflow import runner
from tests.marks import quick_and_slow
from tests.pretrain.runs import VARIANTS, assert_identical, interrupt, saved, train, trainer_of
from tests.pretrain.scenarios import ENGINES, Scenarios, lines
from tests.pretrain.shards import chunks_of
from tests.pretrain.stock import assert_same_gradients, fast, inputs, stirred, stock_copy, stock_result

CAUSAL = "pretrain.causal_share=0.25"
EVERYTHING = (
    f"model.architecture=modernbert {CAUSAL} 'pretrain.phases=[{{start: 4, weights: {{second: 5}}}}, "
    "{start: 6, seq_len: 64, batch_tokens: 192, prefer_long: 3, rotary_base: 1e6, weights: {first: 0}}]'"
)


@pytest.mark.parametrize("variant", quick_and_slow(["modernbert", "bert", "electra-mlm"], "modernbert"))
def test_in_a_causal_step_a_token_is_predicted_from_its_past_alone(new_run, variant):
    """The reference is the stock encoder on each prefix, which for one layer is causal attention."""
    trainer = stirred(trainer_of(new_run(f"{VARIANTS[variant]} {CAUSAL} model.layers=1")))
    batch, metrics, _ = fast(trainer, step=2)
    model, losses = stock_copy(trainer.objective, "model"), []
    for row, chunk in chunks_of(batch):
        for at in (at for at in range(chunk.start, chunk.stop) if batch.masked[row, at]):
            logits = model(**inputs(model, batch.ids, batch, row, slice(chunk.start, at + 1))).logits[0, -1]
            losses.append(F.cross_entropy(logits, batch.ids[row, at + 1]))
    assert len(losses) > 120
    torch.testing.assert_close(metrics["causal_loss"], torch.stack(losses).mean())

    batch, metrics, gradients = fast(trainer, step=3)
    assert "mlm_loss" in metrics
    assert_same_gradients(gradients, stock_result(trainer, batch)[1])


@pytest.mark.parametrize("budget", ["flops=1e12", "tokens=1e6", "steps=1000"])
def test_the_causal_steps_take_their_share_of_the_budget(new_run, budget):
    phases = "'pretrain.phases=[{start: 0.1, batch_tokens: 640}]'"
    run = new_run(f"model.architecture=modernbert {CAUSAL} {phases}")
    key, _, size = budget.partition("=")
    settings = run.recipe.pretrain.model_copy(update={key: round(float(size))})
    plan = Plan.of(1, run.recipe.model, settings, 1024)
    spent = {"flops": plan.flops_until, "tokens": plan.tokens_until, "steps": int}[key]
    assert spent(plan.causal_steps) == pytest.approx(float(size) / 4, rel=0.01)
    assert spent(plan.steps) == pytest.approx(float(size), rel=0.01)


def test_a_run_with_every_kind_of_phase_resumes_exactly_and_passes_the_gate(new_run, two_sources):
    keys = f"tokens.from={two_sources} corpus.sources=[] pretrain.milestones=[6] {EVERYTHING}"
    whole, broken = train(new_run(keys, "whole")), new_run(keys, "broken")
    for steps in 1, 1, 2, 1, 2:
        interrupt(broken, steps)
    assert_identical(saved(train(broken).folder), saved(whole.folder))
    assert ["causal_loss" in line for line in lines(whole.folder)] == [True] * 2 + [False] * 6

    def base(config):
        return json.loads(config.read_bytes())["rope_parameters"]["full_attention"]["rope_theta"]

    assert base(checkpoint_folder(whole.folder / "pretrain", 6) / "model.config.json") == 160_000
    runner.run_locally(whole)  # The gate compares stock transformers with the tables that training used.
    assert base(whole.folder / "release/model/config.json") == 1e6


def test_a_longer_run_keeps_its_causal_steps(new_run):
    keys = f"model.architecture=modernbert {CAUSAL}"
    train(new_run(keys))
    longer = train(new_run(f"{keys} pretrain.steps=16"))
    assert ["causal_loss" in line for line in lines(longer.folder)] == [True] * 2 + [False] * 14


class Everything(Scenarios):
    keys = f"corpus.sources=[] {EVERYTHING}"

    def on_two_ranks(self, ranks):
        with join(ranks, minutes=5) as group:
            for name, engine in ENGINES.items():
                self.train(name, f"{self.keys} {engine}", group=group, stop_after=5)
                self.train(name, f"{self.keys} {engine}", group=group)
                parent = checkpoint_folder(self.folder / name / "pretrain", 5)
                branch = f"{self.keys} {engine} 'pretrain.branch_from={parent}'"
                self.train(f"{name} branch", branch, group=group)


@pytest.mark.slow
def test_two_ranks_learn_what_one_does_and_branch_exactly(tmp_path, two_sources):
    runs = Everything(tmp_path, two_sources)
    launch(runs.on_two_ranks, 2)
    alone = saved(runs.train("alone", runs.keys))
    for name in ENGINES:
        torch.testing.assert_close(saved(tmp_path / name), alone, rtol=1e-4, atol=1e-5)
        assert_identical(saved(tmp_path / f"{name} branch"), saved(tmp_path / name))
