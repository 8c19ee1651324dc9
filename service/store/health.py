"""Checks of Redis's writability and durability."""

import contextlib

from redis.exceptions import ResponseError

from service.errors import UnavailableError
from service.settings import MIN_REDIS_MAJOR_VERSION
from service.store.client import RedisClient


class HealthChecker:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._is_version_checked = False

    def check_writable(self) -> None:
        """Raise what a write would: Redis rejects this script if full, read-only or unable to save."""
        if not self._is_version_checked:
            self.check_version()
        for primary in self._redis.list_primaries():
            primary.eval("#!lua\nreturn 1", 0)

    def check_version(self) -> None:
        """Raise `UnavailableError` if Redis is too old for script flags, or needs another URL scheme."""
        with contextlib.suppress(ResponseError):  # a hosted Redis may forbid INFO
            for info in (primary.info("server") for primary in self._redis.list_primaries()):
                version, mode = str(info["redis_version"]), info.get("redis_mode", info.get("server_mode"))
                if int(version.partition(".")[0]) < MIN_REDIS_MAJOR_VERSION:
                    raise UnavailableError(
                        f"The server is Redis {version}. Upgrade it to {MIN_REDIS_MAJOR_VERSION}.0 or later."
                    )
                if mode in ("cluster", "sentinel") and not self._redis.is_sharded:
                    raise UnavailableError(f"Redis is in {mode} mode. Use redis+{mode}:// in UME_REDIS_URL.")
        self._is_version_checked = True

    def get_durability_warnings(self) -> list[str]:
        """Return a warning for each setting of any primary that could lose acknowledged writes."""
        return list(
            dict.fromkeys(each for node in self._redis.list_primaries() for each in _get_warnings(node))
        )


def _get_warnings(node: RedisClient) -> list[str]:
    try:
        info = node.info()
    except ResponseError:
        return ["Redis forbids INFO, so its eviction, persistence and replicas cannot be checked."]
    warnings = []
    if (policy := info.get("maxmemory_policy")) != "noeviction":
        warnings.append(f"Redis may evict data (maxmemory-policy is {policy}). Set it to noeviction.")
    if not info.get("aof_enabled"):
        warnings.append("Redis does not persist each write, so a restart loses examples. Set appendonly yes.")
    elif (fsync := _get_fsync_policy(node)) != "always":
        warnings.append(f"A crash may lose the last writes (appendfsync is {fsync}). Set it to always.")
    return warnings


def _get_fsync_policy(node: RedisClient) -> str:
    try:
        return str(node.config_get("appendfsync").get("appendfsync", "hidden"))
    except ResponseError:  # a hosted Redis may forbid CONFIG
        return "hidden"
