"""Deferred clean-up: stale indexes, the jobs of deleted collections, and Redis's append-only file (AOF)."""

import contextlib
from collections.abc import Mapping
from typing import Any

from redis.exceptions import ResponseError

from service.store.collection_reader import Store
from service.store.keys import (
    AOF_REWRITE_COOLDOWN_KEY,
    AOF_REWRITE_DUE_KEY,
    AOF_REWRITE_STARTED_KEY,
    COLLECTIONS_KEY,
    STAGED_SOURCES_PATTERN,
    CollectionKeys,
)
from service.store.pending_updates import list_pending_updates, remove_entry
from service.store.scripts import set_membership, write_key

_COOLDOWN_SECONDS_PER_GIGABYTE = 600
_SCAN_COUNT = 1000


def run_pending_cleanups(store: Store) -> None:
    """Complete the updates of writers that may have crashed. Idempotent, and safe in concurrent processes."""
    for update in list_pending_updates(store.redis):
        if update.job_id:
            store.jobs.update_indexes(update.job_id, update.collection)
        reconcile_collection(store, update.collection)
        if update.is_expired:
            remove_entry(store.redis, update.entry)


def reconcile_collection(store: Store, name: str) -> None:
    update_collection_index(store, name)
    _remove_orphaned_jobs(store, name)


def update_collection_index(store: Store, name: str) -> None:
    """List `name` if the collection exists. Rereading makes concurrent callers converge."""
    is_listed = None
    while (exists := store.redis.exists(CollectionKeys(name).meta)) != is_listed:
        set_membership(store.redis, COLLECTIONS_KEY, name, is_member=exists)
        is_listed = exists


def remove_all_orphaned_jobs(store: Store) -> None:
    """Migration: release 0.1.0 kept the finished jobs of deleted collections."""
    for name in store.jobs.list_collection_names():
        _remove_orphaned_jobs(store, name)


def _remove_orphaned_jobs(store: Store, name: str) -> None:
    # The name may have been reused. Listing first excludes jobs that are newer than the collection read.
    uids_by_job = store.jobs.get_collection_uids(name)
    current = store.find_collection(name)
    for job_id, uid in uids_by_job.items():
        if current is None or uid != current.uid:
            store.jobs.remove_orphan(job_id, name)


def compute_scrub_interval(min_seconds: int, byte_count: int) -> int:
    """Return the seconds between the rewrites of a file that remove deleted data from it."""
    return max(min_seconds, byte_count * _COOLDOWN_SECONDS_PER_GIGABYTE >> 30)


def rewrite_aof(store: Store, cooldown_seconds: int) -> None:
    """Start an AOF rewrite if the file may hold deleted values, or if the last rewrite did not complete."""
    redis = store.redis
    is_due, is_cooling_down, started = redis.read_pipelined(
        ("GET", key) for key in (AOF_REWRITE_DUE_KEY, AOF_REWRITE_COOLDOWN_KEY, AOF_REWRITE_STARTED_KEY)
    )
    if is_cooling_down or not (is_due or started):
        return
    with contextlib.suppress(ResponseError):  # a hosted Redis may forbid these commands
        # Every node, because resharding and failovers leave a collection's values in other nodes' files.
        nodes = [(node, info) for node in redis.list_nodes() if (info := node.info()).get("aof_enabled")]
        if not nodes or any(info.get("aof_rewrite_in_progress") for _, info in nodes):
            return
        if not is_due and all(_has_rewritten_since(info, started.decode()) for _, info in nodes):
            write_key(redis, "DEL", AOF_REWRITE_STARTED_KEY)
            return
        used_bytes = max(info["used_memory"] for _, info in nodes)
        cooldown_seconds = compute_scrub_interval(cooldown_seconds, used_bytes)
        if not write_key(redis, "SET", AOF_REWRITE_COOLDOWN_KEY, 1, "NX", "EX", cooldown_seconds):
            return
        rewrite_ids = " ".join(f"{info.get('run_id')}:{info.get('aof_rewrites', 0)}" for _, info in nodes)
        write_key(redis, "SET", AOF_REWRITE_STARTED_KEY, rewrite_ids)
        # The staged sources of a crashed import expire later, which nothing would report.
        if not any(any(node.scan_iter(STAGED_SOURCES_PATTERN, _SCAN_COUNT)) for node, _ in nodes):
            write_key(redis, "DEL", AOF_REWRITE_DUE_KEY)
        for node, _ in nodes:
            node.bgrewriteaof()


def _has_rewritten_since(info: Mapping[str, Any], rewrite_ids: str) -> bool:
    """Return whether `info` shows a successful rewrite after its Redis process's entry in `rewrite_ids`."""
    rewrite_count = dict(each.split(":") for each in rewrite_ids.split()).get(str(info.get("run_id")))
    return bool(
        rewrite_count
        and info.get("aof_rewrites", 0) > int(rewrite_count)
        and info.get("aof_last_bgrewrite_status") == "ok"
    )
