import pytest

from czlm_eval import evaluate, statistics
from tests.eval.samples import quick
from tests.generation.samples import cafe_task, write_causal


@pytest.fixture(scope="session", params=["llama", "gpt2"])
def causal(request, tmp_path_factory):
    return write_causal(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return write_causal(tmp_path_factory.mktemp("run") / "pretrain/model")


@pytest.fixture(scope="session")
def run(llama):
    """A run up to its evaluation, with a model by likelihood and a conditional VAE."""
    root = llama.parents[1]
    task = cafe_task(root, methods=["likelihood", "cvae"], cvae={"size": 4, "free_bits": 0.5})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(statistics, "RESAMPLES", 200)
        evaluate({"m": llama}, quick(task, epochs=20, rates=[1e-2], baselines=["tfidf"]), root / "eval")
    return root


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 200)
