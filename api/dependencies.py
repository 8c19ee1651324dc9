"""Per-process resources, injected into routes."""

import os
from typing import Annotated

from fastapi import Depends, Request

from api.executor import BoundedExecutor
from service.imaging.memory_budget import MemoryBudget
from service.serving.gallery_cache import GalleryCache
from service.serving.maintenance import MaintenanceThread
from service.settings import Settings
from service.store.collection_reader import Store
from service.store.connection import connect_redis


class Resources:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(connect_redis(settings))
        self.galleries = GalleryCache(self.store, settings)
        self.maintenance = MaintenanceThread(self.store, self.galleries, settings)
        self.decoding_budget = MemoryBudget(settings.max_decoding_bytes)
        threads = settings.threads or min(max(2, (os.cpu_count() or 1) // settings.processes), 8)
        # Separate pools, so that a long enrolment or batch never delays a query.
        self.query_executor = BoundedExecutor("queries", threads, settings.queue)
        self.bulk_executor = BoundedExecutor("bulk", threads, settings.queue)

    def close(self) -> None:
        self.maintenance.stop()
        self.query_executor.close()
        self.bulk_executor.close()
        self.galleries.close()
        self.store.close()


async def _get_resources(request: Request) -> Resources:
    resources: Resources = request.app.state.resources
    return resources


Context = Annotated[Resources, Depends(_get_resources)]
