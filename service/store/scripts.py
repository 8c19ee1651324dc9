"""Lua building blocks for atomic reads and writes."""

from collections.abc import Sequence
from typing import Any

from service.store.keys import format_guard_key

type RedisArgument = str | bytes | int | float

# Redis does not roll back a script that fails, so `commit()` validates every queued `write()` before it runs
# the first. The script's shebang has already excluded a full, read-only or failing Redis.
BUFFERED_WRITES = """
local key_types = {
    HSET = 'hash', HDEL = 'hash', HINCRBY = 'hash', HINCRBYFLOAT = 'hash', ZADD = 'zset', ZREM = 'zset',
    SADD = 'set', SREM = 'set', RPUSH = 'list'
}
local writes = {}
local function write(...) writes[#writes + 1] = {...} end
local function commit()
    for _, command in ipairs(writes) do
        local name, key = command[1], command[2]
        if not redis.acl_check_cmd(unpack(command)) then
            error({err = 'NOPERM the ACL denies ' .. name .. ' on ' .. key})
        end
        local key_type = key_types[name] and redis.call('TYPE', key).ok
        if key_type ~= key_types[name] and key_type ~= 'none' then
            error({err = 'WRONGTYPE ' .. key .. ' is a ' .. key_type .. ', not a ' .. key_types[name]})
        end
    end
    for _, command in ipairs(writes) do redis.call(unpack(command)) end
end
"""

_READ_SCRIPT = """#!lua flags=no-writes,allow-oom
local results, first = {}, 1
for index, key in ipairs(KEYS) do
    local last = first + tonumber(ARGV[first])
    results[index] = redis.call(ARGV[first + 1], key, unpack(ARGV, first + 2, last))
    first = last + 1
end
return results
"""
_WRITE_KEY_SCRIPT = "#!lua flags=allow-oom\nreturn redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))"


def run_write_script(
    redis: Any, script: str, keys: Sequence[str], *arguments: RedisArgument, replicated: bool = True
) -> Any:
    """Run `script`, whose `keys` share a hash slot. If `replicated`, return once the replicas have it.

    While a slot is migrating, a script that creates a key would fail halfway. Declaring a key that never
    exists makes Redis Cluster answer TRYAGAIN instead, until the migration has ended.
    """
    guard_key = format_guard_key(keys[0])
    return redis.execute_command(
        "EVAL",
        script,
        len(keys) + 1,
        *keys,
        guard_key,
        *arguments,
        barrier_key=guard_key if replicated else None,
    )


def write_key(redis: Any, command: str, key: str, *arguments: RedisArgument, replicated: bool = True) -> Any:
    """Run one small write `command`, even on a full Redis, and return its raw response."""
    return run_write_script(redis, _WRITE_KEY_SCRIPT, [key], command, *arguments, replicated=replicated)


def set_membership(redis: Any, key: str, member: str, *, is_member: bool) -> None:
    """Add `member` to the lexicographically sorted set `key`, or remove it."""
    if is_member:
        write_key(redis, "ZADD", key, 0, member)
    else:
        write_key(redis, "ZREM", key, member)


def confirm_replication(redis: Any, key: str) -> None:
    """Wait for the replicas of `key`. Call this before acknowledging a write that is found already made."""
    write_key(redis, "EXISTS", key)


def read_atomically(redis: Any, *commands: tuple[RedisArgument, ...]) -> list[Any]:
    """Run read `commands`, each (name, key, *arguments) in one hash slot. Return their raw responses.

    A script replaces MULTI, in which a full Redis 7.0 rejects even reads.
    """
    keys = [key for _, key, *_ in commands]
    arguments = [item for name, _, *rest in commands for item in (len(rest) + 1, name, *rest)]
    return list(redis.eval(_READ_SCRIPT, len(keys), *keys, *arguments))
