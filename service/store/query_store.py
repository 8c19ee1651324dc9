"""The query images of an evaluation job. They are deleted with the job, or when it fails or is cancelled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from service.errors import ConflictError, NotFoundError, TooLargeError
from service.store.keys import JobKeys
from service.store.scripts import BUFFERED_WRITES, read_atomically, run_write_script

MAX_QUERIES = 5000  # in one job
MAX_QUERY_BYTES = 512 << 20  # of one job's stored images
UPLOAD_STAGE = "waiting for queries"  # a job accepts queries only at this stage
QUEUED_STAGE = "waiting for a worker"

_PRELUDE = f"""#!lua{BUFFERED_WRITES}
local record, work, records, images = unpack(KEYS)
local is_open = redis.call('HGET', record, 'stage') == '{UPLOAD_STAGE}'
"""
_ADD_SCRIPT = f"""
if not is_open then return 'closed' end
local count, size = redis.call('HLEN', records), tonumber(redis.call('HGET', record, 'query_bytes') or 0)
for index = 1, #ARGV, 3 do
    local id = ARGV[index]
    if redis.call('HEXISTS', records, id) == 0 then
        count, size = count + 1, size + #ARGV[index + 2]
        write('HSET', images, id, ARGV[index + 2])
    end
    write('HSET', records, id, ARGV[index + 1])
end
if count > {MAX_QUERIES} or size > {MAX_QUERY_BYTES} then return 'full' end
write('HSET', record, 'query_bytes', size)
commit()
return count
"""
_CLOSE_SCRIPT = f"""
if not is_open then return 1 end
if redis.call('HLEN', records) ~= tonumber(ARGV[1]) then return 0 end
write('HSET', work, 'brief', ARGV[2])
write('HSET', record, 'stage', '{QUEUED_STAGE}')
commit()
return 1
"""
_RECORD_ENROLMENT_SCRIPT = """
if redis.call('EXISTS', records) == 1 then redis.call('HSET', record, 'enrolled:' .. ARGV[1], ARGV[2]) end
"""


class QueryRecord(NamedTuple):
    id: str
    filename: str
    labels: list[str]
    digest: str  # of the upload, as an example's is
    width: int  # as uploaded; the stored image may be smaller
    height: int


_RECORD = TypeAdapter(QueryRecord)


def build_closed_error() -> ConflictError:
    return ConflictError("The job has started or ended, so it takes no more queries. Submit another job.")


def build_full_error() -> TooLargeError:
    return TooLargeError(
        f"An evaluation holds at most {MAX_QUERIES:,} queries and {MAX_QUERY_BYTES >> 20} MiB of stored "
        "images. Divide the queries among several jobs."
    )


class QueryStore:
    def __init__(self, redis: Any, job_id: str) -> None:
        self._redis, self._job_id, self._keys = redis, job_id, JobKeys(job_id)

    def add(self, queries: Sequence[tuple[QueryRecord, bytes]]) -> None:
        """Store (record, image file) pairs with distinct ids. An existing id only has its record replaced."""
        arguments = [item for query, file in queries for item in (query.id, _RECORD.dump_json(query), file)]
        match self._run_script(_ADD_SCRIPT, *arguments):
            case b"closed":
                raise build_closed_error()
            case b"full":
                raise build_full_error()

    def close(self, query_count: int, spec: str) -> bool:
        """End the upload and set the job's `spec`. Return False if the job has gained queries meanwhile."""
        return bool(self._run_script(_CLOSE_SCRIPT, query_count, spec))

    def read_usage(self) -> tuple[set[str], int]:
        """Return the ids of the stored queries, and the total bytes of their images."""
        ids, size = read_atomically(
            self._redis, ("HKEYS", self._keys.queries), ("HGET", self._keys.record, "query_bytes")
        )
        return {query_id.decode() for query_id in ids}, int(size or 0)

    def list_records(self) -> list[QueryRecord]:
        return [_RECORD.validate_json(data) for data in self._redis.hvals(self._keys.queries)]

    def read_query(self, query_id: str) -> tuple[QueryRecord, bytes]:
        record, file = read_atomically(
            self._redis, ("HGET", self._keys.queries, query_id), ("HGET", self._keys.query_images, query_id)
        )
        if record is None:
            raise NotFoundError(f"The job {self._job_id} has no query with the id {query_id!r}.")
        return _RECORD.validate_json(record), file

    def record_enrolment(self, query_id: str, example_id: str) -> None:
        self._run_script(_RECORD_ENROLMENT_SCRIPT, query_id, example_id)

    def read_enrolments(self) -> dict[str, str]:
        """Return, by query id, the id of the example that the query was enrolled as."""
        fields = self._redis.hscan_iter(self._keys.record, match="enrolled:*")
        return {name.decode().removeprefix("enrolled:"): value.decode() for name, value in fields}

    def _run_script(self, script: str, *arguments: str | bytes | int) -> Any:
        keys = self._keys
        names = (keys.record, keys.working_data, keys.queries, keys.query_images)
        return run_write_script(self._redis, _PRELUDE + script, names, *arguments)
