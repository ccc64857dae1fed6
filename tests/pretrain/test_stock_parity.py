"""The packed fast path against stock transformers, which gets the same pieces one at a time."""

from dataclasses import replace
from itertools import product

import pytest
import torch
import torch.nn.functional as F

from czlm.pretrain.engine.flat import FlatObjective
from czlm.pretrain.model import attention
from czlm.pretrain.objectives import replaced
from tests.pretrain.runs import MODERN_RTD, VARIANTS, trainer_of
from tests.pretrain.shards import pieces_of
from tests.pretrain.stock import assert_same_gradients, fast, inputs, masked_word_loss, stirred, stock_copy

# Rows long enough to hold several documents' ends, and to outrun ModernBERT's local window.
LONG_ROWS = "pretrain.seq_len=256 pretrain.batch_tokens=1024"


@pytest.mark.parametrize(
    ("architecture", "pair_task"),
    [*product(["bert", "albert"], ["none", "nsp", "sop"]), ("modernbert", "none"), ("electra", "none")],
)
def test_masked_word_loss_and_gradients_are_the_stock_model_s(new_run, architecture, pair_task):
    keys = f"model.architecture={architecture} pretrain.objective=mlm pretrain.pair_task={pair_task}"
    trainer = stirred(trainer_of(new_run(f"{keys} {LONG_ROWS}")))
    batch, figures, gradients = fast(trainer)
    assert (batch.pair_labels >= 0).any() == (pair_task != "none")
    assert len(list(pieces_of(batch))) > len(batch.ids)
    stock = stock_copy(trainer.objective, "model")
    loss = masked_word_loss(stock, batch)
    loss.backward()
    torch.testing.assert_close(figures["loss"], loss)
    assert_same_gradients(gradients, {"model": stock})


@pytest.mark.parametrize(
    "overrides",
    ["", MODERN_RTD, *(f"pretrain.generator.embeddings={kind}" for kind in ("separate", "disentangled"))],
)
def test_detection_loss_and_gradients_are_the_stock_models(new_run, monkeypatch, overrides):
    trainer = stirred(trainer_of(new_run(f"{overrides} {LONG_ROWS}")))
    samples = trainer.feed.step(1).micro_batches[0].batch.targets.clone()
    samples[:, ::2] = 77  # The other half is sampled right, and so counts as original.
    monkeypatch.setattr(replaced, "sample", lambda log_probs, noise: samples.flatten())
    batch, figures, gradients = fast(trainer)

    discriminator, generator = (stock_copy(trainer.objective, part) for part in ("model", "generator"))
    if "embeddings" not in overrides:
        generator.base_model.embeddings = discriminator.base_model.embeddings
        generator.get_output_embeddings().weight = discriminator.get_input_embeddings().weight
    original = batch.ids.scatter(1, batch.masked_at, batch.targets)
    corrupted = original.scatter(1, batch.masked_at, samples.where(batch.masked, batch.targets))
    detection = 0
    for row, piece in pieces_of(batch):
        logits = discriminator(**inputs(discriminator, corrupted, batch, row, piece)).logits.flatten()
        labels = (corrupted != original)[row, piece].float()
        detection += F.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
    loss = masked_word_loss(generator, batch) + 50 * detection / batch.real.sum()
    loss.backward()
    torch.testing.assert_close(figures["loss"], loss)
    assert_same_gradients(gradients, {"model": discriminator, "generator": generator})


def reference_varlen(query, key, value, edges, _edges, longest, _longest, *, scale, window_size):
    """What the CUDA kernel is documented to compute, written out."""
    assert edges.dtype == torch.int32 and edges[0] == 0 and edges[-1] == len(query)
    assert edges.diff().min() >= 0 and edges.diff().max() <= longest
    token = torch.arange(len(query))
    piece = torch.searchsorted(edges, token, right=True)
    allowed = piece[:, None] == piece
    if window_size != (-1, -1):
        allowed &= (token - token[:, None] >= -window_size[0]) & (token - token[:, None] <= window_size[1])
    heads_first = (part.transpose(0, 1) for part in (query, key, value))
    return F.scaled_dot_product_attention(*heads_first, allowed, scale=scale).transpose(0, 1).contiguous()


@pytest.mark.parametrize("variant", ["electra", "albert-sop", "modernbert"])
def test_the_variable_length_kernel_is_asked_for_the_same_attention(new_run, monkeypatch, variant):
    trainer = stirred(trainer_of(new_run(f"{VARIANTS[variant]} {LONG_ROWS}")))
    _, expected, expected_gradients = fast(trainer)
    calls = []
    monkeypatch.setattr(
        attention, "varlen_attn", lambda *a, **k: calls.append(1) or reference_varlen(*a, **k)
    )
    trainer.module.hardware = replace(trainer.hardware, variable_length=True)
    _, figures, gradients = fast(trainer)
    assert calls
    torch.testing.assert_close(figures["loss"], expected["loss"])
    torch.testing.assert_close(gradients, expected_gradients, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize(
    ("variant", "recomputed"),
    [
        ("electra", False),
        ("bert-nsp", False),
        ("modernbert-rtd", False),
        ("electra-gumbel", False),
        ("modernbert", True),
    ],
)
def test_the_gpu_path_traces_as_one_graph_that_later_steps_reuse(new_run, monkeypatch, variant, recomputed):
    graphs = []

    def trace_only(graph, example_inputs):
        graphs.append(graph)
        outputs = [node.meta["example_value"] for node in graph.graph.output_node().args[0]]
        return lambda *_: [torch.zeros(output.shape, dtype=output.dtype) for output in outputs]

    real_compile = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **_: real_compile(f, backend=trace_only, fullgraph=True, dynamic=False)
    )
    torch.compiler.reset()
    trainer = trainer_of(new_run(f"{VARIANTS[variant]} pretrain.activation_checkpointing={recomputed}"))
    module = FlatObjective(
        trainer.objective, replace(trainer.hardware, bf16=True, variable_length=True, compiled=True)
    )
    trainer.feed.step(1)
    for step in range(1, 6):
        share = trainer.feed.step(step)
        module(share.micro_batches[0], *trainer.scalars(step, share.counts))
    (graph,) = graphs
    assert "varlen_attn" in graph.print_readable(print_output=False)


@pytest.mark.parametrize("variant", ["electra", "modernbert", "albert-sop"])
def test_activation_checkpointing_changes_no_gradient_and_fits_more_rows(new_run, variant):
    plain, lean = (
        stirred(trainer_of(new_run(f"{VARIANTS[variant]} pretrain.activation_checkpointing={on}")))
        for on in (False, True)
    )
    torch.testing.assert_close(fast(lean)[2], fast(plain)[2])
    assert lean.tokens_within(2**28) > 1.2 * plain.tokens_within(2**28)
    assert plain.tokens_within(2**29) == pytest.approx(2 * plain.tokens_within(2**28), rel=0.05)


def test_bf16_stays_close_to_fp32(new_run):
    exact, rounded = (fast(trainer_of(new_run(f"pretrain.precision={name}")))[1] for name in ("fp32", "bf16"))
    assert rounded["loss"] != exact["loss"]
    torch.testing.assert_close(rounded["loss"], exact["loss"], rtol=0.01, atol=0)
