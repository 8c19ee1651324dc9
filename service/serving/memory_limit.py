"""The memory that this machine or container offers, and its return after a peak."""

import contextlib
import ctypes
import gc
import os
import sys
from pathlib import Path

_CGROUP_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")  # v2, v1


def read_memory_limit() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMIT_FILES:
        with contextlib.suppress(OSError, ValueError):  # no such controller, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def release_free_memory() -> None:
    """Return the memory of a dropped replica to the operating system."""
    # One object keeps a whole 1 MiB arena. The type attribute cache and the free lists hold thousands.
    sys._clear_internal_caches()
    gc.collect()
    # glibc keeps freed blocks that lie between used ones, unless asked. Other C libraries lack the call.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
