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


@pytest.mark.parametrize("ranks", [1, 2, 8, 64])
def test_each_matrix_has_one_owner_and_the_work_is_even(ranks):
    shapes = [torch.Size(shape) for shape in [(768, 768)] * 48 + [(768, 3072)] * 12 + [(3072, 768)] * 12]
    shares = muon.divide(shapes, ranks)
    assert [shape for share in shares for shape in share.shapes] == shapes
    sizes = [sum(shape.numel() for shape in share.shapes) for share in shares]
    assert sizes == [share.span.stop - share.span.start for share in shares]
    assert [share.span.start for share in shares] == [0] + [share.span.stop for share in shares[:-1]]
    assert max(sizes) <= sum(sizes) / ranks + 768 * 3072


def test_a_checkpoint_holds_one_moment_for_a_matrix_and_two_for_the_rest(new_run):
    names = saved(train(new_run(VARIANTS["modernbert"])).folder).keys()
    matrix, table = "model.model.layers.0.attn.Wqkv.weight", "model.model.embeddings.tok_embeddings.weight"
    assert {f"exp_avg.{matrix}", f"exp_avg.{table}", f"exp_avg_sq.{table}"} <= names
    assert f"exp_avg_sq.{matrix}" not in names
