"""Reading and writing local files, with failures as the client's errors."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from ume_client.errors import UnusableInput

CHUNK_BYTES = 1 << 20


def read_file(path: Path) -> bytes:
    with _translate_os_errors("read", path):
        return path.read_bytes()


def save_file(chunks: Iterable[bytes], path: Path) -> None:
    with open_atomically(path) as file:
        file.writelines(chunks)


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block succeeds."""
    temporary_path = path.parent / f".{uuid4().hex}.part"
    with _translate_os_errors("write", path):
        try:
            with temporary_path.open("xb") as file:
                yield file
                sync_file(file)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


class FileBody:
    """A file that is streamed rather than held in memory, from its start on every retry."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _translate_os_errors("read", path), path.open("rb") as file:
            self.headers = {"Content-Length": str(file.seek(0, os.SEEK_END))}

    def __iter__(self) -> Iterator[bytes]:
        with _translate_os_errors("read", self._path), self._path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk


class AsyncFileBody:
    """A `FileBody` for `httpx.AsyncClient`, which rejects any body that is also a synchronous iterable."""

    def __init__(self, body: FileBody) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._body:
            yield chunk


def sanitise_filename(name: str) -> str:
    """A file's name as text that can be sent, even if the file system holds it in another encoding."""
    return os.fsencode(name).decode(errors="replace")


@contextmanager
def _translate_os_errors(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnusableInput(f"Cannot {verb} {sanitise_filename(str(path))}: {error.strerror}.") from error
