"""The per-process cache of gallery replicas."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from service.collections.refit import upgrade_features
from service.errors import NotFoundError, UnavailableError
from service.recognition.factory import build_method
from service.recognition.interface import Method
from service.serving.gallery_replica import GalleryReplica
from service.serving.memory_limit import read_memory_limit
from service.serving.replica_loader import ReplicaLoader
from service.serving.rwlock import LockTimeoutError
from service.settings import Settings
from service.store.change_feed import ResyncRequiredError
from service.store.collection_reader import Store, build_missing_collection_error
from service.store.records import CollectionRecord
from service.store.version_reader import CollectionVersion

log = logging.getLogger(__name__)

LOAD_TIMEOUT_SECONDS = 15
MIN_LOCK_TIMEOUT_SECONDS = 0.02
STANDBY_SECONDS = 10
DEFAULT_MEMORY_FRACTION = 0.5  # of the machine or container, for all its API processes together


class _Standby(NamedTuple):
    replica: GalleryReplica
    expiry: float  # in `time.monotonic` seconds


class GalleryCache:
    """Loads a replica of a collection on demand, and evicts the least recently used beyond a memory budget.

    A change needs exclusive access to a replica, and later queries need the change. So a replica that a slow
    query holds becomes the standby, and the previous standby or a newly loaded replica takes over.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._loader = store, ReplicaLoader(store, settings)
        default_bytes = int(DEFAULT_MEMORY_FRACTION * read_memory_limit() / settings.processes)
        self._budget_bytes = settings.gallery_cache_bytes or default_bytes
        self._version_reader = store.open_version_reader()
        self._loaded: dict[str, GalleryReplica] = {}
        self._standbys: dict[str, _Standby] = {}
        self._loading: dict[str, Future[GalleryReplica]] = {}
        self._lock = threading.Lock()

    def get_replica(self, name: str) -> GalleryReplica:
        """Return a replica that has every acknowledged write, at the cost of one Redis round trip."""
        gallery = self._sync_replica(name, self._version_reader.request_version(name)())
        gallery.last_used = time.monotonic()
        return gallery

    def get_replica_and_query[Query](
        self, name: str, prepare: Callable[[Method], Query]
    ) -> tuple[GalleryReplica, Query]:
        """Return `get_replica(name)` and `prepare(method)`, which overlaps with the Redis round trip."""
        cached = self._loaded.get(name) or self.get_replica(name)
        read_version = self._version_reader.request_version(name)
        query = prepare(cached.method)
        gallery = self._sync_replica(name, read_version())
        gallery.last_used = time.monotonic()
        return gallery, query if gallery.record.epoch == cached.record.epoch else prepare(gallery.method)

    def refresh(self) -> None:
        """Sync every replica, so that deleted examples and collections leave memory without a query."""
        with self._lock:
            now = time.monotonic()
            self._standbys = {name: each for name, each in self._standbys.items() if each.expiry > now}
        for name in list(self._loaded):
            with contextlib.suppress(NotFoundError, UnavailableError):
                if name in self._loaded:  # an earlier iteration may have evicted it
                    self._sync_replica(name, self._version_reader.request_version(name)())

    def refresh_snapshots(self) -> None:
        """Bring the snapshots up to date, and move each replica to its collection's latest. May take long."""
        self._loader.refresh_snapshots()
        for name, outdated in self._loaded.copy().items():
            if self._loader.is_outdated(outdated):
                with contextlib.suppress(NotFoundError, ResyncRequiredError):
                    replica = self._load(name)
                    with self._lock:
                        if name in self._loaded:
                            replica.last_used = self._loaded[name].last_used
                            self._loaded[name] = replica
                            self._standbys.pop(name, None)

    def upgrade_collection(self, name: str) -> None:
        """Load the collection only if its features are another release's, which re-extracts them."""
        record, _, method = self._read_method(name)
        if method.signature != record.signature:
            self.get_replica(name)

    def close(self) -> None:
        self._version_reader.close()

    def _sync_replica(self, name: str, version: CollectionVersion) -> GalleryReplica:
        while version[0] is not None:
            gallery = self._loaded.get(name)
            try:
                gallery = gallery or self._wait_for_load(name)
                # Without a standby, waiting is cheaper until it has taken as long as a load would.
                switch_seconds = 0 if name in self._standbys else gallery.load_seconds
                if gallery.apply_changes(version, lock_timeout=max(MIN_LOCK_TIMEOUT_SECONDS, switch_seconds)):
                    self._evict_replicas(keep=name)
            except LockTimeoutError:
                self._switch_replicas(name, gallery)
            except ResyncRequiredError:
                with self._lock:
                    if self._loaded.get(name) is gallery:
                        self._loaded.pop(name, None)
                version = self._version_reader.request_version(name)()
            else:
                return gallery
        self._loaded.pop(name, None)
        raise build_missing_collection_error(name)

    def _evict_replicas(self, keep: str) -> None:
        """Fit the budget. `keep` stays even if it alone exceeds it; running queries keep their replica."""
        with self._lock:
            loaded = self._loaded.copy()
            replicas = [*loaded.values(), *(each.replica for each in self._standbys.values())]
            excess_bytes = sum(each.estimated_bytes for each in replicas) - self._budget_bytes
            for name in sorted(loaded.keys() - {keep}, key=lambda each: loaded[each].last_used):
                if excess_bytes <= 0:
                    break
                self._loaded.pop(name, None)
                excess_bytes -= loaded[name].estimated_bytes
                if standby := self._standbys.pop(name, None):
                    excess_bytes -= standby.replica.estimated_bytes
                log.info("Evicted a collection to fit UME_GALLERY_CACHE_BYTES", extra={"collection": name})

    def _switch_replicas(self, name: str, busy: GalleryReplica | None) -> None:
        with self._lock:
            if busy is None or self._loaded.get(name) is not busy:  # another thread has switched them
                return
            if standby := self._standbys.get(name):
                self._loaded[name] = standby.replica
            else:
                self._loaded.pop(name, None)
            self._standbys[name] = _Standby(busy, time.monotonic() + STANDBY_SECONDS)

    def _wait_for_load(self, name: str) -> GalleryReplica:
        """Wait for the replica, which loads on its own thread so that it survives request timeouts."""
        with self._lock:
            if gallery := self._loaded.get(name):
                return gallery
            if (future := self._loading.get(name)) is None:
                future = self._loading[name] = Future()
                threading.Thread(target=self._run_load, args=(name, future), name="load", daemon=True).start()
        try:
            return future.result(LOAD_TIMEOUT_SECONDS)
        except TimeoutError:
            raise UnavailableError(f"The collection {name!r} is being loaded. Try again shortly.") from None

    def _run_load(self, name: str, future: Future[GalleryReplica]) -> None:
        try:
            try:
                gallery = self._loaded[name] = self._load(name)
                self._evict_replicas(keep=name)
            finally:
                with self._lock:
                    del self._loading[name]
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(gallery)

    def _read_method(self, name: str) -> tuple[CollectionRecord, bytes | None, Method]:
        record, model = self._store.get_collection_with_model(name)
        return record, model, build_method(record.settings, model)

    def _load(self, name: str) -> GalleryReplica:
        record, model, method = self._read_method(name)
        if method.signature != record.signature:
            log.info("Re-extracting features for this release", extra={"collection": name})
            upgrade_features(self._store, record, method, model)
            return self._load(name)
        return self._loader.load_replica(record, method)
