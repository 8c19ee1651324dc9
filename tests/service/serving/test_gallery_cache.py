import weakref

import pytest

from tests.support.api import PLAIN, CollectionClient, run_api
from tests.support.polling import wait_until


@pytest.fixture
def replica_bytes(redis_url, redis_client):
    """Creates the collections a, b and c, and is the estimated size of each."""
    with run_api(redis_url) as api:
        for seed, name in enumerate("abc"):
            CollectionClient(api, name).create(**PLAIN).enrol(name, seed)
        return api.app.state.resources.galleries.get_replica("a").estimated_bytes


def test_collections_load_on_demand_and_the_least_recently_used_is_evicted(redis_url, replica_bytes):
    with run_api(redis_url, gallery_cache_bytes=int(2.5 * replica_bytes)) as api:
        resources = api.app.state.resources
        assert resources.maintenance.ready.wait(60)
        assert not resources.galleries._loaded
        for name in "aba":
            assert CollectionClient(api, name).classify("abc".index(name))["label"] == name
        resources.galleries.refresh()  # must not count as a use
        evicted = weakref.ref(resources.galleries._loaded["b"])
        assert CollectionClient(api, "c").classify(2)["label"] == "c"
        assert set(resources.galleries._loaded) == {"a", "c"}
        wait_until(lambda: evicted() is None)
        assert CollectionClient(api, "b").classify(1)["label"] == "b"


def test_a_collection_above_the_budget_is_still_served_from_memory(redis_url, replica_bytes):
    with run_api(redis_url, gallery_cache_bytes=1) as api:
        galleries = api.app.state.resources.galleries
        galleries.get_replica("a")
        assert galleries.get_replica("b") is galleries.get_replica("b")
        assert set(galleries._loaded) == {"b"}


def test_the_estimate_follows_enrolments_and_deletions(redis_url, replica_bytes):
    with run_api(redis_url) as api:
        galleries, client = api.app.state.resources.galleries, CollectionClient(api, "a")
        example = client.enrol("other", 5)
        assert galleries.get_replica("a").estimated_bytes > replica_bytes
        client.request_json("DELETE", f"/examples/{example['id']}")
        assert galleries.get_replica("a").estimated_bytes == replica_bytes
