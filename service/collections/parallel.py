"""Runs the per-image work of one request on every core, or on one while the process answers queries."""

import contextlib
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import chain, islice

from service.collections.throttling import is_throttled
from service.imaging.memory_budget import current_reservation

THREAD_COUNT = os.process_cpu_count() or 1
_MAX_PENDING = 2 * THREAD_COUNT  # per request: bounds its memory, and lets concurrent requests alternate

_executor = ThreadPoolExecutor(THREAD_COUNT, "extract")
_throttle_lock = threading.Lock()


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Callable[[], Result]]:
    """Yield, in order, a function for each item that returns its result or raises its error.

    `items` is consumed on the calling thread. Close the generator to cancel the remaining work.
    """
    remaining = iter(items)
    first_items = list(islice(remaining, 2))
    if len(first_items) < 2 or THREAD_COUNT == 1:
        yield from (partial(function, item) for item in chain(first_items, remaining))
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(first_items, remaining):
            task = partial(_run_with_own_reservation, function, item)
            pending.append(_executor.submit(contextvars.copy_context().run, task))
            if len(pending) == _MAX_PENDING:
                yield pending.popleft().result
        while pending:
            yield pending.popleft().result
    finally:
        wait([future for future in pending if not future.cancel()])  # they read the request's files


def _run_with_own_reservation[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    reservation = current_reservation.get()
    with (
        _throttle_lock if is_throttled() else contextlib.nullcontext(),
        reservation.budget.track_request() if reservation else contextlib.nullcontext(),
    ):
        return function(item)
