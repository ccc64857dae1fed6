import pytest

from tests.tokenizer.material import trained


@pytest.fixture(scope="session", params=["bpe", "wordpiece"])
def folder(request, tmp_path_factory):
    return trained(tmp_path_factory.mktemp(request.param), kind=request.param)
