"""Task leases, progress and outputs. Writes to an ended job are ignored.

They do not wait for replicas: a failover that loses them only makes a task run again.
"""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

from service.store.keys import JobKeys
from service.store.scripts import BUFFERED_WRITES, RedisArgument, run_write_script

LEASE_SECONDS = 10
_CANCELLATION_BLOCK_SECONDS = 30

# Leases follow Redis's clock, so the workers' clocks need not agree.
_PRELUDE = f"""#!lua{BUFFERED_WRITES}
local record, work, tasks, cancellation_block = unpack(KEYS)
if redis.call('EXISTS', work) == 0 then return false end
local now = tonumber(redis.call('TIME')[1])
local function lease(task) write('HSET', tasks, 'lease:' .. task, now + {LEASE_SECONDS}) end
local function set_progress(task, progress)
    local gain = progress - (redis.call('HGET', tasks, 'share:' .. task) or 0)
    if gain > 1e-9 then
        write('HSET', tasks, 'share:' .. task, progress)
        write('HINCRBYFLOAT', record, 'progress', gain)
    end
end
"""
_CLAIM_SCRIPT = """
local task = ARGV[1]
if tonumber(redis.call('HGET', tasks, 'lease:' .. task) or 0) > now then return false end
if redis.call('HEXISTS', tasks, 'done:' .. task) == 1 then return false end
lease(task)
write('HSET', record, 'status', 'running', 'stage', ARGV[2])
write('HINCRBY', tasks, 'attempts:' .. task, 1)
commit()
return redis.call('HGET', tasks, 'attempts:' .. task)
"""
_RENEW_SCRIPT = "lease(ARGV[1]) set_progress(ARGV[1], ARGV[2]) commit() return 1"
_RELEASE_SCRIPT = """
write('HDEL', tasks, 'lease:' .. ARGV[1])
write('HINCRBY', tasks, 'attempts:' .. ARGV[1], -1)
commit()
"""
_COMPLETE_SCRIPT = """
if redis.call('HEXISTS', tasks, 'done:' .. ARGV[1]) == 1 then return end
write('HSET', tasks, 'done:' .. ARGV[1], 1)
for index = 3, #ARGV, 2 do write('HSET', work, ARGV[index], ARGV[index + 1]) end
set_progress(ARGV[1], ARGV[2])
commit()
"""
_READ_STATES_SCRIPT = """#!lua flags=no-writes,allow-oom
return {redis.call('HGETALL', KEYS[1]), tonumber(redis.call('TIME')[1])}
"""
_BLOCK_CANCELLATION_SCRIPT = (
    f"return redis.call('SET', cancellation_block, 1, 'EX', {_CANCELLATION_BLOCK_SECONDS})"
)


class TaskStates(NamedTuple):
    done: set[str]
    leased: set[str]


class TaskStore:
    def __init__(self, redis: Any, job_id: str) -> None:
        self._redis, self._keys = redis, JobKeys(job_id)

    def read_spec(self) -> bytes | None:
        """Return the job's serialised spec, or None if the job has ended."""
        return self.read(["brief"])[0]

    def read(self, names: Sequence[str]) -> list[bytes | None]:
        return list(self._redis.hmget(self._keys.working_data, names))

    def read_retained_source(self, example_id: str) -> bytes | None:
        return self.read([f"source:{example_id}"])[0]

    def read_states(self) -> TaskStates:
        fields, now = self._redis.eval(_READ_STATES_SCRIPT, 1, self._keys.tasks)
        rows = [(*name.decode().split(":", 1), value) for name, value in batched(fields, 2, strict=True)]
        done = {task for kind, task, _ in rows if kind == "done"}
        return TaskStates(
            done, {task for kind, task, expiry in rows if kind == "lease" and int(expiry) > now}
        )

    def claim(self, task: str, stage: str) -> int:
        """Lease `task` and return its attempt number, or 0 if it is leased, done or its job has ended."""
        return int(self._run_script(_CLAIM_SCRIPT, task, stage) or 0)

    def renew(self, task: str, progress: float) -> bool:
        """Extend the lease and record the task's part of the job's `progress`. False if the job has ended."""
        return bool(self._run_script(_RENEW_SCRIPT, task, progress))

    def release(self, task: str) -> None:
        """Release the lease on `task` without counting the attempt."""
        self._run_script(_RELEASE_SCRIPT, task)

    def complete(self, task: str, progress: float, outputs: Mapping[str, bytes]) -> None:
        self._run_script(
            _COMPLETE_SCRIPT, task, progress, *(argument for pair in outputs.items() for argument in pair)
        )

    def block_cancellation(self) -> bool:
        """Block cancellation temporarily. Return False if the job has ended."""
        return bool(self._run_script(_BLOCK_CANCELLATION_SCRIPT, replicated=True))

    def _run_script(self, script: str, *arguments: RedisArgument, replicated: bool = False) -> Any:
        keys = self._keys
        names = (keys.record, keys.working_data, keys.tasks, keys.cancellation_block)
        return run_write_script(self._redis, _PRELUDE + script, names, *arguments, replicated=replicated)
