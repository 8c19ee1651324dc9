"""Job records: creation, listing, termination and deletion."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import batched
from typing import Any, get_args

from redis.exceptions import OutOfMemoryError, RedisError

from service.errors import ConflictError, NotFoundError
from service.store.job_queue import enqueue_job
from service.store.keys import (
    ACTIVE_JOBS_KEY,
    ALL_JOBS_KEY,
    CollectionKeys,
    JobKeys,
    format_collection_jobs_key,
    format_retry_key,
)
from service.store.pending_updates import track_deletion, track_update
from service.store.query_store import QUEUED_STAGE, UPLOAD_STAGE, QueryStore
from service.store.records import generate_id, get_current_time
from service.store.scripts import (
    BUFFERED_WRITES,
    confirm_replication,
    read_atomically,
    run_write_script,
    set_membership,
    write_key,
)
from service.store.task_store import TaskStore
from ume_client.schemas.jobs import Job, JobPage, JobRequest, JobStatus, ReportFormat

FORMAT = 1
COLLECTION_DELETED = "The collection was deleted while the job was under way."

_ID_SUFFIX = "00"  # makes the id longer than UNTAGGED_JOB_ID_LENGTH, so the job's keys share a hash tag
_RETRY_KEY_TTL_SECONDS = 86_400
_ACTIVE_STATUSES = ("queued", "running")
_FIELDS = (
    "format",
    "kind",
    "collection",
    "status",
    "progress",
    "stage",
    "request",
    "created_at",
    "finished_at",
    "error",
)

_CREATE_SCRIPT = f"""#!lua{BUFFERED_WRITES}
local record, work = unpack(KEYS)
if redis.call('EXISTS', record) == 1 then return end
write('HSET', record, unpack(ARGV, 2))
write('HSET', work, 'brief', ARGV[1])
commit()
"""
# allow-oom: ending a job frees its memory.
_END_SCRIPT = f"""#!lua flags=allow-oom{BUFFERED_WRITES}
local record, work, tasks, cancellation_block, queries, images = unpack(KEYS)
if ARGV[1] == 'cancelled' and redis.call('EXISTS', cancellation_block) == 1 then return 0 end
local status = redis.call('HGET', record, 'status')
if status == 'queued' or status == 'running' then
    write('HSET', record, 'status', ARGV[1], 'stage', ARGV[1], unpack(ARGV, 2))
    write('UNLINK', work, tasks, cancellation_block)
    if ARGV[1] ~= 'succeeded' then write('UNLINK', queries, images) end
    commit()
end
return 1
"""
_DELETE_SCRIPT = "#!lua flags=allow-oom\nredis.call('UNLINK', unpack(KEYS))"
_RETAIN_SCRIPT = """#!lua
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HSET', KEYS[1], unpack(ARGV)) end
"""
_RETAIN_BATCH_SIZE = 20
_SCAN_COUNT = 1000


class JobStore:
    def __init__(self, redis: Any) -> None:
        self.redis = redis

    def create(self, request: JobRequest, uid: str, spec: str, retry_key: str | None) -> str:
        """Create a job and return its id, or the id of the job already created with `retry_key`."""
        job_id = generate_id() + _ID_SUFFIX
        retry_name = format_retry_key(retry_key) if retry_key else ""
        if retry_name:  # concurrent and repeated requests agree on the id, and then write the same job
            options = ("NX", "GET", "EX", _RETRY_KEY_TTL_SECONDS)
            job_id = (write_key(self.redis, "SET", retry_name, job_id, *options) or b"").decode() or job_id
        keys = JobKeys(job_id)
        collection = request.collection
        record = _flatten_fields(
            format=FORMAT,
            kind=request.kind,
            collection=collection,
            uid=uid,
            retry_key=retry_name,
            status="queued",
            progress=0,
            stage=UPLOAD_STAGE if request.kind == "evaluation" else QUEUED_STAGE,
            request=request.model_dump_json(),
            created_at=get_current_time().isoformat(),
        )
        with self._track_job(job_id, collection):
            run_write_script(self.redis, _CREATE_SCRIPT, (keys.record, keys.working_data), spec, *record)
        # Checked after indexing: a later deletion of the collection finds the job.
        stored = self.redis.hget(CollectionKeys(collection).meta, "record")
        if stored is None or json.loads(stored)["uid"] != uid:
            self._end(job_id, "cancelled", {})
            self._delete_record(job_id, collection)
            raise NotFoundError(f"The collection {collection!r} was deleted while the job was submitted.")
        return job_id

    def find_by_retry_key(self, retry_key: str) -> Job | None:
        job_id = self.redis.get(format_retry_key(retry_key))
        for job in self._read([job_id.decode()] if job_id else [], with_result=True):
            self.confirm(job)
            return job
        return None

    def confirm(self, job: Job) -> None:
        """Complete a change that is found already made: its first attempt may have failed midway."""
        confirm_replication(self.redis, JobKeys(job.id).record)
        self.update_indexes(job.id, job.collection)

    def update_indexes(self, job_id: str, collection: str) -> None:
        """Index the job by its record. Rereading makes concurrent callers converge."""
        indexed = None
        while (state := self.redis.hmget(JobKeys(job_id).record, ("status", "error"))) != indexed:
            status, error = ((value or b"").decode() for value in state)
            is_in_collection = bool(status) and error != COLLECTION_DELETED
            set_membership(self.redis, ALL_JOBS_KEY, job_id, is_member=bool(status))
            set_membership(
                self.redis, format_collection_jobs_key(collection), job_id, is_member=is_in_collection
            )
            write_key(self.redis, "SADD" if status in _ACTIVE_STATUSES else "SREM", ACTIVE_JOBS_KEY, job_id)
            indexed = state

    def get(self, job_id: str) -> Job:
        for job in self._read([job_id] if job_id.isalnum() else [], with_result=True):
            return job
        raise NotFoundError(f"There is no job with the id {job_id!r}.")

    def get_evaluation(self, job_id: str) -> Job:
        job = self.get(job_id)
        if job.kind != "evaluation":
            raise ConflictError(f"The job {job_id} is a {job.kind} job, and only an evaluation has queries.")
        return job

    def get_collection_uid(self, job_id: str) -> str:
        """Return the uid that the job's collection had at submission; empty if the job is deleted."""
        return str((self.redis.hget(JobKeys(job_id).record, "uid") or b"").decode())

    def list_page(self, collection: str | None, cursor: str | None, limit: int) -> JobPage:
        key = format_collection_jobs_key(collection) if collection else ALL_JOBS_KEY
        start = f"({cursor}" if cursor else "+"
        members, total = read_atomically(
            self.redis, ("ZREVRANGEBYLEX", key, start, "-", "LIMIT", 0, limit + 1), ("ZCARD", key)
        )
        ids = [member.decode() for member in members]
        return JobPage(
            jobs=self._read(ids[:limit]), total=total, next=ids[limit - 1] if ids[limit:] else None
        )

    def list_active(self) -> list[Job]:
        jobs = self._read(sorted(job_id.decode() for job_id in self.redis.smembers(ACTIVE_JOBS_KEY)))
        return [job for job in jobs if job.status in _ACTIVE_STATUSES]

    def list_collection_names(self) -> set[str]:
        """Return the collection names that have jobs."""
        prefix = format_collection_jobs_key("")
        return {
            key.decode().removeprefix(prefix)
            for primary in self.redis.list_primaries()
            for key in primary.scan_iter(f"{prefix}*", _SCAN_COUNT)
        }

    def get_collection_uids(self, collection: str) -> dict[str, str]:
        """Return, by job id, the uid that `collection` had when each of its jobs was submitted."""
        ids = [each.decode() for each in self.redis.zrange(format_collection_jobs_key(collection), 0, -1)]
        uids = self.redis.read_pipelined(("HGET", JobKeys(job_id).record, "uid") for job_id in ids)
        return {job_id: uid.decode() for job_id, uid in zip(ids, uids, strict=True) if uid}

    def get_task_store(self, job_id: str) -> TaskStore:
        return TaskStore(self.redis, job_id)

    def get_query_store(self, job_id: str) -> QueryStore:
        return QueryStore(self.redis, job_id)

    def enqueue(self, job_id: str) -> None:
        """Wake a worker for the job."""
        with contextlib.suppress(RedisError):  # workers re-enqueue active jobs, or poll without RQ
            enqueue_job(self.redis, job_id)

    def read_report_parts(self, job_id: str) -> dict[str, bytes]:
        fields = self.redis.hscan_iter(JobKeys(job_id).record, match="report:*")
        return {name.decode().removeprefix("report:"): value for name, value in fields}

    def read_report_part(self, job_id: str, name: str) -> bytes:
        if (part := self.redis.hget(JobKeys(job_id).record, f"report:{name}")) is None:
            raise NotFoundError(f"The job {job_id} has been deleted.")
        return bytes(part)

    def mark_succeeded(self, job_id: str, result: str, report_parts: Mapping[str, bytes]) -> None:
        parts = {f"report:{name}": value for name, value in report_parts.items()}
        self._end(job_id, "succeeded", {"progress": 1, "result": result, **parts})

    def mark_failed(self, job_id: str, reason: str) -> None:
        self._end(job_id, "failed", {"error": reason})

    def cancel(self, job_id: str) -> Job:
        """Cancel the job, unless it has already ended."""
        if not self._end(self.get(job_id).id, "cancelled", {}):
            raise ConflictError(
                "The refit can no longer be cancelled: the collection is switching to its new method."
            )
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        self._delete_record(job_id, self.cancel(job_id).collection)

    def remove_orphan(self, job_id: str, collection: str) -> None:
        """Delete a job of a deleted collection. An unfinished one fails instead, for its waiting clients."""
        self.mark_failed(job_id, COLLECTION_DELETED)
        if self.redis.hget(JobKeys(job_id).record, "error") != COLLECTION_DELETED.encode():
            self._delete_record(job_id, collection)

    def _track_job(self, job_id: str, collection: str) -> contextlib.AbstractContextManager[None]:
        return track_update(self.redis, partial(self.update_indexes, job_id, collection), collection, job_id)

    def _delete_record(self, job_id: str, collection: str) -> None:
        keys = JobKeys(job_id)
        if retry_name := self.redis.hget(keys.record, "retry_key"):
            write_key(self.redis, "DEL", retry_name.decode())
        with self._track_job(job_id, collection), track_deletion(self.redis):
            run_write_script(self.redis, _DELETE_SCRIPT, (keys.record, keys.queries, keys.query_images))

    def _end(self, job_id: str, status: JobStatus, fields: Mapping[str, str | bytes | int]) -> bool:
        keys = JobKeys(job_id)
        if (collection := self.redis.hget(keys.record, "collection")) is None:
            return True
        names = (
            keys.record,
            keys.working_data,
            keys.tasks,
            keys.cancellation_block,
            keys.queries,
            keys.query_images,
        )
        arguments = _flatten_fields(finished_at=get_current_time().isoformat(), **fields)
        # The job's working data may include deleted examples.
        with self._track_job(job_id, collection.decode()), track_deletion(self.redis):
            return bool(run_write_script(self.redis, _END_SCRIPT, names, status, *arguments))

    def _read(self, ids: Sequence[str], *, with_result: bool = False) -> list[Job]:
        names = (*_FIELDS, "result") if with_result else _FIELDS
        rows = self.redis.read_pipelined(("HMGET", JobKeys(job_id).record, *names) for job_id in ids)
        return [
            _parse_job(key, dict(zip(names, row, strict=True)))
            for key, row in zip(ids, rows, strict=True)
            if row[0]
        ]


def retain_sources(redis: Any, collection: str, example_ids: Sequence[str]) -> None:
    """Copy the sources of `example_ids`, which are about to be deleted, into each unfinished job's data."""
    job_ids = [job.id for job in JobStore(redis).list_active() if job.collection == collection]
    if not job_ids:
        return
    with contextlib.suppress(OutOfMemoryError):  # the deletion takes priority; the jobs will fail
        for batch in batched(example_ids, _RETAIN_BATCH_SIZE, strict=False):
            sources = zip(batch, redis.hmget(CollectionKeys(collection).sources, batch), strict=True)
            if fields := _flatten_fields(**{f"source:{key}": source for key, source in sources if source}):
                for job_id in job_ids:
                    run_write_script(redis, _RETAIN_SCRIPT, [JobKeys(job_id).working_data], *fields)


def _parse_job(job_id: str, row: Mapping[str, bytes | None]) -> Job:
    text = {name: value.decode() for name, value in row.items() if value is not None}
    if int(text.pop("format")) > FORMAT:
        raise ConflictError(f"A later release stored the job {job_id}. Upgrade this service.")
    nested = {name: json.loads(text[name]) for name in ("request", "result") if name in text}
    has_report = text["status"] == "succeeded" and text["kind"] != "refit"
    reports = {
        extension: f"/v1/jobs/{job_id}/report.{extension}"
        for extension in get_args(ReportFormat)
        if has_report
    }
    progress = round(min(float(text["progress"]), 1), 3)
    return Job.model_validate({**text, **nested, "id": job_id, "progress": progress, "reports": reports})


def _flatten_fields(**fields: str | bytes | int) -> list[str | bytes | int]:
    return [argument for pair in fields.items() for argument in pair]
