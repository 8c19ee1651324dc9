"""Optimistic transactions: atomic writes, conditional on the values that the writer read."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import batched

from service.errors import UnavailableError
from service.store.client import RedisClient
from service.store.keys import CollectionKeys
from service.store.scripts import BUFFERED_WRITES, RedisArgument, run_write_script

STAGING_TTL_SECONDS = 600
MAX_TOMBSTONES = 10_000
COMMIT_TIMEOUT_SECONDS = 15

_MAX_ARGUMENTS = 2000  # in one command: Lua unpacks no more than 8,000

# Versions follow the clock, so that none is used twice even if Redis restarts from an older file.
_COMMIT_SCRIPT = """
local meta, changes, tombstones = unpack(KEYS)
local clock = redis.call('TIME')
local version = math.max(redis.call('HGET', meta, 'version') or 0, clock[1] * 1000000 + clock[2])
local last = 1
while last < #ARGV do
    local first = last + 2
    last = last + 1 + tonumber(ARGV[last + 1])
    local step = ARGV[first]
    if step == 'expect' then
        if tostring(redis.call(unpack(ARGV, first + 2, last)) or '') ~= ARGV[first + 1] then return 0 end
    elseif step == 'touch' then
        local entries = {}
        for index = first + 1, last do
            version = version + 1
            entries[#entries + 1] = string.format('%d', version)
            entries[#entries + 1] = ARGV[index]
        end
        write('ZADD', changes, unpack(entries))
        write('HSET', meta, 'version', string.format('%d', version))
    elseif step == 'move' then
        write('UNLINK', ARGV[last])
        if redis.call('EXISTS', ARGV[last - 1]) == 1 then
            write('PERSIST', ARGV[last - 1])
            write('RENAME', ARGV[last - 1], ARGV[last])
        end
    else
        write(unpack(ARGV, first, last))
    end
end
commit()
-- Trimming is consistent after each command, so an error in it must not fail the committed transaction.
pcall(function()
    for _ = tonumber(ARGV[1]) + 1, redis.call('LLEN', tombstones) do
        local oldest = redis.call('LPOP', tombstones)
        local floor = redis.call('ZSCORE', changes, oldest)
        if floor then
            redis.call('HSET', meta, 'floor', floor)
            redis.call('ZREM', changes, oldest)
        end
    end
end)
return 1
"""


class WriteConflictError(Exception):
    """A concurrent write changed a value that the transaction had read. Nothing was written."""


class Transaction:
    def __init__(self, redis: RedisClient, keys: CollectionKeys) -> None:
        self._redis, self._keys = redis, keys
        self._expectations: list[tuple[RedisArgument, ...]] = []
        self._batches: dict[tuple[str, ...], list[RedisArgument]] = defaultdict(list)
        self._commands: list[tuple[RedisArgument, ...]] = []

    def expect(self, expected: RedisArgument | None, *command: RedisArgument) -> None:
        self._expectations.append(("expect", "" if expected is None else expected, *command))

    def set_field(self, key: str, field: RedisArgument, value: RedisArgument) -> None:
        self._batches["HSET", key] += field, value

    def delete_field(self, key: str, field: RedisArgument) -> None:
        self._batches["HDEL", key].append(field)

    def add_member(self, key: str, member: RedisArgument) -> None:
        self._batches["ZADD", key] += 0, member

    def remove_member(self, key: str, member: RedisArgument) -> None:
        self._batches["ZREM", key].append(member)

    def record_change(self, change: str, *, deleted: bool = False) -> None:
        """Add `change` to the change feed, with a tombstone if `deleted`."""
        self._batches["touch",].append(change)
        if deleted:
            self._batches["RPUSH", self._keys.tombstones].append(change)

    def publish(self, staging_keys: Iterable[str], keys: Iterable[str]) -> None:
        """Replace each of `keys` with its staging key."""
        self._commands += [
            ("move", staging_key, key) for staging_key, key in zip(staging_keys, keys, strict=True)
        ]

    def queue_command(self, *command: RedisArgument) -> None:
        """Queue a command to run after the field and member writes, in order with `publish`."""
        self._commands.append(command)

    def commit(self, *, frees_memory: bool = False) -> None:
        """Write atomically. A full Redis rejects the transaction unless `frees_memory` is set."""
        keys = self._keys
        steps = [*self._expectations, *self._split_batches(), *self._commands]
        if keys.is_staging:
            steps += [("EXPIRE", key, STAGING_TTL_SECONDS) for key in keys.all]
        arguments = [argument for step in steps for argument in (len(step), *step)]
        shebang = "#!lua flags=allow-oom" if frees_memory else "#!lua"
        script, script_keys = (
            shebang + BUFFERED_WRITES + _COMMIT_SCRIPT,
            [keys.meta, keys.changes, keys.tombstones],
        )
        if not run_write_script(self._redis, script, script_keys, MAX_TOMBSTONES, *arguments):
            raise WriteConflictError

    def _split_batches(self) -> Iterable[tuple[RedisArgument, ...]]:
        for prefix, arguments in self._batches.items():
            for batch in batched(arguments, _MAX_ARGUMENTS, strict=False):
                yield (*prefix, *batch)


def retry_on_conflict[Result](attempt: Callable[[], Result]) -> Result:
    """Call `attempt` until it raises no `WriteConflictError`, with jittered exponential backoff."""
    deadline = time.monotonic() + COMMIT_TIMEOUT_SECONDS
    backoff_seconds = 0.002
    while time.monotonic() < deadline:
        try:
            return attempt()
        except WriteConflictError:
            time.sleep(random.uniform(0, backoff_seconds))
            backoff_seconds = min(2 * backoff_seconds, 0.05)
    raise UnavailableError(
        f"The write timed out after {COMMIT_TIMEOUT_SECONDS} s of conflicts with concurrent writes. Retry it."
    )
