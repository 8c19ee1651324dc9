"""The zip archive of a collection, for backup and transfer. docs/storage.md gives the format."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import PureWindowsPath
from typing import IO, Annotated, NamedTuple

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from service.errors import InvalidInputError
from service.problems import format_validation_errors
from service.settings import Settings
from service.uploads.zip_reader import is_zip, read_zip
from ume_client.schemas.common import Metadata
from ume_client.schemas.settings import CollectionSettings

HexId = Annotated[str, Field(pattern=r"^[0-9a-f]{1,64}$")]

FORMAT = 2
MANIFEST = "collection.jsonl"
MODEL = "model.bin"

_CHUNK_BYTES = 1 << 20
_MAX_MEMBER_BYTES = 1 << 30  # the manifest of three million examples
_MAX_LINE_BYTES = 1 << 16
_MAX_SOURCE_BYTES = 16 << 20  # far above the bound on a working copy
_SOURCE_NAME = re.compile(r"([0-9a-f]{1,64})\.bin")
_MAX_MEMBERS = 3_000_000
_NOT_AN_ARCHIVE_MESSAGE = (
    "The file is not an exported collection. To enrol a zip of images, send it to …/examples."
)


class Version(BaseModel):
    ume_archive: int = FORMAT


class Header(Version):
    settings: CollectionSettings


class Row(BaseModel):
    id: HexId
    class_id: HexId
    label: str
    digest: HexId
    filename: str | None
    width: int = Field(gt=0)
    height: int = Field(gt=0)
    created: AwareDatetime
    metadata: Metadata = Field(default_factory=dict)  # of the class; written on its first line only


class Archive(NamedTuple):
    settings: CollectionSettings
    model: bytes | None
    rows: list[Row]
    source: Callable[[str], bytes]  # by example id


class _ChunkBuffer(io.RawIOBase):
    """An unseekable file that buffers zipfile's output for streaming."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.pending += data
        return len(data)

    def drain(self) -> bytes:
        chunk, self.pending = bytes(self.pending), bytearray()
        return chunk


def write_archive(
    settings: CollectionSettings, model: bytes | None, examples: Iterable[tuple[Row, bytes]]
) -> Iterator[bytes]:
    """Yield the archive in chunks. The output is deterministic."""
    buffer = _ChunkBuffer()
    lines = [Header(settings=settings).model_dump_json()]
    written_class_ids: set[str] = set()
    with zipfile.ZipFile(buffer, "w") as archive:
        for row, source in examples:
            archive.writestr(zipfile.ZipInfo(_format_source_path(row.id)), source)
            has_metadata = row.metadata and row.class_id not in written_class_ids
            lines.append(row.model_dump_json(exclude=None if has_metadata else {"metadata"}))
            written_class_ids.add(row.class_id)
            if len(buffer.pending) > _CHUNK_BYTES:
                yield buffer.drain()
        if model:
            archive.writestr(zipfile.ZipInfo(MODEL), model)
        archive.writestr(zipfile.ZipInfo(MANIFEST), "\n".join(lines) + "\n", zipfile.ZIP_DEFLATED)
    yield buffer.drain()


def read_archive(file: IO[bytes], settings: Settings) -> Archive:
    file.seek(0)
    if not is_zip(file.read(4)):
        raise InvalidInputError(_NOT_AN_ARCHIVE_MESSAGE)
    limits = replace(
        settings.limits,
        max_image_bytes=_MAX_MEMBER_BYTES,
        max_zip_entries=_MAX_MEMBERS,
        max_unpacked_bytes=settings.max_archive_bytes,
    )
    # Keyed by base name, so that an archive still opens after being extracted and zipped again.
    contents = read_zip(file, limits, filename_encoding="cp437")  # decodes any directory name
    members = {member.name.rpartition("/")[2]: member.read for member in contents.members}
    source_ids = {match[1] for name in members if (match := _SOURCE_NAME.fullmatch(name))}
    if MANIFEST not in members:
        raise InvalidInputError(_NOT_AN_ARCHIVE_MESSAGE)
    with zipfile.ZipFile(file) as archive:
        _check_member_sizes(archive, len(source_ids))
    header, rows = _parse_manifest(io.BytesIO(members[MANIFEST]()), source_ids)
    model = members[MODEL]() if MODEL in members else None
    return Archive(header.settings, model, rows, lambda key: members[f"{key}.bin"]())


def _check_member_sizes(archive: zipfile.ZipFile, source_count: int) -> None:
    """Reject, before decompressing it, a manifest or a source that is larger than any export's."""
    for entry in archive.infolist():
        name = PureWindowsPath(entry.filename).name
        if (name == MANIFEST and entry.file_size > (source_count + 1) * _MAX_LINE_BYTES) or (
            _SOURCE_NAME.fullmatch(name) and entry.file_size > _MAX_SOURCE_BYTES
        ):
            raise InvalidInputError(
                f"{name} has {entry.file_size:,} bytes, too many for {source_count} examples."
            )


def _parse_manifest(manifest: IO[bytes], source_ids: set[str]) -> tuple[Header, list[Row]]:
    """Parse lines up to the first error. The rows must correspond one to one to `source_ids`."""
    if not (first_line := manifest.readline(_MAX_LINE_BYTES)):
        raise InvalidInputError(_NOT_AN_ARCHIVE_MESSAGE)
    if (version := _parse_line(Version, first_line, 1).ume_archive) > FORMAT:
        raise InvalidInputError(
            f"The archive has format {version}, which needs a later release of the service."
        )
    header = _parse_line(Header, first_line, 1)
    rows: dict[str, Row] = {}
    for line_number, line in enumerate(iter(partial(manifest.readline, _MAX_LINE_BYTES), b""), 2):
        row = _parse_line(Row, line, line_number)
        if row.id not in source_ids:
            raise InvalidInputError(
                f"The archive lacks {_format_source_path(row.id)}. Export the collection again."
            )
        if rows.setdefault(row.id, row) is not row:
            raise InvalidInputError(f"Line {line_number} of {MANIFEST} repeats the id {row.id}.")
    if unlisted_ids := source_ids - rows.keys():
        raise InvalidInputError(
            f"{MANIFEST} has no line for {_format_source_path(min(unlisted_ids))}. Export the archive again."
        )
    return header, list(rows.values())


def _format_source_path(example_id: str) -> str:
    return f"sources/{example_id}.bin"


def _parse_line[Line: BaseModel](schema: type[Line], line: bytes, line_number: int) -> Line:
    try:
        return schema.model_validate_json(line)
    except ValidationError as error:
        raise InvalidInputError(
            f"Line {line_number} of {MANIFEST} is damaged: {format_validation_errors(error.errors())}"
        ) from error
