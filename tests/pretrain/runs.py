"""Small trainings, and what they leave behind."""

import json
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file

from czlm import stop
from czlm.errors import Paused
from czlm.recipe.overrides import CONFIGS
from czlm.training.engine.flat import FlatObjective
from czlm.training.group import Group
from czlm.training.ranks import Ranks
from czlm.training.records import checkpoint_folder, checkpoint_steps
from czlm.training.trainer import Trainer
from czlm.workflow import runner

MODERN_RTD = "model.architecture=modernbert pretrain.objective=rtd"
VARIANTS = {
    "bert": "model.architecture=bert pretrain.optimizer=adamw",
    "bert-nsp": "model.architecture=bert pretrain.pair_task=nsp pretrain.masking=token",
    "albert-sop": "model.architecture=albert pretrain.pair_task=sop pretrain.masking=span",
    "modernbert": "model.architecture=modernbert",
    "electra-mlm": "pretrain.objective=mlm",
    "electra": "",
    "electra-separate": "pretrain.generator.embeddings=separate pretrain.label_smoothing=0.1",
    "electra-reinforce": "pretrain.generator.training=reinforce pretrain.generator.warmup_steps=2",
    "electra-gumbel": "pretrain.generator.training=gumbel pretrain.generator.warmup_steps=2",
    "modernbert-rtd": MODERN_RTD,
    "modernbert-disentangled": f"{MODERN_RTD} pretrain.generator.embeddings=disentangled",
    "llama": "model.architecture=llama",
}
PHASES = "'pretrain.phases=[{start: 4, seq_len: 64, batch_tokens: 192, mask_rate: 0.1}]'"


def sources(**patterns):
    """The override for sources of those names, each with the sample's texts that match its pattern."""
    entries = [{"name": name, "path": f"{CONFIGS}/sample/texts/{own}"} for name, own in patterns.items()]
    return f"corpus.sources={json.dumps(entries)}"


def trainer_of(run, device="cpu"):
    return Trainer(run.pretraining.job(), Group(Ranks(), torch.device(device)))


def train(run):
    runner.run_locally(run, "pretrain")
    return run


def stopping_after(steps):
    """A request to stop arrives during that step of this start."""
    return mock.patch.object(stop, "requested", side_effect=[False] * (steps - 1) + [True])


def room_for(tokens):
    """Memory runs out in any larger forward pass."""
    forward = FlatObjective.forward

    def limited(module, micro, *arguments):
        if micro.batch.ids.numel() > tokens:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        return forward(module, micro, *arguments)

    return mock.patch.object(FlatObjective, "forward", limited)


def interrupt(run, after):
    with stopping_after(after), pytest.raises(Paused):
        train(run)


def saved(folder, step=None):
    """Weights and moments of a run's checkpoint, by default the last."""
    checkpoint = checkpoint_folder(folder / "pretrain", step or checkpoint_steps(folder / "pretrain")[-1])
    return load_file(checkpoint / "model.safetensors") | load_file(checkpoint / "optimizer.safetensors")


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)
