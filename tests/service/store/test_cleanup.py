import math
import os
from types import SimpleNamespace

import pytest

from service.collections import management
from service.errors import NotFoundError
from service.store import cleanup
from service.store.keys import AOF_REWRITE_COOLDOWN_KEY, PENDING_UPDATES_KEY
from tests.support.polling import wait_until
from ume_client.schemas.jobs import ComparisonRequest

PIXELS = os.urandom(1000)  # incompressible


def create_job(store, uid=None):
    uid = uid or store.get_collection("cards").uid
    return store.jobs.create(ComparisonRequest(collection="cards"), uid, "{}", None)


def rewrite_aof(store):
    store.redis.delete(AOF_REWRITE_COOLDOWN_KEY)
    cleanup.rewrite_aof(store, 60)
    wait_until(lambda: not store.redis.info()["aof_rewrite_in_progress"])


def is_on_disk(directory):
    wait_until(lambda: len(list(directory.glob("redis/appendonlydir/*"))) == 3)  # old files are removed
    return any(PIXELS in file.read_bytes() for file in directory.glob("redis/appendonlydir/*"))


def test_deleted_pixels_leave_the_disk_when_the_job_that_retains_them_ends(store, add_example, tmp_path):
    example, job_id = add_example("a", PIXELS), create_job(store)
    management.delete_example(store, "cards", example.id)
    rewrite_aof(store)
    assert is_on_disk(tmp_path)
    store.jobs.cancel(job_id)
    rewrite_aof(store)
    assert not is_on_disk(tmp_path)


def test_a_rewrite_is_repeated_until_one_completes(store, add_example, dedicated_redis, tmp_path):
    management.delete_example(store, "cards", add_example("a", PIXELS).id)
    store.redis.config_set("rdb-key-save-delay", 10_000_000)
    cleanup.rewrite_aof(store, 60)
    dedicated_redis.restart()
    dedicated_redis.wait_until_ready()
    rewrite_aof(store)
    assert not is_on_disk(tmp_path)
    rewrite_aof(store)
    assert (store.redis.info()["aof_rewrites"], store.redis.keys("ume:scrub:*")) == (1, [])


def test_jobs_do_not_outlive_their_collection_even_on_a_full_redis(store):
    old_uid, finished_id, unfinished_id = (
        store.get_collection("cards").uid,
        create_job(store),
        create_job(store),
    )
    store.jobs.mark_succeeded(finished_id, '{"label": "secret"}', {})
    store.redis.config_set("maxmemory", 1)
    management.delete_collection(store, "cards")
    store.redis.config_set("maxmemory", 0)
    management.configure_collection(store, "cards", {"method": "plain"})
    assert store.jobs.list_page("cards", None, 10).total == 0
    assert store.redis.keys("ume:job:*") == [f"ume:job:{{{unfinished_id}}}".encode()]
    assert store.jobs.get(unfinished_id).status == "failed"
    with pytest.raises(NotFoundError, match="deleted"):
        create_job(store, old_uid)


def test_indexes_are_repaired_after_a_writer_crashes(store, monkeypatch):
    def crash(*_):
        raise SystemExit

    orphan_id = create_job(store)
    management.configure_collection(store, "kept", {"method": "plain"})
    request, uid = ComparisonRequest(collection="kept"), store.get_collection("kept").uid
    with monkeypatch.context() as patch:
        patch.setattr(cleanup, "reconcile_collection", crash)
        patch.setattr(store.jobs, "update_indexes", crash)
        for write in (
            lambda: management.delete_collection(store, "cards"),
            lambda: management.configure_collection(store, "new", {"method": "plain"}),
            lambda: store.jobs.create(request, uid, "{}", None),
        ):
            with pytest.raises(SystemExit):
                write()
    store.redis.rpush(PENDING_UPDATES_KEY, "format-1-entry")
    cleanup.run_pending_cleanups(store)
    assert store.list_collection_names() == ["kept", "new"]
    assert [job.collection for job in store.jobs.list_active()] == ["kept"]
    assert store.jobs.get(orphan_id).status == "failed"
    assert store.redis.llen(PENDING_UPDATES_KEY) == 3  # their changes could still be in flight
    monkeypatch.setattr("service.store.pending_updates.time", SimpleNamespace(time=lambda: math.inf))
    cleanup.run_pending_cleanups(store)
    assert store.redis.llen(PENDING_UPDATES_KEY) == 0


def test_the_migration_removes_only_the_jobs_of_deleted_collections(store, monkeypatch):
    store.jobs.cancel(create_job(store))
    with monkeypatch.context() as patch:
        patch.setattr(cleanup, "_remove_orphaned_jobs", lambda *_: None)
        management.delete_collection(store, "cards")
        management.configure_collection(store, "cards", {"method": "plain"})
    current_id = create_job(store)
    cleanup.remove_all_orphaned_jobs(store)
    assert [(job.id, job.status) for job in store.jobs.list_page(None, None, 10).jobs] == [
        (current_id, "queued")
    ]
