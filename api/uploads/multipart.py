"""Multipart parsing into slices of the body file, so that memory does not grow with the part count."""

import io
from email.message import Message
from email.utils import collapse_rfc2231_value
from typing import IO, NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from service.errors import InvalidInputError, TooLargeError


class FileSlice(io.RawIOBase):
    """A read-only view of `size` bytes of `file`, from offset `start`."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        remaining_bytes = max(0, self._size - self._position)
        self._file.seek(self._start + self._position)
        data = self._file.read(remaining_bytes if size < 0 else min(size, remaining_bytes))
        self._position += len(data)
        return data


class Part(NamedTuple):
    field: str
    filename: str | None
    file: IO[bytes]


class _PartCollector:
    """Compacts part contents in place at the start of `body`, always behind the parser's offset."""

    def __init__(self, body: IO[bytes], max_parts: int) -> None:
        self.parts: list[Part] = []
        self.complete = False
        self._body, self._max_parts = body, max_parts
        self._name = self._value = self._disposition = b""
        self._start = self._end = 0

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._name += data[start:end]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def on_header_end(self) -> None:
        if self._name.lower() == b"content-disposition":
            self._disposition = self._value
        self._name = self._value = b""

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._body.seek(self._end)
        self._end += self._body.write(memoryview(data)[start:end])

    def on_part_end(self) -> None:
        if len(self.parts) == self._max_parts:
            raise TooLargeError
        options = parse_options_header(self._disposition)[1]
        field, filename = (options.get(key, b"").decode(errors="replace") for key in (b"name", b"filename"))
        filename = _parse_extended_filename(self._disposition) or filename
        file_slice: IO[bytes] = FileSlice(self._body, self._start, self._end - self._start)  # type: ignore[assignment]
        self.parts.append(Part(field, filename or None, file_slice))
        self._start, self._disposition = self._end, b""

    def on_end(self) -> None:
        self.complete = True


def _parse_extended_filename(disposition: bytes) -> str | None:
    """Return the RFC 8187 `filename*` parameter, which .NET sends and python-multipart ignores."""
    if b"filename*" not in disposition.lower():
        return None
    message = Message()
    message["content-disposition"] = disposition.decode("latin-1")
    try:
        for name, value in message.get_params([], "content-disposition"):
            if name == "filename" and isinstance(value, tuple):
                return collapse_rfc2231_value(value).strip('"')
    except (TypeError, ValueError) as error:
        raise InvalidInputError("A part's `filename*` is malformed. Write it as UTF-8''name.") from error
    return None


def parse_parts(body: IO[bytes], boundary: bytes, max_parts: int) -> list[Part]:
    """Parse and overwrite `body`. Raises `TooLargeError`, without a message, above `max_parts`."""
    collector = _PartCollector(body, max_parts)
    callbacks = {name: getattr(collector, name) for name in vars(_PartCollector) if name.startswith("on_")}
    position = 0
    try:
        parser = MultipartParser(boundary, callbacks)  # type: ignore[arg-type]
        while body.seek(position) == position and (chunk := body.read(1 << 20)):
            position += len(chunk)
            parser.write(chunk)
    except FormParserError as error:
        raise InvalidInputError(f"The multipart body is malformed ({error}).") from error
    if not collector.complete:
        raise InvalidInputError(
            "The multipart body is truncated before its closing boundary. Send all of it."
        )
    return collector.parts
