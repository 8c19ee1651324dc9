"""Loads replicas, from a snapshot where there is one, and keeps the snapshots up to date."""

import contextlib
import gc
import logging
import time
from collections.abc import Iterator

from service.errors import NotFoundError
from service.recognition.factory import build_method
from service.recognition.interface import Method
from service.serving.gallery_replica import GalleryReplica
from service.serving.memory_limit import release_free_memory
from service.serving.snapshot_directory import Snapshot, SnapshotDirectory, SnapshotHeader
from service.settings import Settings
from service.store.change_feed import Backlog, ResyncRequiredError
from service.store.cleanup import compute_scrub_interval
from service.store.collection_reader import Store
from service.store.records import CollectionRecord

log = logging.getLogger(__name__)

MIN_EXAMPLE_COUNT = 1000  # above which a collection has a snapshot
# A snapshot is rewritten when both are exceeded. An example and its class are a change each.
MAX_CHANGE_COUNT, MAX_CHANGES_PER_EXAMPLE = 2000, 0.1
RETRY_SECONDS = 600  # after a snapshot could not be written


class ReplicaLoader:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._directory = settings.snapshot_directory and SnapshotDirectory(settings.snapshot_directory)
        self._retry_time = 0.0

    def load_replica(self, record: CollectionRecord, method: Method) -> GalleryReplica:
        """Of the processes that need a missing snapshot, one writes it and the others wait for that."""
        if replica := self._load_from_snapshot(record, method):
            return replica
        replica = GalleryReplica(self._store, record, method)
        if self._directory and replica.is_shareable and self._is_worth_sharing(record.examples):
            with self._handle_write_errors(), self._directory.acquire_lock(record.name, is_blocking=True):
                if shared := self._load_from_snapshot(record, method):
                    return shared
                self._write_snapshot(self._directory, _sync_replica(replica))
                # Dropped first, so that the next replica's objects do not pin its memory.
                replica = GalleryReplica(self._store, record, method)
                release_free_memory()
                if shared := self._load_from_snapshot(record, method):
                    return shared
        return _sync_replica(replica)

    def is_outdated(self, replica: GalleryReplica) -> bool:
        """Return whether loading it again would start from another snapshot, or write its first."""
        if not self._directory or not replica.is_shareable:
            return False
        snapshot = self._directory.open_snapshot(replica.record.name)
        if snapshot and snapshot.header.index_epoch == replica.record.get_index_epoch():
            return snapshot.header != replica.snapshot_header
        if not replica.snapshot_header and self._is_worth_sharing(replica.example_count):
            with self._handle_write_errors():
                self._directory.check_capacity(replica.estimate_total_bytes())
                return True
        return bool(replica.snapshot_header)

    def refresh_snapshots(self) -> None:
        """Rewrite or delete the outdated snapshots, including those of collections that are not loaded."""
        if not (directory := self._directory):
            return
        for header in (each.header for each in directory.list_snapshots() if self._is_due(each)):
            with contextlib.suppress(OSError), directory.acquire_lock(header.collection, is_blocking=False):
                self._rewrite_snapshot(directory, header)
                release_free_memory()

    def _is_worth_sharing(self, example_count: int) -> bool:
        return example_count > MIN_EXAMPLE_COUNT and time.monotonic() >= self._retry_time

    def _read_backlog(self, record: CollectionRecord, header: SnapshotHeader) -> Backlog | None:
        """Return None if a replica of `record` cannot start from the snapshot."""
        if header.index_epoch != record.get_index_epoch():
            return None
        return self._store.open_change_feed(record.name, record.epoch).read_backlog(header.checkpoint)

    def _is_due(self, snapshot: Snapshot) -> bool:
        record = self._store.find_collection(snapshot.header.collection)
        if record is None or (backlog := self._read_backlog(record, snapshot.header)) is None:
            return True
        scrub_seconds = compute_scrub_interval(self._settings.scrub_seconds, snapshot.byte_count)
        if backlog.has_deletions and abs(time.time() - snapshot.write_time) > scrub_seconds:
            return True
        return backlog.change_count > max(
            MAX_CHANGE_COUNT, MAX_CHANGES_PER_EXAMPLE * snapshot.header.example_count
        )

    def _rewrite_snapshot(self, directory: SnapshotDirectory, header: SnapshotHeader) -> None:
        """Delete a snapshot that cannot be rewritten, since it may hold deleted examples."""
        name = header.collection
        if (current := directory.open_snapshot(name)) is None or current.header != header:
            return  # another process was first
        with contextlib.suppress(NotFoundError), self._handle_write_errors():
            record, model = self._store.get_collection_with_model(name)
            # A replica of its own, because saving one that serves queries would block their changes.
            if self._is_worth_sharing(record.examples) and (
                replica := self._load_from_snapshot(record, build_method(record.settings, model))
            ):
                self._write_snapshot(directory, replica)
                return
        directory.delete_snapshot(name)

    def _load_from_snapshot(self, record: CollectionRecord, method: Method) -> GalleryReplica | None:
        if not self._directory or not (snapshot := self._directory.open_snapshot(record.name)):
            return None
        if self._read_backlog(record, snapshot.header) is None:
            return None
        replica = GalleryReplica(self._store, record, method, snapshot, self._settings.processes)
        try:
            return _sync_replica(replica)
        except ResyncRequiredError:
            self._directory.delete_snapshot(record.name)
            return None

    def _write_snapshot(self, directory: SnapshotDirectory, replica: GalleryReplica) -> None:
        directory.check_capacity(replica.estimate_total_bytes())
        directory.write_snapshot(replica.build_snapshot_header(), replica.save)
        log.info("Wrote a snapshot", extra={"collection": replica.record.name})

    @contextlib.contextmanager
    def _handle_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._retry_time = time.monotonic() + RETRY_SECONDS
            log.warning("A snapshot could not be written, so each process keeps its own index: %s", error)


def _sync_replica(replica: GalleryReplica) -> GalleryReplica:
    start_time = time.monotonic()
    with _pause_garbage_collection():
        replica.apply_changes()
    replica.load_seconds += time.monotonic() - start_time
    return replica


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Loading creates no garbage cycles, and each collection pass would rescan the gallery."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
