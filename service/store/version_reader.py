"""Reads a collection's version. Every query does, so this bypasses redis-py's client and pool."""

import contextlib
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import hiredis
from redis.exceptions import ResponseError

from service.store.client import RedisClient
from service.store.errors import RedisConnectionError, RedisTimeoutError
from service.store.keys import CollectionKeys

CollectionVersion = list[bytes | None]  # a collection's epoch and version

_FIELDS = ("epoch", "version")


class VersionReader:
    """Keeps its own connections to each primary. Redirections and reconnections are left to the client."""

    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._idle_by_pool: WeakKeyDictionary[Any, deque[Any]] = WeakKeyDictionary()

    def request_version(self, name: str) -> Callable[[], CollectionVersion]:
        """Send the request and return a function that waits for its response."""
        key, command = _pack_version_command(name)
        try:
            idle = self._idle_by_pool[self._redis.get_pool(key)]
            connection = idle.pop()
        except LookupError:
            return partial(self._read_through_client, key)
        try:
            connection.send_packed_command(command, check_health=False)
        except RedisConnectionError:
            return partial(self._read_through_client, key)
        except RedisTimeoutError:
            _disconnect_all(idle)
            raise
        return partial(self._read, idle, connection, key)

    def close(self) -> None:
        for idle in list(self._idle_by_pool.values()):
            _disconnect_all(idle)

    def _read(self, idle: deque[Any], connection: Any, key: str) -> CollectionVersion:
        try:
            version: CollectionVersion = connection.read_response()
        except RedisConnectionError, ResponseError:  # Redis has restarted, or `key` has moved
            connection.disconnect()
            return self._read_through_client(key)
        except RedisTimeoutError:
            _disconnect_all(idle)  # the next request uses the client, which looks for a new primary
            raise
        idle.append(connection)
        return version

    def _read_through_client(self, key: str) -> CollectionVersion:
        version: CollectionVersion = self._redis.hmget(key, _FIELDS)
        pool = self._redis.get_pool(key)
        connection = pool.connection_class(**pool.connection_kwargs)  # connects on first use
        self._idle_by_pool.setdefault(pool, deque()).append(connection)
        return version


def _disconnect_all(idle: deque[Any]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().disconnect()


@lru_cache(maxsize=1024)
def _pack_version_command(name: str) -> tuple[str, list[bytes]]:
    key = CollectionKeys(name).meta
    return key, [hiredis.pack_command(("HMGET", key, *_FIELDS))]  # type: ignore[arg-type]
