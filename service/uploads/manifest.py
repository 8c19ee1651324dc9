"""Parses a manifest: CSV or JSON Lines rows of file, label, optional region and class metadata."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from pydantic_core import from_json

from service.errors import InvalidInputError, TooLargeError
from service.uploads.labels import normalise_label
from ume_client.schemas.common import Metadata, Point
from ume_client.schemas.labels import MAX_PATH_LENGTH, ManifestEntry, UnusableRow

MAX_MANIFEST_BYTES = 16 << 20
MAX_ROW_COUNT = 100_000
MAX_TITLE_ROW_COUNT = 50  # above the header
MAX_QUOTED_LENGTH = 60  # of a value in a message

_DELIMITERS = ",;\t|"
_REQUIRED_COLUMNS = ("file", "label")
_BOX_COLUMNS = ("x", "y", "width", "height")
_RESERVED_COLUMNS = (*_REQUIRED_COLUMNS, "box", "polygon")
_FILE_COLUMN = re.compile(r"file[ _-]?name")
_NUMBER_TOKEN = re.compile(r"[^\s,;\[\]()]+")
_SAVE_ADVICE = 'Save it from the spreadsheet as "CSV UTF-8".'

type _Record = tuple[int, Callable[[], dict[str, Any]]]  # a row number, and a parser of its values by column


class NotAManifestError(InvalidInputError):
    """The text names neither of the required columns."""


class ManifestRow(NamedTuple):
    file: str
    entry: ManifestEntry


class Manifest(NamedTuple):
    rows: list[ManifestRow]
    unusable_rows: list[UnusableRow]


def decode_manifest(data: bytes) -> str:
    if len(data) > MAX_MANIFEST_BYTES:
        raise TooLargeError(f"The manifest is larger than the limit of {MAX_MANIFEST_BYTES:,} bytes.")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise InvalidInputError(f"The manifest is not UTF-8 text. {_SAVE_ADVICE}") from None


def parse_manifest(text: str) -> Manifest:
    """Return the usable rows, each with the whole metadata of its class, and the unusable ones."""
    if "\N{REPLACEMENT CHARACTER}" in text:  # a browser decodes invalid bytes to it
        raise InvalidInputError(
            f"The manifest contains U+FFFD, so it was not read or saved as UTF-8. {_SAVE_ADVICE}"
        )
    if "\0" in text:
        raise InvalidInputError(f"The manifest contains NUL characters, as UTF-16 text does. {_SAVE_ADVICE}")
    text = text.removeprefix("\ufeff")
    is_json = text.lstrip().startswith(("{", "[{", "[\n", "[\r"))
    records = list(islice(_read_json_lines(text) if is_json else _read_csv(text), MAX_ROW_COUNT + 1))
    if len(records) > MAX_ROW_COUNT:
        raise TooLargeError(f"The manifest has more rows than the limit of {MAX_ROW_COUNT:,}. Split it.")
    if not records:
        raise InvalidInputError("The manifest has a header and no rows.")
    manifest, class_metadata = Manifest([], []), _ClassMetadata()
    for row_number, parse_values in records:
        try:
            row = _parse_row(row_number, parse_values())
            class_metadata.merge_entry(row.entry)
            manifest.rows.append(row)
        except InvalidInputError as error:
            manifest.unusable_rows.append(UnusableRow(row=row_number, reason=str(error)))
    for row in manifest.rows:
        row.entry.metadata = class_metadata.metadata_by_label.get(row.entry.label)
    return manifest


def quote_value(value: object) -> str:
    text = repr(value)
    return text if len(text) <= MAX_QUOTED_LENGTH else f"{text[:MAX_QUOTED_LENGTH]}…"


class _ClassMetadata:
    """The union of each label's rows. Enrolment replaces metadata, so each row must send all of it."""

    def __init__(self) -> None:
        self.metadata_by_label: dict[str, Metadata] = {}
        self._row_numbers: dict[tuple[str, str], int] = {}

    def merge_entry(self, entry: ManifestEntry) -> None:
        if entry.metadata is None:
            return
        merged = self.metadata_by_label.setdefault(entry.label, {})
        for key, value in entry.metadata.items():
            if merged.get(key, value) != value:
                raise InvalidInputError(
                    f"{quote_value(key)} is {quote_value(value)}, but {quote_value(merged[key])} in row "
                    f"{self._row_numbers[entry.label, key]}, which has the same label. Metadata belongs to "
                    "the class: use one value, or another label."
                )
        merged.update(entry.metadata)
        for key in entry.metadata:
            self._row_numbers.setdefault((entry.label, key), entry.row)


def _read_csv(text: str) -> Iterator[_Record]:
    stream = io.StringIO(text, newline=None)
    delimiter, row_number, columns = _find_header(stream)
    _check_unique_columns([column for column in columns if column])
    try:  # strictly, or an unclosed quote would silently absorb the rows after it
        for raw_cells in csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True):
            row_number += 1
            cells = [cell.strip() for cell in raw_cells]
            if any(cells) and not _is_repeated_header(cells, columns):
                yield row_number, partial(_map_cells, columns, cells)
    except csv.Error as error:
        raise InvalidInputError(
            f"Row {row_number + 1} of the manifest is not valid CSV ({error}). Check its quotation marks."
        ) from None


def _find_header(stream: io.StringIO) -> tuple[str, int, list[str]]:
    """Return the delimiter, row number and columns of the header, and leave `stream` after it."""
    incomplete_header: list[str] = []
    for delimiter in _DELIMITERS:
        stream.seek(0)
        rows = islice(csv.reader(stream, delimiter=delimiter, skipinitialspace=True), MAX_TITLE_ROW_COUNT + 1)
        try:
            for row_number, cells in enumerate(rows, 1):
                columns = list(map(_normalise_column, cells))
                if all(name in columns for name in _REQUIRED_COLUMNS):
                    return delimiter, row_number, columns
                if any(name in columns for name in _REQUIRED_COLUMNS):
                    incomplete_header = incomplete_header or columns
        except csv.Error:  # an oversized field: this is the wrong delimiter
            continue
    if not incomplete_header:
        raise NotAManifestError("The manifest has no header row with the columns `file` and `label`.")
    [missing] = [name for name in _REQUIRED_COLUMNS if name not in incomplete_header]
    raise InvalidInputError(
        f"The manifest has no `{missing}` column. Rename one of {quote_value(incomplete_header)}, or add it."
    )


def _normalise_column(name: str) -> str:
    column = unicodedata.normalize("NFC", " ".join(name[:MAX_PATH_LENGTH].split()).lower())
    return "file" if _FILE_COLUMN.fullmatch(column) else column


def _check_unique_columns(columns: Sequence[str]) -> None:
    seen: set[str] = set()
    for column in columns:
        if column in seen:
            raise InvalidInputError(f"The manifest has two columns named {quote_value(column)}. Rename one.")
        seen.add(column)


def _is_repeated_header(cells: Sequence[str], columns: Sequence[str]) -> bool:
    return all(
        _normalise_column(cell) == column for cell, column in zip_longest(cells, columns, fillvalue="")
    )


def _map_cells(columns: Sequence[str], cells: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for number, (column, cell) in enumerate(zip_longest(columns, cells, fillvalue=""), 1):
        if column:
            values[column] = cell
        elif cell and values:  # a leading unnamed column is a row index, as pandas and R write it
            raise InvalidInputError(
                f"Column {number} has the value {quote_value(cell)} and no header. Name the column, or quote "
                "the cell that contains the separator."
            )
    if all(column in values for column in _BOX_COLUMNS) and "box" not in values:
        box = [values.pop(column) for column in _BOX_COLUMNS]
        values["box"] = box if any(box) else None
    metadata = {key: value for key, value in values.items() if key not in _RESERVED_COLUMNS}
    reserved = {key: value for key, value in values.items() if key in _RESERVED_COLUMNS}
    return reserved | {
        "metadata": {key: value for key, value in metadata.items() if value} if metadata else None
    }


def _read_json_lines(text: str) -> Iterator[_Record]:
    if text.lstrip().startswith("["):
        raise InvalidInputError("The manifest is a JSON array. Write JSON Lines: one object on each line.")
    for row_number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            yield row_number, partial(_parse_json_line, line)


def _parse_json_line(line: str) -> dict[str, Any]:
    try:
        document = from_json(line.strip().encode(), allow_inf_nan=False)
        json.dumps(document, allow_nan=False)  # 1e999 parses as infinity
    except ValueError as error:
        raise InvalidInputError(f"The line is not one JSON object ({error}).") from None
    if not isinstance(document, dict):
        raise InvalidInputError("The line is not a JSON object.")
    values: dict[str, Any] = {}
    metadata: Metadata = {}
    for key, value in document.items():
        if (column := _normalise_column(key)) in _RESERVED_COLUMNS:
            values[column] = value
        elif column == "metadata" and isinstance(value, dict):
            metadata |= value
        else:
            metadata[key] = value
    return values | {"metadata": metadata if len(document) > len(values) else None}


def _parse_row(row_number: int, values: dict[str, Any]) -> ManifestRow:
    file, label = (_get_text(values, column) for column in _REQUIRED_COLUMNS)
    entry = ManifestEntry(
        row=row_number,
        label=normalise_label(label, MAX_PATH_LENGTH),  # enrolment applies the service's lower limit
        box=_parse_box(values.get("box")),
        polygon=_parse_polygon(values.get("polygon")),
        metadata=values["metadata"],
    )
    return ManifestRow(file, entry)


def _get_text(values: dict[str, Any], column: str) -> str:
    value = values.get(column)
    if value is None or value == "":
        raise InvalidInputError(f"`{column}` is empty.")
    if type(value) not in (str, int) or len(str(value)) > MAX_PATH_LENGTH:
        raise InvalidInputError(
            f"`{column}` is {quote_value(value)}; expected text of at most {MAX_PATH_LENGTH:,} characters."
        )
    return str(value)


def _parse_box(value: object) -> list[float] | None:
    numbers = _parse_numbers("box", value)
    if numbers is not None and (len(numbers) != 4 or min(numbers[2:]) <= 0):
        raise InvalidInputError(
            f"`box` is {quote_value(value)}; expected x, y, width > 0 and height > 0, with decimal points."
        )
    return numbers


def _parse_polygon(value: object) -> list[Point] | None:
    if (numbers := _parse_numbers("polygon", value)) is None:
        return None
    if len(numbers) < 6 or len(numbers) % 2:
        raise InvalidInputError(f"`polygon` is {quote_value(value)}; expected x and y of 3 or more corners.")
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _parse_numbers(column: str, value: object) -> list[float] | None:
    if value in (None, "", []):
        return None
    text = value if isinstance(value, str) else json.dumps(value).replace('""', "null").replace('"', "")
    try:
        numbers = [float(token) for token in _NUMBER_TOKEN.findall(text)]
        if all(map(math.isfinite, numbers)):
            return numbers
    except ValueError:
        pass
    raise InvalidInputError(f"`{column}` is {quote_value(value)}; expected numbers separated by commas.")
