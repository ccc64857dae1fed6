"""A fast path that is broken here is found before training, and left with one warning."""

import json

import pytest
import torch

from czlm.stages.pretrain.records import Summary
from czlm.training.engine import probes
from czlm.training.model import attention, reference
from tests.commands import czlm
from tests.pretrain.runs import VARIANTS, saved, train

sound = attention.varlen_attn


def nan_for_empty_pieces(query, key, value, edges, *arguments, **options):
    """In the backward pass only, as some ROCm kernels do."""
    if query.requires_grad and (edges.diff() == 0).any():
        key.register_hook(lambda gradient: gradient * torch.nan)
    return sound(query, key, value, edges, *arguments, **options)


def without_a_window(*arguments, window_size, **options):
    return sound(*arguments, **options)


def with_a_wider_window(*arguments, window_size, **options):
    return sound(*arguments, window_size=tuple(side + (side >= 0) for side in window_size), **options)


def not_built(*_, **__):
    raise RuntimeError("USE_FLASH_ATTENTION was not enabled for build.")


@pytest.mark.parametrize("head_width", [16, 64])
def test_the_probe_accepts_this_machine_s_kernel(device, head_width):
    assert probes.attention_obstacle(device, head_width) is None


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        (nan_for_empty_pieces, "its gradient for keys is wrong"),
        (without_a_window, "its output is wrong under a window"),
        (with_a_wider_window, "its output is wrong under a window"),
        (not_built, "USE_FLASH_ATTENTION was not enabled"),
    ],
)
def test_a_faulty_kernel_is_turned_down_and_training_goes_on(new_run, monkeypatch, caplog, kernel, said):
    monkeypatch.setattr(attention, "varlen_attn", kernel)
    run = train(new_run(f"{VARIANTS['modernbert']} pretrain.compile=false pretrain.steps=2"))
    (warning,) = [message for message in caplog.messages if "attention is not used" in message]
    assert said in warning
    assert Summary.read(run.folder / "pretrain/summary.json").fast_paths == []


@pytest.fixture
def no_c_compiler(tmp_path):
    caches = {name: str(tmp_path / name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
    return {"CC": "/bin/false", "CXX": "/bin/false", reference.SWITCH: "0"} | caches


@pytest.mark.slow
def test_without_a_c_compiler_training_runs_uncompiled(small, no_c_compiler, tmp_path):
    said = czlm(
        "run", "demo", *small, "--until=pretrain", "--out", tmp_path / "run", env=no_c_compiler
    ).stderr
    assert said.count("torch.compile does not work here") == 1 and "C++ compiler" in said
    assert "compiled" not in Summary.read(tmp_path / "run/pretrain/summary.json").fast_paths


@pytest.mark.slow
def test_without_a_c_compiler_doctor_warns(no_c_compiler):
    checks = json.loads(czlm("doctor", "--json", env=no_c_compiler, status=None).stdout)["checks"]
    levels = {check["name"]: check["level"] for check in checks}
    assert (levels["compiler"], levels["attention"]) == ("warning", "ok")


def test_a_compiled_graph_with_a_wrong_gradient_is_never_trained_on(new_run, monkeypatch, caplog):
    def miscompiled(forward):
        def run(*arguments):
            metrics = forward(*arguments)
            return metrics | {"loss": metrics["loss"] + 5 * forward.__self__.flat[1][:8].sum()}

        return run

    monkeypatch.setattr(probes, "compiler_obstacle", lambda device: None)
    monkeypatch.setattr(probes, "compile_for", lambda device, forward: miscompiled(forward))
    runs = [train(new_run(f"{VARIANTS['bert']} pretrain.compile={on}", str(on))) for on in (True, False)]
    (warning,) = [message for message in caplog.messages if "torch.compile" in message]
    assert "a wrong gradient for model." in warning
    torch.testing.assert_close(*(saved(run.folder) for run in runs), rtol=0, atol=1e-3)


def test_a_wrong_gradient_shows_below_a_new_detection_head(new_run, monkeypatch, caplog):
    def miscompiled(forward):
        module = forward.__self__

        def without_the_discriminator(gradient):
            for name, part in module.split([*map(torch.zeros_like, module.flat[:2]), gradient]).items():
                part.mul_(not name.startswith("model."))
            return gradient

        def run(*arguments):
            once = module.flat[2].register_hook(lambda own: once.remove() or without_the_discriminator(own))
            return forward(*arguments)

        return run

    monkeypatch.setattr(probes, "compiler_obstacle", lambda device: None)
    monkeypatch.setattr(probes, "compile_for", lambda device, forward: miscompiled(forward))
    train(new_run(f"{VARIANTS['electra']} pretrain.compile=true pretrain.steps=2"))
    assert any("a wrong gradient for model." in message for message in caplog.messages)


def test_a_model_that_does_not_compile_trains_uncompiled(new_run, monkeypatch, caplog):
    def breaking_the_graph(*arguments, **options):
        torch._dynamo.graph_break()
        return sound(*arguments, **options)

    monkeypatch.setattr(attention, "varlen_attn", breaking_the_graph)
    run = train(new_run(f"{VARIANTS['bert']} pretrain.steps=3"))
    assert sum("torch.compile does not work here" in message for message in caplog.messages) == 1
    assert Summary.read(run.folder / "pretrain/summary.json").fast_paths == ["variable-length attention"]
