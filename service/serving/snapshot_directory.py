"""The snapshot files of large collections, which the API processes of one machine share.

They are a cache: Redis has everything that they hold, and any of them may be deleted at any time.
"""

import contextlib
import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.serving.file_lock import acquire_file_lock
from service.store.change_feed import Checkpoint

FORMAT = 2  # of everything that `GalleryReplica.save` writes
MIN_FREE_SPACE_FACTOR = 5  # in snapshot sizes, since a private Redis needs room to rewrite its own file
_SUFFIX, _PARTIAL_SUFFIX, _LOCK_SUFFIX = ".snapshot", ".partial", ".lock"


class SnapshotHeader(NamedTuple):
    collection: str
    index_epoch: str
    checkpoint: Checkpoint
    example_count: int


class Snapshot(NamedTuple):
    header: SnapshotHeader
    arrays: ArrayReader
    byte_count: int  # on disk
    write_time: float  # in `time.time` seconds


class SnapshotDirectory:
    def __init__(self, path: Path) -> None:
        self._path = path

    def open_snapshot(self, name: str) -> Snapshot | None:
        return _open_snapshot(self._get_path(name))

    def list_snapshots(self) -> list[Snapshot]:
        """Also delete unreadable files, and the partial ones of writers that were killed."""
        snapshots = []
        for path in [*self._path.glob(f"*{_SUFFIX}"), *self._path.glob(f"*{_PARTIAL_SUFFIX}")]:
            if path.suffix == _SUFFIX and (snapshot := _open_snapshot(path)):
                snapshots.append(snapshot)
                continue
            with contextlib.suppress(OSError), _acquire_lock(path, is_blocking=False):
                path.unlink()
        return snapshots

    def acquire_lock(self, name: str, *, is_blocking: bool) -> contextlib.AbstractContextManager[int]:
        """Exclude other writers of a snapshot. Raises `BlockingIOError`, or another `OSError`."""
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _acquire_lock(self._get_path(name), is_blocking=is_blocking)

    def check_capacity(self, estimated_bytes: int) -> None:
        """Raise `OSError` unless a snapshot of `estimated_bytes` can be written."""
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._path).close()
        if shutil.disk_usage(self._path).free < (required := MIN_FREE_SPACE_FACTOR * estimated_bytes):
            raise OSError(errno.ENOSPC, f"{self._path} has under {required:,} bytes free")

    def write_snapshot(self, header: SnapshotHeader, save: Callable[[ArrayWriter], None]) -> None:
        """Replace the collection's snapshot atomically. The caller holds its lock."""
        path = self._get_path(header.collection)
        partial_path = path.with_suffix(_PARTIAL_SUFFIX)
        try:
            with open(partial_path, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                writer = ArrayWriter(file)
                writer.write_json("header", [FORMAT, *header])
                save(writer)
                writer.finish()
                os.fsync(file.fileno())
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)

    def delete_snapshot(self, name: str) -> None:
        with contextlib.suppress(OSError):
            self._get_path(name).unlink()

    def _get_path(self, name: str) -> Path:
        # A digest, because a file system may ignore case.
        return self._path / (hashlib.sha256(name.encode()).hexdigest()[:32] + _SUFFIX)


def _open_snapshot(path: Path) -> Snapshot | None:
    try:
        with path.open("rb") as file:
            arrays, status = ArrayReader(file), os.fstat(file.fileno())
        file_format, collection, epoch, checkpoint, example_count = arrays.read_json("header")
    except OSError, ValueError, LookupError, TypeError:
        return None
    if file_format != FORMAT:
        return None
    header = SnapshotHeader(collection, epoch, Checkpoint(*checkpoint), example_count)
    return Snapshot(header, arrays, 512 * status.st_blocks, status.st_mtime)


def _acquire_lock(path: Path, *, is_blocking: bool) -> contextlib.AbstractContextManager[int]:
    return acquire_file_lock(path.with_suffix(_LOCK_SUFFIX), is_blocking=is_blocking)
