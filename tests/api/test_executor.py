import asyncio
import threading

from api.executor import BoundedExecutor
from service.cancellation import RequestCancelledError, cancellation_event


def test_a_queued_task_is_dropped_once_its_client_disconnects():
    executor, release, disconnected, calls = (
        BoundedExecutor("test", 1, 2),
        threading.Event(),
        threading.Event(),
        [],
    )

    async def run_tasks():
        running = executor.run(release.wait)
        cancellation_event.set(disconnected)
        queued = executor.run(lambda: calls.append(1))
        disconnected.set()
        release.set()
        return await asyncio.gather(running, queued, return_exceptions=True)

    result, error = asyncio.run(run_tasks())
    executor.close()
    assert (result, type(error), calls) == (True, RequestCancelledError, [])
