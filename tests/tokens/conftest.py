import pytest

from tests.tokenizer.material import foreign, trained


@pytest.fixture(scope="session", params=["bpe", "wordpiece", "sentencepiece", "gpt2"])
def any_tokenizer(request, tmp_path_factory):
    """Both kinds that czlm trains, and two kinds that it takes over."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param in ("bpe", "wordpiece"):
        return trained(folder, kind=request.param)
    return trained(folder, existing=str(foreign(request.param, folder / "theirs")))


@pytest.fixture(scope="session")
def bpe(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("bpe"))
