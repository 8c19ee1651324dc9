"""The stored features of an example.

Little-endian: the number of region records (1 byte), the thumbnail's length (4), the records, the thumbnail,
and then the local features, if the collection searches scenes.
"""

import struct
from typing import NamedTuple

from service.recognition.robust.global_features.records import REGION_RECORD_DTYPE

SIGNATURE = "robust-3"  # names this layout, both extractors and the codebook together
_HEADER = struct.Struct("<BI")


class StoredFeatures(NamedTuple):
    records: bytes
    thumbnail: bytes
    local_features: bytes

    @property
    def record_count(self) -> int:
        return len(self.records) // REGION_RECORD_DTYPE.itemsize


def pack_features(features: StoredFeatures) -> bytes:
    return b"".join([_HEADER.pack(features.record_count, len(features.thumbnail)), *features])


def unpack_features(data: bytes) -> StoredFeatures:
    record_count, thumbnail_length = _HEADER.unpack_from(data)
    records_end = _HEADER.size + record_count * REGION_RECORD_DTYPE.itemsize
    thumbnail_end = records_end + thumbnail_length
    return StoredFeatures(
        data[_HEADER.size : records_end], data[records_end:thumbnail_end], data[thumbnail_end:]
    )
