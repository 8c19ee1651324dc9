"""The Python client of ume-service. The response types are in `ume_client.schemas`."""

import importlib
from typing import TYPE_CHECKING

from ume_client.errors import (
    ApiError,
    Conflict,
    JobFailed,
    JobTimeout,
    NotFound,
    Rejected,
    UmeError,
    Unauthorized,
    Unavailable,
    Unreachable,
    UnusableInput,
)
from ume_client.images import Upload

__all__ = [
    "ApiError",
    "AsyncClient",
    "AsyncRemoteCollection",
    "Client",
    "Conflict",
    "JobFailed",
    "JobTimeout",
    "NotFound",
    "Rejected",
    "RemoteCollection",
    "UmeError",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
    "UnusableInput",
    "Upload",
]

if TYPE_CHECKING:
    from ume_client.blocking import Client, RemoteCollection
    from ume_client.client import AsyncClient
    from ume_client.collection import AsyncRemoteCollection
else:

    def __getattr__(name: str) -> type:
        """Load httpx on first use: the server imports this package too, for its schemas alone."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("ume_client.blocking"), name)
