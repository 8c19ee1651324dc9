"""File locks that the kernel releases when their last holder ends, so that none is ever stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def acquire_file_lock(path: Path, *, is_blocking: bool) -> Iterator[int]:
    """Hold the lock, and yield its descriptor: a child that inherits it holds the lock too.

    Unless `is_blocking`, raises `BlockingIOError` if the lock has another holder.
    """
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if is_blocking else fcntl.LOCK_NB))
        yield file.fileno()
