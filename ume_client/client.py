"""The asynchronous client. `ume_client.blocking` derives the synchronous one from it."""

import os
from collections.abc import AsyncIterator
from typing import Literal, Self

from ume_client.collection import AsyncRemoteCollection
from ume_client.images import Image, build_request_body, build_upload
from ume_client.io_backends import AsyncioBackend, IoBackend
from ume_client.jobs import AsyncJobs
from ume_client.schemas.collections import Collection, CollectionPage
from ume_client.schemas.recognition import Subspace, Verification
from ume_client.schemas.status import ServiceInfo
from ume_client.transport import Transport

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_TIMEOUT_SECONDS = 300
DEFAULT_RETRIES = 4


class AsyncClient:
    """A connection to the service, which the tasks of one asyncio event loop may share.

    `url` and `api_key` default to UME_URL and UME_API_KEY. `timeout` is in seconds, for each attempt.
    """

    _backend_class: type[IoBackend] = AsyncioBackend

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        url = url or os.environ.get("UME_URL") or DEFAULT_URL
        api_key = api_key or os.environ.get("UME_API_KEY", "")
        self._transport = Transport(url.strip(), api_key.strip(), timeout, retries, self._backend_class)
        self.url = self._transport.url
        self.jobs = AsyncJobs(self._transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.io.close()

    async def info(self) -> ServiceInfo:
        """The service's version and limits, and what the key allows."""
        return await self._transport.request_model(ServiceInfo, "GET", "/v1/info")

    async def collections(self) -> AsyncIterator[Collection]:
        async for page in self._transport.iterate_pages(CollectionPage, "/v1/collections"):
            for collection in page.collections:
                yield collection

    def collection(self, name: str) -> AsyncRemoteCollection:
        """A collection by its name. Nothing is sent yet."""
        return AsyncRemoteCollection(self._transport, name)

    async def create_collection(self, name: str, **settings: object) -> AsyncRemoteCollection:
        """Make sure that the collection exists, with these settings."""
        collection = self.collection(name)
        await collection.configure(**settings)
        return collection

    async def verify(
        self, a: Image, b: Image, *, min_score: float | None = None, min_visible_fraction: float | None = None
    ) -> Verification:
        """Whether `b` shows the object of `a`."""
        files = await self._transport.io.run_blocking(lambda: {"a": build_upload(a), "b": build_upload(b)})
        params = {"min_score": min_score, "min_visible_fraction": min_visible_fraction}
        return await self._transport.request_model(
            Verification, "POST", "/v1/verify", params=params, files=files
        )

    async def subspace(
        self, image: Image, *, method: Literal["robust", "plain"] | None = None, levels: int | None = None
    ) -> Subspace:
        """The image's universal manifold embedding."""
        params = {"method": method, "levels": levels}
        body = await self._transport.io.run_blocking(build_request_body, image)
        return await self._transport.request_model(Subspace, "POST", "/v1/subspaces", params=params, **body)
