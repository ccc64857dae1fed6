"""Each private name that training uses still means what czlm takes it for."""

import ast
from pathlib import Path

import pytest
import torch

import czlm
from czlm.training import internals
from czlm.training.engine import zero
from czlm.training.ranks import Ranks
from czlm.training.rendezvous import join
from tests.pretrain.runs import trainer_of

NAMED_TUPLES = {"_make", "_replace", "_asdict", "_fields"}


def private_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                pass
            case ast.Attribute(attr=name):
                yield from [name] * (name.startswith("_") and not name.endswith("__"))
            case ast.ImportFrom(module=name) | ast.alias(name=name):
                yield from [name] * ("._" in f".{name}" and "__" not in name)


def test_no_other_file_of_training_uses_a_private_name():
    files = [
        *Path(czlm.__file__).parent.glob("training/**/*.py"),
        *Path(czlm.__file__).parent.glob("stages/pretrain/**/*.py"),
    ]
    assert {file.name for file in files if set(private_names(file)) - NAMED_TUPLES} == {"internals.py"}


def test_a_graph_break_is_a_compile_error_and_the_hook_follows_a_compilation():
    def compiled(function):
        return internals.tolerating_side_effects(torch.compile(function, fullgraph=True, backend="eager"))

    with pytest.raises(internals.CompileError):
        compiled(lambda values: print(values))(torch.ones(2))
    calls = []
    with internals.after_each_compilation(calls.append, backward_too=True):
        compiled(lambda values: values + 1)(torch.ones(2))
    assert len(calls) == 1


def test_variable_length_attention_still_asks_whether_to_use_cudnn():
    source = Path(torch.nn.attention.varlen.__file__).read_text()
    assert "def _should_use_cudnn(" in source and source.count("_should_use_cudnn(query.device.index)") > 0
    assert torch.nn.attention.varlen._should_use_cudnn.__module__ == internals.__name__


def test_the_cpu_has_bf16_if_linux_lists_the_instructions():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert internals.cpu_has_bf16() == bool(flags & {"amx_tile", "avx512_bf16"})


def test_deepspeed_starts_twice_without_compiling_and_applies_the_gradients_that_it_is_handed(new_run):
    trainer = trainer_of(new_run())
    assert zero.import_obstacle(trainer.group.device) is None
    for _ in range(2):
        with join(Ranks(), minutes=1, always=True) as group:
            engine = zero.ZeroEngine(trainer.module, trainer.plan, group)
            gradients = [torch.ones_like(flat) for flat in trainer.module.flat]
            before = trainer.module.flat[1].detach().clone()
            norm = engine.step(gradients, 0.5)["grad_norm"]
            assert norm**2 == pytest.approx(sum(map(len, trainer.module.flat)))
            torch.testing.assert_close(trainer.module.flat[1], before - 0.5, atol=1e-3, rtol=0)
            assert engine.wrapped.optimizer.dp_process_group is torch.distributed.group.WORLD
    from deepspeed.comm.torch import build_shm_op

    assert build_shm_op() is None
