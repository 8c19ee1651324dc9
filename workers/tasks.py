"""The handler of queue messages."""

import logging
import time
from functools import cache

from service.jobs import runner
from service.jobs.context import TaskContext
from service.settings import WorkerSettings, read_environment
from service.store.collection_reader import Store
from service.store.connection import connect_redis

RETRY_SECONDS = 1.0
TIME_SLICE_SECONDS = 0.5  # a message costs several synchronous writes, which short tasks share
_REDIS_TIMEOUT_SECONDS = 20.0  # no client is waiting, and task outputs can be megabytes

log = logging.getLogger(__name__)
current_task: list[TaskContext] = []  # the running task, if any; read by the heartbeat thread


@cache
def get_store() -> Store:
    return Store(connect_redis(read_environment(WorkerSettings, redis_timeout=_REDIS_TIMEOUT_SECONDS)))


def work_on(job_id: str) -> bool:
    """Run the job's tasks for one time slice, and return whether there was any.

    Stored RQ messages name this function.
    """
    deadline, has_run = time.monotonic() + TIME_SLICE_SECONDS, False
    while context := runner.claim_task(get_store(), job_id):
        _run_task(context)
        has_run = True
        if time.monotonic() >= deadline:
            get_store().jobs.enqueue(job_id)  # completing the task may have unblocked others
            break
    return has_run


def _run_task(context: TaskContext) -> None:
    current_task.append(context)
    try:
        while not _try_execute_task(context):
            time.sleep(RETRY_SECONDS)
    finally:
        current_task.clear()


def _try_execute_task(context: TaskContext) -> bool:
    try:
        runner.execute_task(context)
    except runner.OUTAGE_ERRORS as error:
        log.warning(
            "Redis is unavailable; the task will be retried: %s", error, extra={"job": context.job_id}
        )
        return False
    return True
