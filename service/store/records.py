"""Stored records and their binary encodings. A collection's `format` covers all of its records."""

import secrets
import struct
import threading
import time
import zlib
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from service.errors import InvalidInputError
from service.imaging import working_copy
from service.imaging.image import DecodedImage
from service.numeric.types import Bytes, Floats
from service.recognition.interface import Source
from ume_client.schemas.collections import Example
from ume_client.schemas.common import Metadata
from ume_client.schemas.settings import CollectionSettings

FORMAT = 2

_LENGTH = struct.Struct("<I")
_REDRAWN_MARKER = b"\xff" * _LENGTH.size  # no valid length, so that format 1 rejects it
_MOMENTS_SHAPE, _MOMENTS_BYTES = (256, 3), 256 * 3 * 8
_MAX_MOMENT = 1e30


class CollectionRecord(BaseModel):
    name: str
    uid: str  # distinguishes collections that reuse a name
    epoch: str  # changes with the settings
    inherited_epoch: str | None = None  # an earlier epoch whose features and indexes are still valid
    signature: str  # of the method that derived the stored features
    settings: CollectionSettings
    created: datetime
    examples: int = 0
    classes: int = 0
    format: int = FORMAT

    def get_index_epoch(self) -> str:
        """Return the epoch in which the features, or the set of indexes over them, last changed."""
        return self.inherited_epoch or self.epoch

    def start_epoch(
        self, settings: CollectionSettings, signature: str, *, keeps_indexes: bool
    ) -> CollectionRecord:
        """Return this record in a new epoch, which makes every process reload the collection."""
        inherited_epoch = self.get_index_epoch() if keeps_indexes else None
        changes = {"settings": settings, "signature": signature, "inherited_epoch": inherited_epoch}
        return self.model_copy(update=changes | {"epoch": generate_id()})


class ExampleRecord(BaseModel):
    class_id: str
    digest: str  # of the upload and its region
    filename: str | None
    width: int
    height: int
    created: datetime

    def to_schema(self, example_id: str, label: str) -> Example:
        return Example(id=example_id, label=label, **self.model_dump(exclude={"digest"}))


class ClassRecord(BaseModel):
    label: str
    count: int
    example: str
    revision: str  # changes on every write, for conflict detection
    metadata: Metadata = Field(default_factory=dict)


class ExampleFeatures(NamedTuple):
    """An example's method-specific data. Both fields are empty if no object was found."""

    features: bytes
    basis: bytes


class IdGenerator:
    """Generates unique ids, monotonically increasing within a process."""

    def __init__(self) -> None:
        self._last = 0
        self._lock = threading.Lock()

    def __call__(self) -> str:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns() // 1000)
            return f"{self._last:014x}{secrets.token_hex(5)}"


generate_id = IdGenerator()


def get_current_time() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def pack_source(image: DecodedImage, grey_moments: Floats) -> bytes:
    """Encode the length of the moments, the (256, 3) moments as deflated doubles, and the working copy."""
    return _pack_moments(grey_moments) + working_copy.pack_working_copy(image)


def pack_redrawn_source(enrolled_source: bytes, mask: Bytes | None, grey_moments: Floats) -> bytes:
    """Prefix `enrolled_source` with the moments and the mask that replace its own."""
    packed_mask = _pack_field(working_copy.pack_mask(mask))
    return _REDRAWN_MARKER + _pack_moments(grey_moments) + packed_mask + enrolled_source


def get_enrolled_source(data: bytes) -> bytes:
    """Return the source as it was before any redraw."""
    return _split_redrawn_source(data)[2] if data.startswith(_REDRAWN_MARKER) else data


def unpack_source(data: bytes) -> Source:
    """Decode and validate a source: `data` may come from an untrusted archive."""
    compressed, _ = _split_field(data.removeprefix(_REDRAWN_MARKER))
    try:
        raw = zlib.decompressobj().decompress(compressed, _MOMENTS_BYTES)
        moments = np.frombuffer(raw, "<f8").reshape(_MOMENTS_SHAPE).copy()
        if not np.abs(moments).max() < _MAX_MOMENT:
            raise ValueError("moments out of range")
    except (zlib.error, ValueError) as error:
        raise InvalidInputError(f"An example's stored source is damaged ({error}).") from error
    return Source(unpack_image(data), moments)


def unpack_image(data: bytes) -> DecodedImage:
    packed_mask = None
    if data.startswith(_REDRAWN_MARKER):
        _, packed_mask, data = _split_redrawn_source(data)
    return working_copy.unpack_working_copy(_split_field(data)[1], packed_mask)


def _split_redrawn_source(data: bytes) -> tuple[bytes, bytes, bytes]:
    """Return the compressed moments, the packed mask and the enrolled source."""
    moments, remainder = _split_field(data.removeprefix(_REDRAWN_MARKER))
    return moments, *_split_field(remainder)


def _pack_moments(grey_moments: Floats) -> bytes:
    return _pack_field(zlib.compress(grey_moments.astype("<f8").tobytes(), 1))


def _pack_field(value: bytes) -> bytes:
    return _LENGTH.pack(len(value)) + value


def _split_field(data: bytes) -> tuple[bytes, bytes]:
    """Return the length-prefixed value at the start of `data`, and the remainder."""
    end = _LENGTH.size + int.from_bytes(data[: _LENGTH.size], "little")
    if end > len(data):
        raise InvalidInputError("An example's stored source is damaged (it is truncated).")
    return data[_LENGTH.size : end], data[end:]


def pack_basis(basis: Floats | None) -> bytes:
    """Encode the row count, then the (M, rank) doubles in row-major order."""
    return b"" if basis is None else _LENGTH.pack(len(basis)) + basis.astype("<f8").tobytes()


def unpack_basis(data: bytes) -> Floats:
    (rows,) = _LENGTH.unpack_from(data)
    return np.frombuffer(data[_LENGTH.size :], "<f8").reshape(rows, -1)
