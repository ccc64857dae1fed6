"""The CUDA path: bf16, the variable-length kernel, and CUDA graphs."""

import pytest
import torch

from czlm.pretrain.group import Group
from czlm.pretrain.ranks import Ranks
from czlm.pretrain.records import read_metrics
from czlm.pretrain.trainer import Trainer
from tests.pretrain.runs import PHASES, VARIANTS, interrupt, train
from tests.pretrain.test_stock_parity import masked_word_loss, stock_copy

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and `make test-gpu`"),
    pytest.mark.xdist_group("gpu"),
]

FAST = "model.width=128 pretrain.precision=auto pretrain.seq_len=256 pretrain.batch_tokens=1024"


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("variant", ["bert-nsp", "albert-sop", "modernbert", "electra-mlm"])
def test_the_cuda_path_gives_the_stock_model_s_loss_and_gradient(new_run, variant, compiled):
    run = new_run(f"{VARIANTS[variant]} {FAST} pretrain.compile={compiled}")
    trainer = Trainer(run.pretraining.job(), Group(Ranks(), torch.device("cuda", 0)))
    for flat in trainer.module.flat:
        flat.data += 0.1 * torch.randn_like(flat)  # So that attention is not uniform.
    share = trainer.feed.step(1)
    (micro,) = share.micro_batches
    for _ in range(3):  # The third call replays a CUDA graph.
        trainer.module.zero_grad()
        torch.compiler.cudagraph_mark_step_begin()
        loss = trainer.module(micro.to(trainer.group.device), *trainer.scalars(1, share.counts))["loss"]
        loss.backward()

    stock = stock_copy(trainer.objective, "model")
    expected = masked_word_loss(stock, micro.batch)
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=0.01)
    wanted = trainer.module.join({f"model.{name}": p.grad for name, p in stock.named_parameters()})
    for flat, gradient in zip(trainer.module.flat, wanted, strict=True):
        assert (flat.grad.cpu() - gradient).norm() < 0.05 * gradient.norm()


@pytest.mark.parametrize("engine", ["ddp", "deepspeed"])
def test_a_compiled_run_resumes_onto_the_same_curve(new_run, engine):
    settings = f"model.width=256 model.heads=4 pretrain.precision=auto pretrain.compile=true {PHASES}"
    settings += f" pretrain.engine={engine} pretrain.micro_batch_tokens=96"
    whole = train(new_run(settings, "whole"))
    interrupt(broken := new_run(settings), 3)
    ours, theirs = (
        [x["loss"] for x in read_metrics(run.folder / "pretrain")] for run in (train(broken), whole)
    )
    assert ours == pytest.approx(theirs, rel=0.02)
