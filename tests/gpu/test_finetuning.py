"""Fine-tuning as a GPU does it: in bf16, with batches of many shapes."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from czlm_eval import evaluate
from czlm_eval.training import loop
from tests.eval.samples import quick, review_task, write_model


@pytest.fixture(autouse=True)
def bf16(monkeypatch):
    monkeypatch.setattr(loop, "uses_bf16", lambda device: True)


def test_an_encoder_learns_in_bf16_and_cudnn_plans_no_attention(device, tmp_path, monkeypatch):
    attend, calls = F.scaled_dot_product_attention, set()

    def noting(query, *arguments, **options):
        calls.add((query.device.type, query.dtype, torch.backends.cuda.cudnn_sdp_enabled()))
        return attend(query, *arguments, **options)

    monkeypatch.setattr(F, "scaled_dot_product_attention", noting)
    settings = quick(review_task(tmp_path), epochs=12)
    (task,) = evaluate({"bert": write_model(tmp_path / "bert")}, settings, tmp_path / "out").tasks
    assert calls == {(device.type, torch.bfloat16, False)}
    assert task.scores[0].mean > 90


def test_the_recurrent_baselines_run_in_fp32(tmp_path):
    seen = set()

    def note(module, _, output):
        if isinstance(module, nn.RNNBase):
            autocast = torch.is_autocast_enabled(output[0].data.device.type)
            seen.add((module.mode, output[0].data.dtype, autocast))

    with nn.modules.module.register_module_forward_hook(note):
        evaluate({}, quick(review_task(tmp_path), baselines=["lstm", "gru"]), tmp_path / "out")
    assert seen == {("LSTM", torch.float32, False), ("GRU", torch.float32, False)}
