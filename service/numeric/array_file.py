"""A file of named arrays that is written once and then memory-mapped, so that processes share its pages.

The arrays come first, then a JSON table of contents, then the table's length in 8 little-endian bytes.
"""

import mmap
import os
from collections.abc import Buffer, Iterable
from itertools import batched, chain
from typing import IO, Any

import numpy as np
from pydantic_core import from_json, to_json

from service.numeric.types import Array

SPARE_FRACTION = 0.25  # zero rows after each array; they are a hole in the file, and take no disk space
_LENGTH_BYTES = 8
_BUFFERS_PER_WRITE = 1000


class ArrayWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._contents: dict[str, tuple[int, str, list[int], int]] = {}

    def write_array(self, name: str, array: Array) -> None:
        self.write_chunks(name, [array])

    def write_chunks(self, name: str, chunks: Iterable[Array]) -> None:
        """Write the concatenation of one or more `chunks`."""
        offset, row_count = self._file.seek(-self._file.tell() % mmap.PAGESIZE, os.SEEK_CUR), 0
        for chunk in chunks:
            self._file.write(np.ascontiguousarray(chunk).reshape(-1).view(np.uint8).data)
            row_count += len(chunk)
        capacity = row_count + int(SPARE_FRACTION * row_count)
        self._file.seek(
            (self._file.tell() - offset) // max(row_count, 1) * (capacity - row_count), os.SEEK_CUR
        )
        self._contents[name] = offset, chunk.dtype.str, [capacity, *chunk.shape[1:]], row_count

    def write_buffers(self, name: str, buffers: Iterable[Buffer]) -> None:
        """Write the concatenation of any number of `buffers`, as bytes."""
        batches = chain([()], batched(buffers, _BUFFERS_PER_WRITE, strict=False))
        self.write_chunks(name, (np.frombuffer(b"".join(batch), np.uint8) for batch in batches))

    def write_json(self, name: str, value: object) -> None:
        self.write_array(name, np.frombuffer(to_json(value), np.uint8))

    def finish(self) -> None:
        table = to_json(self._contents)
        self._file.write(table + len(table).to_bytes(_LENGTH_BYTES, "little"))
        self._file.flush()


class ArrayReader:
    """Its arrays are copy-on-write: a change is private to this reader. A damaged table raises ValueError."""

    def __init__(self, file: IO[bytes]) -> None:
        self._buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        length = int.from_bytes(self._buffer[-_LENGTH_BYTES:], "little")
        self._contents = from_json(self._buffer[-_LENGTH_BYTES - length : -_LENGTH_BYTES])

    def __contains__(self, name: str) -> bool:
        return name in self._contents

    def get_array(self, name: str) -> Array:
        return self.get_padded_array(name)[: self._contents[name][3]]

    def get_padded_array(self, name: str) -> Array:
        """Return the array with its spare rows, into which it can grow without being copied."""
        offset, dtype, shape, _ = self._contents[name]
        return np.frombuffer(self._buffer, dtype, np.prod(shape), offset).reshape(shape)

    def read_json(self, name: str) -> Any:
        return from_json(self.get_array(name).tobytes(), cache_strings=False)
