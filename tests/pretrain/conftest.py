import shlex

import pytest

from czlm import recipe
from czlm.pipeline import Run

SMALL = """
model.width=32 model.heads=2 model.layers=2 pretrain.precision=fp32
pretrain.seq_len=32 pretrain.batch_tokens=160 pretrain.steps=8 pretrain.heldout_tokens=128
pretrain.log_every=1 pretrain.heldout_every=100 pretrain.checkpoint_every=100 eval.tasks=[]
"""


@pytest.fixture
def small(demo_tokens):
    """Overrides that make the demo a model that trains in milliseconds."""
    return [f"tokens.from={demo_tokens}", *SMALL.split()]


@pytest.fixture
def new_run(small, tmp_path):
    def make(overrides="", name="run"):
        return Run(tmp_path / name, recipe.load("demo", [*small, *shlex.split(overrides)]))

    return make
