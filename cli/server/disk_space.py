"""Write limits for the private Redis, which exits if a write fails under `appendfsync always`."""

import contextlib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from cli.server.aof import AOF_DIRECTORY, REWRITE_FILE_PATTERN

RESERVED_BYTES = 64 << 20  # for deletions, and for the writes between two checks
MIN_FREE_BYTES = 2 << 20


class WritePolicy(NamedTuple):
    description: str
    options: Mapping[str, str]  # Redis configuration


ALLOW_WRITES = WritePolicy(
    "has enough free space: writes are accepted",
    {"appendfsync": "always", "min-replicas-to-write": "0", "maxmemory": "0"},
)
# Above `maxmemory`, Redis still serves reads and deletions.
ALLOW_DELETIONS = WritePolicy(
    "is low on space: only queries and deletions are accepted", {**ALLOW_WRITES.options, "maxmemory": "1"}
)
# Requiring a replica rejects every write. `everysec` lets Redis survive failing to log an expired key.
READ_ONLY = WritePolicy(
    "is full: only queries are accepted",
    {"appendfsync": "everysec", "min-replicas-to-write": "1", "maxmemory": "1"},
)


def select_write_policy(directory: Path) -> WritePolicy:
    """Return the policy for the free space in `directory`, reserving enough to rewrite the AOF."""
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes < MIN_FREE_BYTES:
        return READ_ONLY
    aof_bytes = _sum_file_sizes(directory.glob(f"{AOF_DIRECTORY}/*"))
    rewritten_bytes = _sum_file_sizes(directory.glob(REWRITE_FILE_PATTERN))
    return ALLOW_WRITES if free_bytes >= RESERVED_BYTES + aof_bytes - rewritten_bytes else ALLOW_DELETIONS


def _sum_file_sizes(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # a rewrite has just replaced it
            total += path.stat().st_size
    return total
