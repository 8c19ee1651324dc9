"""The I/O primitives in which the synchronous and the asynchronous client differ."""

import time
from collections.abc import Callable
from typing import Any, BinaryIO, Protocol

import httpx

from ume_client.files import AsyncFileBody, FileBody


class IoBackend(Protocol):
    def __init__(self, **http_options: Any) -> None: ...

    @property
    def http(self) -> httpx.Client | httpx.AsyncClient: ...

    async def send(self, request: httpx.Request, *, stream: bool) -> httpx.Response: ...

    async def read_body(self, response: httpx.Response) -> None: ...

    async def copy_body(self, response: httpx.Response, file: BinaryIO) -> None: ...

    async def close_response(self, response: httpx.Response) -> None: ...

    async def close(self) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def run_blocking[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Call a function that reads a file or encodes an image, without blocking an event loop."""

    def adapt_body(self, body: FileBody) -> FileBody | AsyncFileBody: ...


class BlockingBackend:
    """Its coroutines block and never suspend, so they complete without an event loop."""

    def __init__(self, **http_options: Any) -> None:
        self.http = httpx.Client(**http_options)

    async def send(self, request: httpx.Request, *, stream: bool) -> httpx.Response:
        return self.http.send(request, stream=stream)

    async def read_body(self, response: httpx.Response) -> None:
        response.read()

    async def copy_body(self, response: httpx.Response, file: BinaryIO) -> None:
        file.writelines(response.iter_bytes())

    async def close_response(self, response: httpx.Response) -> None:
        response.close()

    async def close(self) -> None:
        self.http.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def run_blocking[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        return function(*arguments)

    def adapt_body(self, body: FileBody) -> FileBody:
        return body


class AsyncioBackend:
    """Imports asyncio on use, which keeps it out of a synchronous program's start-up time."""

    def __init__(self, **http_options: Any) -> None:
        self.http = httpx.AsyncClient(**http_options)

    async def send(self, request: httpx.Request, *, stream: bool) -> httpx.Response:
        return await self.http.send(request, stream=stream)

    async def read_body(self, response: httpx.Response) -> None:
        await response.aread()

    async def copy_body(self, response: httpx.Response, file: BinaryIO) -> None:
        async for chunk in response.aiter_bytes():
            file.write(chunk)

    async def close_response(self, response: httpx.Response) -> None:
        await response.aclose()

    async def close(self) -> None:
        await self.http.aclose()

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def run_blocking[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        import asyncio

        return await asyncio.to_thread(function, *arguments)

    def adapt_body(self, body: FileBody) -> AsyncFileBody:
        return AsyncFileBody(body)
