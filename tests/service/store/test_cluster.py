"""The API and a worker on one real Redis Cluster."""

import signal

import pytest

from service.store import cleanup
from service.store.keys import AOF_REWRITE_COOLDOWN_KEY
from tests.support.api import PLAIN, CollectionClient, generate_image_file, parse_problem, run_api
from tests.support.polling import wait_until
from tests.support.redis_topologies import (
    HOST,
    PASSWORD,
    Cluster,
    Workload,
    find_free_port,
    request_until_served,
    run_worker,
)


@pytest.fixture(scope="module")
def cluster(start_node):
    return Cluster(start_node)


@pytest.fixture(scope="module")
def api(cluster):
    with run_worker(cluster.url), run_api(cluster.url, redis_timeout=1) as client:
        assert request_until_served(client, "GET", "/readyz").json()["warnings"] == []
        yield client


def test_collections_spread_over_the_primaries_and_are_listed_copied_and_deleted(cluster, api):
    names = ["a", "b", "c"]
    assert len({cluster.find_primary(name) for name in names}) == 3
    request_until_served(api, "PUT", "/v1/collections/a", json=PLAIN)
    request_until_served(api, "POST", "/v1/collections/a/examples?label=x", content=generate_image_file(1))
    archive = request_until_served(api, "GET", "/v1/collections/a/export").content
    for name in names[1:]:
        request_until_served(api, "POST", f"/v1/collections/{name}/import", content=archive)
        assert CollectionClient(api, name).classify(1)["label"] == "x"
    store = api.app.state.resources.store
    assert set(names) <= set(store.list_collection_names())
    assert store.count_totals()["examples"] >= 3
    for name in names:
        request_until_served(api, "DELETE", f"/v1/collections/{name}")
    assert not set(names) & set(store.list_collection_names())

    def is_image_deleted_from_every_file():
        store.redis.delete(AOF_REWRITE_COOLDOWN_KEY)
        cleanup.rewrite_aof(store, 60)
        files = [file for node in cluster.nodes for file in node.directory.glob("appendonlydir/*")]
        try:
            return not any(b"ume:{b}:sources" in file.read_bytes() for file in files)
        except FileNotFoundError:  # a rewrite has just replaced it
            return False

    wait_until(is_image_deleted_from_every_file)


def test_a_migrating_collection_is_classified_and_never_partly_written(cluster, api):
    cards = CollectionClient(api, "migrating")
    request_until_served(api, "PUT", cards.path, json=PLAIN)
    deleted, kept = (
        request_until_served(api, "POST", f"{cards.path}/examples?label=x", content=image).json()["examples"][
            0
        ]
        for image in map(generate_image_file, (2, 1))
    )
    request_until_served(api, "DELETE", f"{cards.path}/examples/{deleted['id']}")  # now every key exists
    assert cards.classify(1)["label"] == "x"  # applies the deletion to the loaded replica
    with cluster.migrate_slot(cards.name, cluster.spare) as move_keys:
        # Renaming the only class empties the hash `labels`, which a migrating slot could not create again.
        response = cards.send("PATCH", f"/classes/{kept['class_id']}", json={"label": "y"})
        assert parse_problem(response) == (503, "unavailable")
        while move_keys(4):
            assert cards.classify(1)["label"] == "x"
    assert cards.get_counts() == {"x": 1}
    assert cards.classify(1)["label"] == "x"


def test_enrolments_queries_and_jobs_continue_through_a_resharding(cluster, api):
    with Workload(api, "resharded").run() as workload:
        job_id = workload.submit_refit(levels=16)
        for tag in ("resharded", job_id, "ume:jobs:active", "ume:erasures"):
            target = next(
                node for node in map(cluster.find_primary, "abc") if node is not cluster.find_primary(tag)
            )
            with cluster.migrate_slot(tag, target) as move_keys:
                move_keys(3)
            workload.wait_for_progress()
        workload.wait_for_job(job_id)


def test_a_write_is_not_acknowledged_until_the_replica_has_it(cluster, api):
    path = "/v1/collections/stalled"
    request_until_served(api, "PUT", path, json=PLAIN)
    primary = cluster.find_primary("stalled")
    port = primary.client.info("replication")["slave0"]["port"]
    replica = next(node for node in cluster.nodes if node.port == port)
    replica.call("CLIENT", "PAUSE", 60_000, "WRITE")  # it stops applying the stream, but is not failing
    try:
        response = api.post(f"{path}/examples?label=x", content=generate_image_file(1))
    finally:
        replica.call("CLIENT", "UNPAUSE")
    assert (response.status_code, "replicas" in response.text) == (503, True)


def test_enrolments_queries_and_jobs_continue_through_a_failover(cluster, api):
    with Workload(api, "failover").run() as workload:
        job_id = workload.submit_refit(levels=16)
        primary = cluster.find_primary("failover")
        primary.process.send_signal(signal.SIGKILL)
        workload.wait_for_job(job_id)
        workload.wait_for_progress()
        workload.wait_for_job(workload.submit_refit(levels=12))
    assert cluster.find_primary("failover") is not primary
    request_until_served(api, "GET", "/readyz")


def test_a_wrong_url_is_explained(cluster):
    for url, expected in (
        (f"redis://:{PASSWORD}@{HOST}:{cluster.spare.port}", "redis+cluster://"),
        (f"redis+cluster://:wrong@{HOST}:{cluster.spare.port}", "password"),
        (f"redis+cluster://{HOST}:{find_free_port()}", "unreachable"),
    ):
        with run_api(url) as api:
            response = api.get("/readyz")
        assert (response.status_code, expected in response.text) == (503, True), response.text
