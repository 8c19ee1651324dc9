"""The stored form of an evaluation's query images."""

from dataclasses import replace

from service.imaging.decoding import decode_image
from service.imaging.drawing import create_thumbnail, encode_jpeg, encode_png
from service.imaging.image import DecodedImage
from service.imaging.limits import Limits
from service.store.query_store import QueryStore

MAX_UNCHANGED_BYTES = 512 << 10
MAX_UNCHANGED_SIDE = 4096
REDUCED_SIDE = 1600
_JPEG_QUALITY = 92


def bound_query_file(file: bytes, limits: Limits) -> tuple[bytes, tuple[int, int]]:
    """Validate an upload, and return the file to store and the upload's width and height.

    A small file is kept unchanged, so that it gets exactly the result that `classify` gives.
    """
    image = decode_image(file, limits, REDUCED_SIDE)
    if len(file) <= MAX_UNCHANGED_BYTES and max(image.size) <= MAX_UNCHANGED_SIDE:
        return file, image.size
    reduced = create_thumbnail(image, REDUCED_SIDE)
    return encode_jpeg(reduced, _JPEG_QUALITY) if image.mask is None else encode_png(reduced), image.size


def load_query_image(queries: QueryStore, query_id: str, side: int | None) -> DecodedImage:
    """Decode a stored query to about `side` pixels. Its `size`, and so its coordinates, are the upload's."""
    record, file = queries.read_query(query_id)
    return replace(decode_image(file, Limits(), side), size=(record.width, record.height))
