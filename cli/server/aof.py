"""Recovery of the private Redis's append-only file (AOF) after a crash or a power loss."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

AOF_DIRECTORY = "appendonlydir"
REWRITE_FILE_PATTERN = "temp-rewriteaof-*.aof"

_BLOCK_BYTES = 1 << 16


def recover_aof(directory: Path, redis_binary: Path) -> None:
    """Prepare the data in `directory` for loading. No Redis may be running on it."""
    for interrupted_rewrite in directory.glob(REWRITE_FILE_PATTERN):  # may hold examples deleted later
        interrupted_rewrite.unlink()
    manifest = directory / AOF_DIRECTORY / "appendonly.aof.manifest"
    if manifest.exists():
        # Redis tolerates truncation only in the last incremental file.
        for name in re.findall(r"^file (\S+) .*type i", manifest.read_text(errors="replace"), re.M)[-1:]:
            if (path := manifest.with_name(name)).exists():
                _remove_zero_tail(path, redis_binary, backup_directory=directory)


def _remove_zero_tail(path: Path, redis_binary: Path, *, backup_directory: Path) -> None:
    """Truncate the zeros that a file system leaves of a write that was not synced, and so not acknowledged.

    Redis itself then drops the incomplete transaction before them, which the backup includes.
    """
    size, data_end = path.stat().st_size, _find_data_end(path)
    if data_end == size:
        return
    backup_path = backup_directory / f"{path.name}.tail-{time.time_ns()}"
    with path.open("rb") as source, backup_path.open("xb") as backup:
        source.seek(min(data_end, _find_last_transaction_end(path, redis_binary)))
        shutil.copyfileobj(source, backup)
        backup.flush()
        os.fsync(backup.fileno())
    os.truncate(path, data_end)
    print(
        f"{path} ended in {size - data_end} zero bytes, as after a power loss. "
        f"Its unfinished write was moved to {backup_path}",
        file=sys.stderr,
    )


def _find_data_end(path: Path) -> int:
    """Return the offset after the last non-zero byte."""
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        while end > 0:
            start = file.seek(max(0, end - _BLOCK_BYTES))
            if data := file.read(end - start).rstrip(b"\0"):
                return start + len(data)
            end = start
    return 0


def _find_last_transaction_end(path: Path, redis_binary: Path) -> int:
    # The server's binary acts as the checker when invoked under that name. Without --fix, it only reads.
    report = subprocess.run(["redis-check-aof", path], executable=redis_binary, capture_output=True).stdout
    return int(match[1]) if (match := re.search(rb"ok_up_to=(\d+)", report)) else 0
