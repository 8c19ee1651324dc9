"""The RQ queue. A message only names a job, to wake a worker.

Task states are stored in the job's own keys, so a lost or duplicated message does not affect the result.
A job has about one queued message at a time, which schedules jobs round-robin.
"""

import secrets
from typing import TYPE_CHECKING

from redis.exceptions import NoPermissionError

from service.store.client import RedisClient

if TYPE_CHECKING:
    from rq import Queue

_HANDLER = "workers.tasks.work_on"


def get_queue(redis: RedisClient) -> Queue:
    from rq import Queue  # imported lazily, to shorten the API's start-up
    from rq.serializers import JSONSerializer

    return Queue("ume", connection=redis, serializer=JSONSerializer)


def is_queue_available(redis: RedisClient) -> bool:
    """Return whether RQ can run: its keys span hash slots, and their prefix `rq:` may be outside the ACL."""
    if redis.is_sharded:
        return False
    try:
        get_queue(redis).get_job_ids(length=1)
    except NoPermissionError:
        return False
    return True


def enqueue_job(redis: RedisClient, job_id: str) -> None:
    """Enqueue a message for `job_id`, unless one is already queued."""
    if redis.is_sharded:
        return
    queue = get_queue(redis)
    if not any(message_id.startswith(job_id) for message_id in queue.get_job_ids()):
        message_id = f"{job_id}-{secrets.token_hex(4)}"
        queue.enqueue(_HANDLER, job_id, job_id=message_id, job_timeout=-1, result_ttl=0, failure_ttl=60)
