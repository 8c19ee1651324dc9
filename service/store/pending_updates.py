"""An intent log for changes whose indexes are in other hash slots, and so cannot be written atomically.

A collection's `meta` and a job's record are authoritative. A writer logs its intent, makes the change and
then updates the indexes. If it crashes, any process repeats the update from the log.
"""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from service.store.client import RedisClient
from service.store.errors import RedisConnectionError, RedisTimeoutError
from service.store.keys import AOF_REWRITE_DUE_KEY, PENDING_UPDATES_KEY
from service.store.scripts import write_key

INTENT_SECONDS = 300  # far longer than a logged change can take to reach Redis


class PendingUpdate(NamedTuple):
    entry: bytes
    collection: str
    job_id: str | None
    is_expired: bool  # its change can no longer be in flight


@contextlib.contextmanager
def track_update(
    redis: RedisClient, update_indexes: Callable[[], None], collection: str, job_id: str = ""
) -> Iterator[None]:
    """Call `update_indexes` after the block, which changes `collection` or its job `job_id`."""
    entry = f"{collection} {int(time.time()) + INTENT_SECONDS} {secrets.token_hex(4)} {job_id}".encode()
    write_key(redis, "RPUSH", PENDING_UPDATES_KEY, entry)
    is_outcome_known = True
    try:
        yield
    except RedisConnectionError, RedisTimeoutError:
        is_outcome_known = False
        raise
    finally:
        if is_outcome_known:
            update_indexes()
            remove_entry(redis, entry)


def list_pending_updates(redis: RedisClient) -> Iterator[PendingUpdate]:
    for entry in redis.lrange(PENDING_UPDATES_KEY, 0, -1):
        collection, *fields = entry.decode().split(" ")
        expiry, _, job_id = fields or (0, "", "")  # format 1 logged only the name of a deleted collection
        yield PendingUpdate(entry, collection, job_id or None, int(expiry) < time.time())


def remove_entry(redis: RedisClient, entry: bytes) -> None:
    write_key(redis, "LREM", PENDING_UPDATES_KEY, 1, entry, replicated=False)


@contextlib.contextmanager
def track_deletion(redis: RedisClient) -> Iterator[None]:
    """Schedule an AOF rewrite for the values that the block deletes."""
    write_key(redis, "SET", AOF_REWRITE_DUE_KEY, 1, "NX")  # in case this process crashes
    yield
    write_key(redis, "SET", AOF_REWRITE_DUE_KEY, 1, "NX")  # in case a rewrite has started meanwhile
