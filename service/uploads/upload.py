"""An uploaded file and its region of interest."""

import hashlib
import io
from collections.abc import Sequence
from typing import IO, NamedTuple

from service.cancellation import raise_if_cancelled
from service.errors import prefix_errors
from service.imaging.decoding import decode_image
from service.imaging.image import DecodedImage
from service.imaging.limits import Limits
from service.imaging.roi import apply_roi


class Upload(NamedTuple):
    filename: str | None
    file: IO[bytes]
    filename_encoding: str | None = None  # of the entry names, if the file is a zip

    def read(self, limits: Limits) -> bytes:
        """Return the content, after checking its size against `max_image_bytes`."""
        limits.check_bytes(self.file.seek(0, io.SEEK_END))
        self.file.seek(0)
        return self.file.read()

    def read_head(self) -> bytes:
        self.file.seek(0)
        return self.file.read(8)


class RegionOfInterest(NamedTuple):
    box: Sequence[float] | None = None
    polygon: Sequence[Sequence[float]] | None = None
    mask: bytes | None = None  # an image file


FULL_IMAGE = RegionOfInterest()


def decode_upload(
    data: bytes, region: RegionOfInterest, limits: Limits, side: int | None = None
) -> DecodedImage:
    raise_if_cancelled()
    if region == FULL_IMAGE:
        return decode_image(data, limits, side)
    image = decode_image(data, limits)  # in full: the region may be a small part of it
    with prefix_errors("mask"):
        mask = None if region.mask is None else decode_image(region.mask, limits)
    return apply_roi(image, box=region.box, polygon=region.polygon, mask=mask)


def compute_upload_digest(data: bytes, region: RegionOfInterest) -> str:
    """Equal for a repeated upload. Another region of the same file is another example."""
    digest = hashlib.sha256(data)
    if region != FULL_IMAGE:
        digest.update(repr((region.box, region.polygon)).encode() + (region.mask or b""))
    return digest.hexdigest()[:32]
