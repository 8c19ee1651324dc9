import pytest

from service.collections import management
from service.collections.batch_writer import ExampleMetadata, PreparedExample, write_batch
from service.settings import WorkerSettings
from service.store.collection_reader import Store
from service.store.connection import connect_redis
from service.store.keys import CollectionKeys
from service.store.records import ExampleFeatures, generate_id, get_current_time
from tests.support.redis_topologies import run_nodes
from tests.support.redis_versions import install_redis


@pytest.fixture
def store(dedicated_redis):
    """A store with the empty collection `cards`, on each supported Redis version."""
    with connect_redis(WorkerSettings(redis_url=dedicated_redis.url)) as redis:
        store = Store(redis)
        management.configure_collection(store, "cards", {"method": "plain"})
        yield store


@pytest.fixture
def add_example(store):
    def add(label, source=b"source"):
        example_id = generate_id()
        metadata = ExampleMetadata(
            example_id, generate_id(), label, example_id, None, 1, 1, get_current_time()
        )
        batch = [PreparedExample(metadata, source, ExampleFeatures(b"", b""))]
        return write_batch(store, CollectionKeys("cards"), store.get_collection("cards").epoch, batch)[0]

    return add


@pytest.fixture(scope="module")
def start_node(tmp_path_factory):
    """Starts nodes of the newest Redis, which run until the module's tests end."""
    with run_nodes(install_redis("newest"), tmp_path_factory.mktemp("nodes")) as start:
        yield start
