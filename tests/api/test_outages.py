"""Redis down, stalled, full, misconfigured or rolled back."""

import os
import shutil
import signal

import pytest
import redis

from tests.support.api import PLAIN, CollectionClient, generate_image_file, parse_problem, run_api


@pytest.fixture
def collection_client(dedicated_redis):
    with run_api(dedicated_redis.url, redis_timeout=0.5) as api:
        collection_client = CollectionClient(api, "cards").create(**PLAIN)
        collection_client.enrol("a", 1)
        yield collection_client


@pytest.fixture
def admin(dedicated_redis):
    with redis.Redis.from_url(dedicated_redis.url) as client:
        yield client


def restart_redis(server):
    server.restart()
    server.wait_until_ready()


def assert_unavailable(response, code="unavailable"):
    assert (parse_problem(response), response.headers["retry-after"]) == ((503, code), "1")


def test_while_redis_is_down_requests_are_refused_and_then_served_again(collection_client, dedicated_redis):
    dedicated_redis.kill()
    assert_unavailable(collection_client.send("POST", "/classify", content=generate_image_file(1)))
    assert_unavailable(collection_client.send("POST", "/examples?label=b", content=generate_image_file(2)))
    assert_unavailable(collection_client.send("GET"))
    assert_unavailable(collection_client.client.get("/readyz"))
    assert collection_client.client.get("/healthz").status_code == 200
    assert "ume_redis_up 0.0" in collection_client.client.get("/metrics").text
    restart_redis(dedicated_redis)
    assert collection_client.classify(1)["label"] == "a"
    assert collection_client.client.get("/readyz").json() == {"status": "ready", "warnings": []}


def test_a_restart_between_requests_goes_unnoticed(collection_client, dedicated_redis):
    restart_redis(dedicated_redis)
    assert collection_client.classify(1)["label"] == "a"
    assert collection_client.enrol("a", 1)["duplicate"]


def test_a_redis_that_hangs_is_refused_too(collection_client, dedicated_redis):
    os.kill(dedicated_redis.process.pid, signal.SIGSTOP)
    try:
        assert_unavailable(collection_client.send("POST", "/classify", content=generate_image_file(1)))
    finally:
        os.kill(dedicated_redis.process.pid, signal.SIGCONT)
    collection_client.enrol("b", 2)
    assert collection_client.classify(2)["label"] == "b"


def test_a_full_redis_refuses_enrolment_but_still_answers_and_deletes(collection_client, admin):
    deleted = collection_client.enrol("b", 2)
    admin.config_set("maxmemory", 1)
    assert_unavailable(
        collection_client.send("POST", "/examples?label=c", content=generate_image_file(3)), "storage_full"
    )
    assert_unavailable(collection_client.client.get("/readyz"), "storage_full")
    collection_client.request_json("DELETE", f"/examples/{deleted['id']}")
    assert collection_client.get_counts() == {"a": 1}
    assert [match["label"] for match in collection_client.classify(1)["matches"]] == ["a"]
    for path in (
        "/export",
        "/examples",
        f"/classes/{collection_client.classify(1)['matches'][0]['class_id']}",
    ):
        assert collection_client.send("GET", path).status_code == 200
    for path in ("/v1/collections", "/v1/jobs"):
        assert collection_client.client.get(path).status_code == 200
    collection_client.request_json("DELETE")
    admin.config_set("maxmemory", 0)
    assert collection_client.create(**PLAIN).enrol("c", 3)["label"] == "c"


@pytest.mark.parametrize(
    ("setting", "value"),
    [("maxmemory-policy", "allkeys-lru"), ("appendonly", "no"), ("appendfsync", "everysec")],
)
def test_a_redis_that_may_lose_data_is_reported_at_start(dedicated_redis, admin, capsys, setting, value):
    admin.config_set(setting, value)
    with run_api(dedicated_redis.url) as api:
        (warning,) = api.get("/readyz").json()["warnings"]
    assert setting in warning
    assert warning in capsys.readouterr().err


def test_a_replica_follows_redis_back_to_a_backup(collection_client, dedicated_redis, tmp_path):
    files = tmp_path / "redis" / "appendonlydir"
    shutil.copytree(files, tmp_path / "backup")
    collection_client.enrol("lost", 2)
    dedicated_redis.kill()
    shutil.copytree(tmp_path / "backup", files, dirs_exist_ok=True)
    restart_redis(dedicated_redis)
    with run_api(dedicated_redis.url) as other:
        CollectionClient(other, collection_client.name).enrol("later", 3)
    assert {match["label"] for match in collection_client.classify(2)["matches"]} == {"a", "later"}


def test_a_collection_with_evicted_keys_is_reported_and_can_be_deleted(
    collection_client, admin, dedicated_redis
):
    admin.delete("ume:{cards}:changes", "ume:{cards}:classes")
    with run_api(dedicated_redis.url) as api:
        collection_client = CollectionClient(api, collection_client.name)
        assert parse_problem(collection_client.send("POST", "/classify", content=generate_image_file(1))) == (
            409,
            "conflict",
        )
        assert "noeviction" in collection_client.send("GET", "/examples").json()["detail"]
        assert api.get("/readyz").status_code == 200
        collection_client.request_json("DELETE")
