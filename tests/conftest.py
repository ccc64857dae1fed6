import gc
import os
import shlex
from pathlib import Path

import pytest
from filelock import FileLock

from czlm import process, recipe
from czlm.workflow.wiring import Run
from tests.commands import RECIPE, czlm

SMALL = """
model.width=32 model.heads=2 model.layers=2 pretrain.precision=fp32 pretrain.causal_share=0
pretrain.seq_len=32 pretrain.batch_tokens=160 pretrain.steps=8 pretrain.heldout_tokens=128
pretrain.log_every=1 pretrain.heldout_every=100 pretrain.checkpoint_every=100 eval.tasks=[]
"""

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# Exactness is promised on the CPU. `make test-gpu` sets this for the tests that need a card.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CZLM_TEST_GPU", "")
os.environ.pop("SLURM_GPUS_ON_NODE", None)
process.hide_deepspeed()


def pytest_collection_finish():
    gc.freeze()  # Or every collection would walk the millions of objects that the imports have made.


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A folder that all of pytest-xdist's workers see."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def demo_run(shared_folder):
    """A finished run of the tests' recipe. Tests only read it."""
    return built_once(shared_folder / "demo", "run", RECIPE)


@pytest.fixture(scope="session")
def demo_tokens(shared_folder):
    """A run of it up to its token shards, for `tokens.from`."""
    if "CZLM_TEST_TOKENS" in os.environ:  # For a machine without the corpus stage's libraries.
        return Path(os.environ["CZLM_TEST_TOKENS"])
    return built_once(shared_folder / "demo-tokens", "run", RECIPE, "--until", "tokens")


@pytest.fixture(scope="session")
def czlm_data():
    if "CZLM_DATA" not in os.environ:
        pytest.skip("needs real Czech data: set CZLM_DATA")
    return Path(os.environ["CZLM_DATA"])


@pytest.fixture
def small(demo_tokens):
    """Overrides that give it a model that trains in milliseconds."""
    return [f"tokens.from={demo_tokens}", *SMALL.split()]


@pytest.fixture
def new_run(small, tmp_path):
    def make(overrides="", name="run"):
        return Run(tmp_path / name, recipe.load(RECIPE, [*small, *shlex.split(overrides)]))

    return make


def built_once(folder, *command):
    with FileLock(f"{folder}.lock"):
        output = folder.with_suffix(".out")
        if not output.exists():
            output.write_text(czlm(*command, "--out", folder).stdout)
    return folder
