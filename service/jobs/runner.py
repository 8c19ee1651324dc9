"""Task claiming and execution. Tasks are deterministic and idempotent, so they may be retried."""

import logging
from collections.abc import Callable
from datetime import timedelta

from service.errors import ServiceError
from service.jobs.context import JobEndedError, JobOutput, TaskContext, TaskOutputs
from service.jobs.handlers import comparison, evaluation, refit, robustness
from service.jobs.planning import upgrade_spec
from service.jobs.spec import JobSpec
from service.store.collection_reader import Store
from service.store.errors import (
    RedisConnectionError,
    RedisOutOfMemoryError,
    RedisReadOnlyError,
    RedisTimeoutError,
)
from service.store.query_store import UPLOAD_STAGE
from service.store.records import get_current_time

MAX_ATTEMPTS = 3
UPLOAD_TIMEOUT_HOURS = 2
OUTAGE_ERRORS = (RedisConnectionError, RedisTimeoutError, RedisReadOnlyError)

_HANDLERS: dict[str, Callable[[TaskContext], TaskOutputs | JobOutput]] = {
    "comparison": comparison.run_task,
    "robustness": robustness.run_task,
    "evaluation": evaluation.run_task,
    "refit": refit.run_task,
}

log = logging.getLogger(__name__)


def claim_task(store: Store, job_id: str) -> TaskContext | None:
    """Lease a ready task of the job, if any, and enqueue a message for the remaining tasks."""
    tasks = store.jobs.get_task_store(job_id)
    if (stored := tasks.read_spec()) is None:
        return None
    spec = upgrade_spec(JobSpec.model_validate_json(stored))
    for task in spec.find_ready_tasks(tasks.read_states()):
        attempt = tasks.claim(task.name, task.step.stage)
        if attempt > MAX_ATTEMPTS:
            reason = (
                f"A worker crashed {MAX_ATTEMPTS} times while {task.step.stage}. It may be short of memory."
            )
            store.jobs.mark_failed(job_id, reason)
            return None
        if attempt:
            store.jobs.enqueue(job_id)
            return TaskContext(store, job_id, spec, task)
    return None


def execute_task(context: TaskContext) -> None:
    """Run the task and store its output. Raises one of `OUTAGE_ERRORS` if the caller should retry."""
    jobs, log_fields = context.store.jobs, {"job": context.job_id, "task": context.task.name}
    try:
        outcome = _HANDLERS[context.spec.request.kind](context)
        if isinstance(outcome, JobOutput):
            jobs.mark_succeeded(context.job_id, outcome.result.model_dump_json(), outcome.report_parts)
            log.info("A job succeeded", extra=log_fields)
        else:
            context.tasks.complete(
                context.task.name, context.spec.get_progress_fraction(context.task), outcome
            )
    except JobEndedError:
        log.info("A task stopped, as its job has ended", extra=log_fields)
    except ServiceError as error:
        jobs.mark_failed(context.job_id, str(error))
    except RedisOutOfMemoryError:
        jobs.mark_failed(context.job_id, "Redis is full. Give it more memory, or request fewer descriptors.")
    except OUTAGE_ERRORS:
        raise
    except Exception as error:
        log.exception("A task failed", extra=log_fields)
        reason = f"Caught {type(error).__name__} while {context.task.step.stage}. See the worker log."
        jobs.mark_failed(context.job_id, reason)


def enqueue_active_jobs(store: Store) -> None:
    """Enqueue a message for every unfinished job, to recover from lost messages and expired leases.

    An evaluation that is never started fails instead, which frees its queries.
    """
    for job in store.jobs.list_active():
        if job.stage != UPLOAD_STAGE:
            store.jobs.enqueue(job.id)
        elif get_current_time() - job.created_at > timedelta(hours=UPLOAD_TIMEOUT_HOURS):
            store.jobs.mark_failed(job.id, f"The job was not started within {UPLOAD_TIMEOUT_HOURS} hours.")
