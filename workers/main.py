"""The worker process. It runs one task at a time on one core: start more of them to finish jobs sooner."""

import gc
import logging
import signal
import time
from types import FrameType

import cv2
from rq import SimpleWorker
from threadpoolctl import threadpool_limits

from service.logs import configure_logging
from service.settings import WorkerSettings, read_environment
from service.store.connection import connect_redis
from service.store.errors import RedisError
from service.store.job_queue import get_queue, is_queue_available
from workers.heartbeat import HeartbeatThread
from workers.tasks import RETRY_SECONDS, get_store, work_on
from workers.warm_up import load_study_kernels

log = logging.getLogger(__name__)
heartbeat = HeartbeatThread()


class Worker(SimpleWorker):
    """Tasks run in this process: forking is unsafe on macOS, and spawning puts Redis's password in argv."""

    max_connection_wait_time = RETRY_SECONDS

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        heartbeat.request_shutdown()

    def subscribe(self) -> None:
        """Disable RQ's remote commands: the heartbeat thread detects cancellation."""


def _poll_active_jobs() -> None:
    """Run tasks round-robin without RQ, until no job has one available."""
    while sum(work_on(job.id) for job in get_store().jobs.list_active()):
        pass


def main() -> None:
    settings = read_environment(WorkerSettings)
    configure_logging(settings.log_level)
    queue = get_queue(connect_redis(settings))
    # One thread leaves cores to the API, and makes floating-point sums identical on every worker.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, heartbeat.request_shutdown)
    heartbeat.start()
    load_study_kernels()
    gc.freeze()  # these objects are permanent, and a full collection would scan them during a task
    log.info("The worker is waiting for jobs")
    while True:
        try:
            # Not on the queue's pool: RQ raises the timeout only of connections that are opened later.
            if is_queue_available(get_store().redis):
                worker = Worker([queue], serializer=queue.serializer, worker_ttl=20, maintenance_interval=60)
                worker.work(logging_level="WARNING")
            else:
                _poll_active_jobs()
        except RedisError as error:
            log.warning("Redis is unavailable: %s", error)
        time.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    main()
