import pytest

from cli.server.redis_server import run_private_redis
from tests.support.api import PLAIN, CollectionClient, run_api


@pytest.fixture(scope="session")
def api_redis(tmp_path_factory):
    with run_private_redis(tmp_path_factory.mktemp("api-redis")) as server:
        yield server.url


@pytest.fixture(scope="session")
def api(api_redis):
    with run_api(api_redis) as client:
        yield client


@pytest.fixture(scope="session")
def replica(api_redis):
    """A second API on the same Redis."""
    with run_api(api_redis) as client:
        yield client


@pytest.fixture
def collection_client(api, collection):
    """An empty collection of the plain method, whose means are easy to check."""
    return CollectionClient(api, collection).create(**PLAIN)


@pytest.fixture
def robust(api, collection):
    return CollectionClient(api, collection).create()
