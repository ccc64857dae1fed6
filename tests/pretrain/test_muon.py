"""Muon against torch's own, and how its matrices are divided."""

import pytest
import torch

from czlm.training.engine import muon
from tests.pretrain.runs import VARIANTS, saved, train, trainer_of


@pytest.mark.parametrize("variant", ["electra-reinforce", "llama"])
def test_the_updates_are_those_of_torch_s_muon_and_adamw(new_run, variant):
    trainer = trainer_of(new_run(f"{VARIANTS[variant]} pretrain.clip_norm=1e9 pretrain.weight_decay=0.5"))
    module, settings, ours = trainer.module, trainer.plan.settings, trainer.objective.trained()
    start = {name: weight.detach().clone() for name, weight in ours.items()}
    theirs = {name: weight.clone().requires_grad_() for name, weight in start.items()}
    kinds = [[], [], []]
    for name, weight in theirs.items():
        table = "embed" in name and "project" not in name
        kinds[2 if weight.ndim == 1 else 1 if table or len(weight) == 1 else 0].append(weight)
    adam = {"lr": 0.01, "betas": settings.betas, "eps": settings.epsilon}
    optimizers = [
        torch.optim.Muon(kinds[0], 0.01, 0.5, muon.MOMENTUM, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(kinds[1], weight_decay=0.5, **adam),
        torch.optim.AdamW(kinds[2], weight_decay=0, **adam),
    ]
    torch.manual_seed(0)
    for _ in range(3):
        for weight in theirs.values():
            weight.grad = torch.randn_like(weight)
        trainer.engine.step(module.join({name: weight.grad for name, weight in theirs.items()}), 0.01)
        for optimizer in optimizers:
            optimizer.step()
    for name, weight in theirs.items():  # torch orthogonalises in bf16.
        assert (ours[name] - weight).norm() < 0.03 * (weight - start[name]).norm(), name


@pytest.mark.parametrize("shape", [(64, 256), (192, 64), (64, 96)])
@pytest.mark.parametrize("rank", [1, 64])
def test_the_short_way_for_wide_matrices_is_as_exact_as_the_long_one(shape, rank):
    torch.manual_seed(0)
    matrices = torch.randn(3, shape[0], rank) / torch.arange(1, rank + 1) @ torch.randn(3, rank, shape[1])
    exact = muon.orthogonalise(matrices.double())  # Only fp32 takes the short way.
    assert (muon.orthogonalise(matrices) - exact).norm() < 2e-4 * exact.norm()


@pytest.mark.parametrize(("ranks", "padding"), [(1, 0), (2, 0), (8, 0), (32, 0.12), (64, 0.78)])
def test_each_matrix_has_one_owner_and_the_shares_are_even(ranks, padding):
    bert_base = [(768, 768)] * 48 + [(768, 3072)] * 12 + [(3072, 768)] * 12
    shapes = {str(number): torch.Size(shape) for number, shape in enumerate(bert_base)}
    shares = muon.divide(shapes, ranks)
    assert sorted(name for share in shares for name in share) == sorted(shapes)
    sizes = [sum(shapes[name].numel() for name in share) for share in shares]
    assert max(sizes) * ranks <= (1 + padding) * sum(sizes)


def test_a_checkpoint_holds_one_moment_for_a_matrix_and_two_for_the_rest(new_run):
    names = saved(train(new_run(VARIANTS["modernbert"])).folder).keys()
    matrix, table = "model.model.layers.0.attn.Wqkv.weight", "model.model.embeddings.tok_embeddings.weight"
    assert {f"exp_avg.{matrix}", f"exp_avg.{table}", f"exp_avg_sq.{table}"} <= names
    assert f"exp_avg_sq.{matrix}" not in names


def test_a_long_run_decays_its_weights_more_and_an_extended_one_as_it_began(new_run):
    def decay(overrides):
        return trainer_of(new_run(f"pretrain.learning_rate=1e-3 {overrides}")).engine.optimizer.param_groups[
            0
        ]

    long = "pretrain.steps=100000"
    cases = "", long, f"{long} pretrain.optimizer=adamw", f"{long} pretrain.weight_decay=0"
    assert [decay(case)["weight_decay"] for case in cases] == [0.01, 0.1, 0.01, 0]
    train(new_run("pretrain.learning_rate=1e-3"))
    assert decay(long)["weight_decay"] == 0.01
