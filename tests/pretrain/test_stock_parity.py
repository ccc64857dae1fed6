"""The packed fast path against stock transformers, which gets the same chunks one at a time."""

from dataclasses import replace
from itertools import product

import pytest
import torch
import torch.nn.functional as F

from czlm.stages.pretrain.objectives import replaced
from czlm.training.model import attention
from tests.pretrain.runs import MODERN_RTD, VARIANTS, trainer_of
from tests.pretrain.shards import chunks_of
from tests.pretrain.stock import assert_same_gradients, fast, stirred, stock_result

# Rows long enough to hold several documents' ends, and to outrun ModernBERT's local window.
LONG_ROWS = "pretrain.seq_len=256 pretrain.batch_tokens=1024"


@pytest.mark.parametrize(
    ("architecture", "pair_task"),
    [*product(["bert", "albert"], ["none", "nsp", "sop"]), ("modernbert", "none"), ("electra", "none")],
)
def test_masked_word_loss_and_gradients_are_the_stock_model_s(new_run, architecture, pair_task):
    keys = f"model.architecture={architecture} pretrain.objective=mlm pretrain.pair_task={pair_task}"
    trainer = stirred(trainer_of(new_run(f"{keys} {LONG_ROWS}")))
    batch, metrics, gradients = fast(trainer)
    assert (batch.pair_labels >= 0).any() == (pair_task != "none")
    assert len(list(chunks_of(batch))) > len(batch.ids)
    loss, expected = stock_result(trainer, batch)
    torch.testing.assert_close(metrics["loss"], loss)
    assert_same_gradients(gradients, expected)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_next_token_loss_and_gradients_are_the_stock_model_s(new_run, architecture):
    trainer = stirred(trainer_of(new_run(f"model.architecture={architecture} {LONG_ROWS}")))
    batch, metrics, gradients = fast(trainer)
    assert len(list(chunks_of(batch))) > len(batch.ids)
    loss, expected = stock_result(trainer, batch)
    torch.testing.assert_close(metrics["loss"], loss)
    assert_same_gradients(gradients, expected)


@pytest.mark.parametrize(
    "overrides",
    ["", MODERN_RTD, *(f"pretrain.generator.embeddings={kind}" for kind in ("separate", "disentangled"))],
)
def test_detection_loss_and_gradients_are_the_stock_models(new_run, monkeypatch, overrides):
    trainer = stirred(trainer_of(new_run(f"{overrides} {LONG_ROWS}")))
    samples = trainer.loader.step(1).batch.targets.clone()
    samples[:, ::2] = 77  # The other half is sampled right, and so counts as original.
    monkeypatch.setattr(replaced, "sample", lambda log_probs, noise: samples.flatten())
    batch, metrics, gradients = fast(trainer)
    loss, expected = stock_result(trainer, batch, samples)
    torch.testing.assert_close(metrics["loss"], loss)
    assert_same_gradients(gradients, expected)


def reference_varlen(query, key, value, edges, _edges, longest, _longest, *, scale, window_size):
    """What the CUDA kernel is documented to compute, written out."""
    assert edges.dtype == torch.int32 and edges[0] == 0 and edges[-1] == len(query)
    assert edges.diff().min() >= 0 and edges.diff().max() <= longest
    token = torch.arange(len(query))
    chunk = torch.searchsorted(edges, token, right=True)
    allowed = chunk[:, None] == chunk
    for reach, distance in zip(window_size, (token[:, None] - token, token - token[:, None]), strict=True):
        allowed &= (distance <= reach) | (reach == -1)
    heads_first = (part.transpose(0, 1) for part in (query, key, value))
    return F.scaled_dot_product_attention(*heads_first, allowed, scale=scale).transpose(0, 1).contiguous()


@pytest.mark.parametrize("variant", ["electra", "albert-sop", "modernbert", "llama"])
def test_the_variable_length_kernel_is_asked_for_the_same_attention(new_run, monkeypatch, variant):
    trainer = stirred(trainer_of(new_run(f"{VARIANTS[variant]} {LONG_ROWS}")))
    _, expected, expected_gradients = fast(trainer)
    calls = []
    monkeypatch.setattr(
        attention, "varlen_attn", lambda *a, **k: calls.append(1) or reference_varlen(*a, **k)
    )
    trainer.module.hardware = replace(trainer.hardware, variable_length=True)
    _, metrics, gradients = fast(trainer)
    assert calls
    torch.testing.assert_close(metrics["loss"], expected["loss"])
    torch.testing.assert_close(gradients, expected_gradients, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("variant", ["electra", "modernbert", "albert-sop", "llama"])
def test_activation_checkpointing_changes_no_gradient_and_fits_more_rows(new_run, variant):
    plain, lean = (
        stirred(trainer_of(new_run(f"{VARIANTS[variant]} pretrain.activation_checkpointing={on}")))
        for on in (False, True)
    )
    torch.testing.assert_close(fast(lean)[2], fast(plain)[2])
    assert lean.tokens_within(2**28) > 1.2 * plain.tokens_within(2**28)
    assert plain.tokens_within(2**29) == pytest.approx(2 * plain.tokens_within(2**28), rel=0.05)


@pytest.mark.parametrize("variant", ["electra-mlm", "modernbert", "llama"])
def test_bf16_stays_close_to_fp32(new_run, variant):
    (_, exact, wanted), (_, rounded, found) = (
        fast(trainer_of(new_run(f"{VARIANTS[variant]} pretrain.precision={name}")))
        for name in ("fp32", "bf16")
    )
    assert rounded["loss"] != exact["loss"]
    torch.testing.assert_close(rounded["loss"], exact["loss"], rtol=0.01, atol=0)
    wanted, found = (torch.cat([part.flatten() for part in own.values()]) for own in (wanted, found))
    assert (found - wanted).norm() < 0.03 * wanted.norm()
