import pytest

from czlm_eval import statistics
from tests.eval.samples import write_model


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "bert")


@pytest.fixture(autouse=True)
def _few_resamples_and_no_shared_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(statistics, "RESAMPLES", 2000)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
