"""The heartbeat thread: renews the running task's lease, reports progress and enforces cancellation."""

import contextlib
import itertools
import logging
import os
import sys
import threading
import time

from service.jobs.context import TaskContext
from service.jobs.runner import enqueue_active_jobs
from service.store.errors import RedisError
from workers.tasks import current_task, get_store

_TICK_SECONDS = 0.25
_TICKS_PER_REENQUEUE = 8
_GRACE_SECONDS = 0.5

log = logging.getLogger(__name__)


class HeartbeatThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="heartbeat", daemon=True)
        self.shutdown_requested = False

    def request_shutdown(self, *_: object) -> None:
        """The handler of SIGTERM and SIGINT."""
        self.shutdown_requested = True

    def run(self) -> None:
        for tick in itertools.count():
            if self.shutdown_requested:
                _release_task_and_exit()
            try:
                for context in current_task[:]:
                    _renew_lease(context)
                if tick % _TICKS_PER_REENQUEUE == 0:
                    enqueue_active_jobs(get_store())
            except RedisError:
                pass  # the main thread reports outages
            except Exception:
                log.exception("The heartbeat failed")
            time.sleep(_TICK_SECONDS)


def _renew_lease(context: TaskContext) -> None:
    if context.tasks.renew(
        context.task.name, context.fraction * context.spec.get_progress_fraction(context.task)
    ):
        return
    context.ended = True
    time.sleep(_GRACE_SECONDS)
    if context in current_task:
        # Nothing can interrupt a long call into a numerical library, except replacing the process.
        log.info("Restarting to stop a task whose job has ended", extra={"job": context.job_id})
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _release_task_and_exit() -> None:
    """Release the current task and exit. Tasks are short and idempotent, so another worker repeats it."""
    threading.Timer(1, os._exit, [0]).start()  # in case Redis hangs
    with contextlib.suppress(RedisError):
        for context in current_task[:]:
            context.tasks.release(context.task.name)
    os._exit(0)
