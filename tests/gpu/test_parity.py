"""Variable-length attention, bf16 and one compiled graph, against stock transformers in fp32."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from czlm.stages.pretrain.objectives import replaced
from tests.pretrain.runs import VARIANTS, trainer_of
from tests.pretrain.stock import stirred, stock_result

# Rows long enough to hold several documents' ends, and to outrun ModernBERT's local window.
SHAPE = "model.width=64 pretrain.seq_len=256 pretrain.batch_tokens=768 pretrain.label_smoothing=0"
ADVERSARIAL = ["electra-reinforce", "electra-gumbel"]
CASES = {name: keys for name, keys in VARIANTS.items() if name not in ADVERSARIAL} | {
    "modernbert-recomputed": f"{VARIANTS['modernbert']} pretrain.activation_checkpointing=true"
}
STEP = 4
"""A CUDA graph is recorded in its second call and replayed from its third."""


@pytest.fixture(autouse=True)
def samples_that_rounding_cannot_change(monkeypatch):
    monkeypatch.setattr(replaced, "sample", lambda log_probs, noise: drawn(noise))
    monkeypatch.setattr(replaced, "gumbel_noise", lambda keys, size: 8.0 * F.one_hot(keys % size, size))


def drawn(noise):
    return 5 + (512 * noise[..., 0]).long()


def result(trainer, step):
    own = trainer.loader.step(step)
    metrics, gradients = trainer.gradients.of(own.micro_batches, trainer.scalars(step, own.counts))
    return metrics["loss"].item(), trainer.module.split([gradient.cpu() for gradient in gradients])


def compiled_result(trainer):
    """Of `STEP`, from the one graph that the steps before it also used."""
    before = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    *_, last = (result(trainer, step) for step in range(1, STEP + 1))
    assert not trainer.gradients.obstacle
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == before + 1
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    assert trainer.hardware.bf16 and trainer.hardware.fast_paths == ["variable-length attention", "compiled"]
    return last


def assert_within_rounding(found, expected):
    """Each tensor by its own norm, so that a small one cannot hide behind the embeddings."""
    (loss, gradients), (expected_loss, expected_gradients) = found, expected
    assert loss == pytest.approx(float(expected_loss), rel=0.005)
    whole = torch.cat([expected_gradients[name].flatten() for name in gradients]).norm()
    for name, gradient in gradients.items():
        wanted = expected_gradients[name]
        assert (gradient - wanted).norm() <= 0.05 * wanted.norm() + 0.001 * whole, name


@pytest.mark.parametrize(
    "case", [case if case == "modernbert" else pytest.param(case, marks=pytest.mark.slow) for case in CASES]
)
def test_one_graph_gives_the_stock_models_loss_and_gradients(new_run, device, case):
    trainer = stirred(trainer_of(new_run(f"{CASES[case]} {SHAPE}"), device), by=0.1)
    batch = trainer.loader.step(STEP).batch
    assert_within_rounding(compiled_result(trainer), stock_result(trainer, batch, drawn(batch.noise)))


@pytest.mark.parametrize("variant", ADVERSARIAL)
@pytest.mark.slow
def test_adversarial_training_which_stock_lacks_matches_the_plain_path(new_run, device, variant):
    trainer = stirred(trainer_of(new_run(f"{VARIANTS[variant]} {SHAPE}"), device), by=0.1)
    assert trainer.plan.adversarial(STEP) and not trainer.plan.adversarial(1)
    found = compiled_result(trainer)
    with trainer.module.in_fp32():
        assert_within_rounding(found, result(trainer, STEP))


@pytest.mark.slow
def test_causal_steps_and_a_new_rotary_base_match_the_plain_path(new_run, device):
    phases = "pretrain.causal_share=0.25 'pretrain.phases=[{start: 5, rotary_base: 10}]'"
    trainer = stirred(trainer_of(new_run(f"{VARIANTS['modernbert']} {SHAPE} {phases}"), device), by=0.1)
    assert trainer.plan.causal_steps == 2
    for step in range(1, 9):
        trainer.objective.enter(step)
        found = result(trainer, step)
        with trainer.module.in_fp32():
            assert_within_rounding(found, result(trainer, step))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only Inductor's GPU kernels depend on the size")
@pytest.mark.parametrize("variant", ["electra", "modernbert"])
def test_the_kernels_for_a_full_size_batch_match_the_plain_path(new_run, device, variant):
    shape = "model.width=384 model.heads=6 pretrain.seq_len=128 pretrain.batch_tokens=32768"
    run = new_run(f"{VARIANTS[variant]} {shape} pretrain.micro_batch_tokens=32768")
    found = compiled_result(trainer := trainer_of(run, device))
    with trainer.module.in_fp32():
        assert_within_rounding(found, result(trainer, STEP))


def test_an_uncompiled_step_gives_them_too(new_run, device):
    trainer = stirred(trainer_of(new_run(f"{VARIANTS['bert-nsp']} {SHAPE}"), device), by=0.1)
    trainer.module.hardware = replace(trainer.hardware, compiled=False)
    assert_within_rounding(result(trainer, 1), stock_result(trainer, trainer.loader.step(1).batch))
