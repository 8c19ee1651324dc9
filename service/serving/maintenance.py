"""The background work of an API process: initial checks and upgrades, then periodic sync and clean-up."""

import contextlib
import logging
import threading
from collections.abc import Callable

from service.errors import UnavailableError
from service.serving.gallery_cache import GalleryCache
from service.settings import Settings
from service.store import cleanup
from service.store.collection_reader import Store
from service.store.errors import RedisError, RedisOutOfMemoryError

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 5
RETRY_SECONDS = 0.1


class MaintenanceThread:
    def __init__(self, store: Store, galleries: GalleryCache, settings: Settings) -> None:
        self._store, self._galleries, self._settings = store, galleries, settings
        self._stopping = threading.Event()
        self._threads = [  # two, because writing a snapshot must not delay the other tasks
            threading.Thread(target=self._repeat_task, args=(task,), name=name, daemon=True)
            for name, task in (("maintenance", self._run_next_step), ("snapshots", self._refresh_snapshots))
        ]
        self.ready = threading.Event()
        self.warnings: list[str] = []
        self._has_migrated_jobs = False

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(1)

    def _repeat_task(self, task: Callable[[], None]) -> None:
        last_error = None
        while not self._stopping.is_set():
            try:
                task()
                last_error = None
            except (RedisError, UnavailableError) as error:
                if str(error) != last_error:
                    log.warning("The service is unavailable: %s", error)
                last_error = str(error)
            except Exception:
                log.exception("Maintenance failed")
            self._stopping.wait(INTERVAL_SECONDS if self.ready.is_set() else RETRY_SECONDS)

    def _run_next_step(self) -> None:
        if self.ready.is_set():
            self._run_maintenance()
        else:
            self._prepare()

    def _refresh_snapshots(self) -> None:
        if self.ready.is_set():
            self._galleries.refresh_snapshots()

    def _prepare(self) -> None:
        self._store.health.check_version()
        names = self._store.list_collection_names()
        previous, self.warnings = self.warnings, self._store.health.get_durability_warnings()
        for warning in set(self.warnings) - set(previous):
            log.warning(warning)
        for name in names:
            try:
                self._galleries.upgrade_collection(name)
            except RedisError, UnavailableError:
                raise
            except Exception:  # one collection must not keep the others from being served
                log.exception("A collection could not be upgraded", extra={"collection": name})
        self.ready.set()

    def _run_maintenance(self) -> None:
        self._galleries.refresh()
        with contextlib.suppress(RedisOutOfMemoryError):
            self._store.health.check_writable()  # lets a process that only reads detect a failover
        cleanup.run_pending_cleanups(self._store)
        cleanup.rewrite_aof(self._store, self._settings.scrub_seconds)
        if not self._has_migrated_jobs:
            cleanup.remove_all_orphaned_jobs(self._store)
            self._has_migrated_jobs = True
