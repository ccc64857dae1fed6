import os
from contextlib import ExitStack
from functools import cache

import pytest

from tests.slurm.driving import private_cluster


@pytest.fixture(scope="session")
def clusters():
    """Gives the slurm.conf of a cluster with this way of tracking processes, started when first asked for."""
    with ExitStack() as stack:
        yield cache(lambda proctrack: stack.enter_context(private_cluster(proctrack)))


@pytest.fixture
def cluster(request, clusters, monkeypatch):
    """Points Slurm's commands at a private cluster. Under pgid, a signal lost by a wrapper shows."""
    proctrack = getattr(request, "param", None) or os.environ.get("SLURM_TEST_PROCTRACK", "pgid")
    monkeypatch.setenv("SLURM_CONF", clusters(proctrack))


@pytest.fixture
def no_slurm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
