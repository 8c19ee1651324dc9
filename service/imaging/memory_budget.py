"""A process-wide budget of decoding memory, shared by concurrent requests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from service.cancellation import raise_if_cancelled

CANCELLATION_POLL_SECONDS = 0.1


class MemoryBudget:
    """A counting semaphore of `capacity` bytes."""

    def __init__(self, capacity: int) -> None:
        self.capacity = self._free_bytes = capacity
        self._condition = threading.Condition()
        self._turnstile = threading.Lock()  # held while waiting, so that smaller requests cannot overtake

    def acquire(self, byte_count: int) -> None:
        with self._turnstile, self._condition:
            while self._free_bytes < byte_count:
                raise_if_cancelled()
                self._condition.wait(CANCELLATION_POLL_SECONDS)
            self._free_bytes -= byte_count

    def release(self, byte_count: int) -> None:
        with self._condition:
            self._free_bytes += byte_count
            self._condition.notify()

    @contextmanager
    def track_request(self) -> Iterator[None]:
        """Charge the decodes inside the block to this budget, until the block ends."""
        reservation = Reservation(self)
        token = current_reservation.set(reservation)
        try:
            yield
        finally:
            current_reservation.reset(token)
            reservation.shrink(0)


class Reservation:
    """The bytes that one request holds for its most recent large image."""

    def __init__(self, budget: MemoryBudget) -> None:
        self.budget, self._byte_count = budget, 0

    def replace(self, byte_count: int) -> None:
        """Block until `byte_count` bytes are free."""
        self.shrink(0)  # two requests that waited while holding bytes could deadlock
        byte_count = min(byte_count, self.budget.capacity)
        self.budget.acquire(byte_count)
        self._byte_count = byte_count

    def shrink(self, byte_count: int) -> None:
        if byte_count < self._byte_count:
            self.budget.release(self._byte_count - byte_count)
            self._byte_count = byte_count


current_reservation: ContextVar[Reservation | None] = ContextVar("current_reservation", default=None)
