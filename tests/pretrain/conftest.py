import pytest

from tests.commands import RECIPE
from tests.conftest import built_once
from tests.pretrain.runs import sources


@pytest.fixture(scope="session")
def two_sources(shared_folder):
    """Token shards of the sources `first` and `second`."""
    keys = sources(first="[01]*", second="[23]*")
    return built_once(shared_folder / "two-sources", "run", RECIPE, "--until", "tokens", keys)
