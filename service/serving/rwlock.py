"""A readers-writer lock."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class LockTimeoutError(Exception):
    """Readers held the lock for longer than the writer's timeout."""


class ReadWriteLock:
    """`with lock:` acquires it for reading. A waiting writer blocks new readers, so it cannot starve."""

    def __init__(self) -> None:
        self._turnstile = threading.Lock()
        self._exclusive = threading.Lock()
        self._count_lock = threading.Lock()
        self._reader_count = 0

    def __enter__(self) -> None:
        with self._turnstile, self._count_lock:
            self._reader_count += 1
            if self._reader_count == 1:
                self._exclusive.acquire()

    def __exit__(self, *error: object) -> None:
        with self._count_lock:
            self._reader_count -= 1
            if self._reader_count == 0:
                self._exclusive.release()

    @contextmanager
    def write_lock(self, timeout: float) -> Iterator[None]:
        """Acquire the lock exclusively, or raise `LockTimeoutError` after `timeout` seconds."""
        with self._turnstile:
            if not self._exclusive.acquire(timeout=timeout):
                raise LockTimeoutError
            try:
                yield
            finally:
                self._exclusive.release()
