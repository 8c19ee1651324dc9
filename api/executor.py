"""A thread pool with an admission limit, which keeps image processing off the event loop."""

import asyncio
import contextvars
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from service.cancellation import raise_if_cancelled
from service.errors import UnavailableError
from service.store.errors import RedisTimeoutError


class OverloadedError(UnavailableError):
    """The executor already holds `max_pending` requests."""


class BoundedExecutor:
    """Thread pool that admits at most `max_pending` requests.

    `with executor:` holds one slot, and raises `OverloadedError` (HTTP 503) when none is free.
    """

    def __init__(self, name: str, thread_count: int, max_pending: int) -> None:
        self._pool = ThreadPoolExecutor(thread_count, name)
        self._free_slots = max_pending  # accessed only on the event loop
        self._redis_timeout_count = 0

    def check_capacity(self) -> None:
        if not self._free_slots:
            raise OverloadedError("The service's request queue is full. Retry the request.")

    def __enter__(self) -> None:
        self.check_capacity()
        self._free_slots -= 1

    def __exit__(self, *error: object) -> None:
        self._free_slots += 1

    def run[Result](self, task: Callable[[], Result]) -> asyncio.Future[Result]:
        """Like `loop.run_in_executor`, without its slower chaining of two futures."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        context, timeout_count = contextvars.copy_context(), self._redis_timeout_count

        def run_on_thread() -> None:
            try:
                result = context.run(self._run_task, task, timeout_count)
            except Exception as error:
                loop.call_soon_threadsafe(_resolve_future, future, future.set_exception, error)
            else:
                loop.call_soon_threadsafe(_resolve_future, future, future.set_result, result)

        self._pool.submit(run_on_thread)
        return future

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _run_task[Result](self, task: Callable[[], Result], timeout_count_at_submission: int) -> Result:
        raise_if_cancelled()
        # Fail the tasks that were queued behind a Redis timeout, or each would wait for its own.
        if self._redis_timeout_count != timeout_count_at_submission:
            raise UnavailableError("Redis is not responding. Retry the request.")
        try:
            return task()
        except Exception as error:
            if isinstance(error, RedisTimeoutError):
                self._redis_timeout_count += 1
            traceback.clear_frames(error.__traceback__)  # frees their images before the next GC cycle
            raise


def _resolve_future[Value](
    future: asyncio.Future[Any], setter: Callable[[Value], None], value: Value
) -> None:
    if not future.cancelled():
        setter(value)
