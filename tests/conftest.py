import os
from pathlib import Path

import pytest
from filelock import FileLock

from czlm import process
from tests.commands import czlm

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
process.hide_deepspeed()


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A folder that all of pytest-xdist's workers see."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def demo_run(shared_folder):
    """A finished run of the demo. Tests only read it."""
    return built_once(shared_folder / "demo", "run", "demo")


@pytest.fixture(scope="session")
def demo_tokens(shared_folder):
    """A run of the demo up to its token shards, for `tokens.from`."""
    return built_once(shared_folder / "demo-tokens", "run", "demo", "--until", "tokens")


@pytest.fixture(scope="session")
def czlm_data():
    if "CZLM_DATA" not in os.environ:
        pytest.skip("needs real Czech data: set CZLM_DATA")
    return Path(os.environ["CZLM_DATA"])


def built_once(folder, *command):
    with FileLock(f"{folder}.lock"):
        output = folder.with_suffix(".out")
        if not output.exists():
            output.write_text(czlm(*command, "--out", folder).stdout)
    return folder
