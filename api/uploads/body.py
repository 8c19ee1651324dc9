"""Receives request bodies within a size limit, spooling large ones to an anonymous temporary file."""

import asyncio
import io
import re
import tempfile
from typing import IO

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from service.errors import UnavailableError

MAX_IN_MEMORY_BYTES = 4 << 20  # holds a typical phone JPEG
MAX_INCOMPLETE_BYTES = 64 << 20  # in memory, over all the bodies that a process is still receiving
READ_TIMEOUT_SECONDS = 60

_RAW_IMAGE_PREFIX = re.compile(rb"(?!PK)[^-{\s\xef].", re.DOTALL)  # no zip, multipart or JSON
_incomplete_sizes: dict[IO[bytes], int] = {}  # of the in-memory bodies that await another chunk


def build_too_large_error(limit: int) -> HTTPException:
    return HTTPException(413, f"The request is larger than the limit of {limit:,} bytes. Send less at once.")


async def receive_body(receive: Receive, declared_length: int, limit: int, image_limit: int) -> IO[bytes]:
    """Return the whole body. A `declared_length` above `limit` is rejected before the body is read.

    `image_limit` applies as soon as the first bytes show that the body is one raw image.
    """
    if declared_length > limit:
        raise build_too_large_error(limit)
    buffer = io.BytesIO()
    body: IO[bytes] = buffer
    try:
        while True:
            message = await _receive_chunk(receive)
            chunk = message.get("body", b"")
            size = body.tell() + len(chunk)
            if size == len(chunk) and _RAW_IMAGE_PREFIX.match(chunk):
                limit = min(limit, image_limit)
            if max(size, declared_length) > limit:
                raise build_too_large_error(limit)
            is_complete = not message.get("more_body")
            if body is buffer:
                _incomplete_sizes[buffer] = size
                is_memory_full = not is_complete and sum(_incomplete_sizes.values()) > MAX_INCOMPLETE_BYTES
                if size > MAX_IN_MEMORY_BYTES or is_memory_full:
                    chunk, body = buffer.getvalue() + chunk, tempfile.TemporaryFile()  # noqa: SIM115
                    buffer.close()
                    del _incomplete_sizes[buffer]
            body.write(chunk)
            if is_complete:
                return body
    except OSError as error:
        body.close()
        raise UnavailableError(
            "The service has no room for the upload in its temporary directory."
        ) from error
    except BaseException:
        body.close()
        raise
    finally:
        _incomplete_sizes.pop(buffer, None)


async def _receive_chunk(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(READ_TIMEOUT_SECONDS):
            message = await receive()
    except TimeoutError:
        raise HTTPException(408, f"The upload stalled for {READ_TIMEOUT_SECONDS} s. Send it again.") from None
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message
