"""Labelled images from a zip, unpacked in memory and one at a time."""

import io
import unicodedata
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from service.cancellation import raise_if_cancelled
from service.errors import InvalidInputError, TooLargeError
from service.imaging.limits import Limits
from service.uploads.path_labels import MANIFEST_NAMES, derive_labels, get_skip_reason

_ENTRY_SIGNATURE = b"PK\1\2"
_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_ASCII_PROBE = r"a/\u0041"  # a code page decodes it unchanged; UTF-16 and Python's escape codecs do not
_CODE_PAGES = "cp437 (US), cp850 (Western European), cp866 (Cyrillic), cp932 (Japanese) or gbk (Chinese)"
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile inflates the others without limit


class ZipMember(NamedTuple):
    name: str
    label: str
    read: Callable[[], bytes]  # raises a ServiceError that names the cause


class SkippedMember(NamedTuple):
    name: str
    reason: str


class ZipContents(NamedTuple):
    members: list[ZipMember]
    skipped: list[SkippedMember]
    manifest_readers: dict[PurePosixPath, Callable[[], bytes]]  # of the skipped members in `MANIFEST_NAMES`


@dataclass
class ZipUsage:
    """Totals over the zips of one request, which share the limits."""

    entry_count: int = 0
    unpacked_bytes: int = 0

    def add_entries(self, count: int, limits: Limits) -> None:
        self.entry_count += count
        if self.entry_count > limits.max_zip_entries:
            raise TooLargeError(
                f"The request's zips have more entries than the limit of {limits.max_zip_entries:,}. "
                "Split it into several requests."
            )


def is_zip(data: bytes) -> bool:
    return data.startswith((b"PK\3\4", b"PK\5\6"))


def read_zip(
    data: bytes | IO[bytes],
    limits: Limits,
    filename_encoding: str | None = None,
    usage: ZipUsage | None = None,
) -> ZipContents:
    """List the examples in the archive's order. The limits are checked before anything is unpacked.

    `filename_encoding` decodes the names that the zip does not mark as Unicode, and defaults to UTF-8.
    """
    usage = usage or ZipUsage()
    if filename_encoding is not None:
        _check_filename_encoding(filename_encoding)
    archive = _open_zip(io.BytesIO(data) if isinstance(data, bytes) else data, limits, usage)
    entries, skipped = [], []
    manifest_readers: dict[PurePosixPath, Callable[[], bytes]] = {}
    for entry in archive.infolist():
        name = unicodedata.normalize("NFC", _decode_name(entry, filename_encoding)).replace("\\", "/")
        if name.endswith("/"):
            continue
        path = PurePosixPath(name.lstrip("/"))
        if path.name.lower() in MANIFEST_NAMES:
            manifest_readers[path] = partial(_read_member, archive, entry, limits)
            usage.unpacked_bytes += entry.file_size
        if reason := get_skip_reason(path):
            skipped.append(SkippedMember(name, reason))
        else:
            entries.append((path, entry))
    usage.unpacked_bytes += sum(entry.file_size for _, entry in entries)
    if usage.unpacked_bytes > limits.max_unpacked_bytes:
        raise TooLargeError(
            f"The request's zips unpack to more than the limit of {limits.max_unpacked_bytes:,} bytes. "
            "Split it into several requests."
        )
    labels = derive_labels([path for path, _ in entries])
    members = [
        ZipMember(str(path), label, partial(_read_member, archive, entry, limits))
        for (path, entry), label in zip(entries, labels, strict=True)
    ]
    return ZipContents(members, skipped, manifest_readers)


def _check_filename_encoding(encoding: str) -> None:
    try:
        is_code_page = _ASCII_PROBE.encode().decode(encoding) == _ASCII_PROBE
    except LookupError, ValueError:
        is_code_page = False
    if not is_code_page:
        raise InvalidInputError(
            f"`filename_encoding` is {encoding[:40]!r}, not a known code page. Use one such as {_CODE_PAGES}."
        )


def _decode_name(entry: zipfile.ZipInfo, encoding: str | None) -> str:
    # zipfile takes `filename` from an Info-ZIP Unicode path field, if `extra` has one.
    if entry.flag_bits & _UTF8_NAME or entry.filename.encode() in entry.extra:
        return entry.filename
    raw_name = entry.filename.encode("cp437")  # reverses zipfile's default decoding
    try:
        return raw_name.decode(encoding or "utf-8")  # macOS writes UTF-8 without the flag
    except UnicodeError:
        raise InvalidInputError(
            f"The zip has a name that is not valid {encoding or 'UTF-8'}: {repr(raw_name[:100])[1:]}. Set "
            f"`filename_encoding` to the code page of the system that made it, such as {_CODE_PAGES}."
        ) from None


def _open_zip(file: IO[bytes], limits: Limits, usage: ZipUsage) -> zipfile.ZipFile:
    # Count signatures first: listing a million entries takes seconds and a gigabyte.
    file.seek(0)
    blocks = iter(partial(file.read, 2**20), b"")
    usage.add_entries(sum(block.count(_ENTRY_SIGNATURE) for block in blocks), limits)
    try:
        return zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InvalidInputError(f"The zip is truncated or damaged ({error}). Send the whole file.") from error


def _read_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, limits: Limits) -> bytes:
    raise_if_cancelled()
    limits.check_bytes(entry.file_size)
    if entry.flag_bits & _ENCRYPTED:
        raise InvalidInputError("The file is encrypted. Make the zip without a password.")
    if entry.compress_type not in _BOUNDED_METHODS:
        raise InvalidInputError(
            "The file's compression method is not supported. Make the zip with Deflate, the usual method."
        )
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size)  # no more than it declares, whatever it holds
    except Exception as error:  # zipfile passes on the errors of zlib, struct and io
        raise InvalidInputError(f"The file is damaged inside the zip ({error}).") from error
