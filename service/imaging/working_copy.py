"""The bounded copy of an example's pixels that is stored, with no metadata but the uploaded size.

Format 1 is a little-endian header (version: 1 byte; uploaded width: 4; uploaded height: 4; length of
the pixels: 4), the pixels as a PNG or a JPEG, then any mask as a PNG.
"""

import math
import struct

import cv2
import imagecodecs
import numpy as np

from service.errors import InvalidInputError
from service.imaging.decoding import decode_image
from service.imaging.image import DecodedImage
from service.imaging.limits import Limits
from service.imaging.resize import downscale_image
from service.numeric.types import Array, Bytes

VERSION = 1
MAX_BYTES = 200_000

_HEADER = struct.Struct("<BIII")
MAX_OBJECT_AREA = 800 * 800  # pixels kept of the object's surroundings
_MAX_FRAME_AREA = (
    4 * MAX_OBJECT_AREA
)  # and of the whole frame, when a mask puts the object in a small part of it
_LIMITS = Limits(max_pixels=2 * _MAX_FRAME_AREA)
_MAX_SIDE = 4096
_MARGIN_FRACTION = 0.25  # of a masked object's size, on each side
_MAX_LOSSLESS_BYTES_PER_PIXEL = 1.25  # any grey image and clean artwork, but not noise in three channels
_PNG_SAMPLE_STEP, _PNG_SAMPLE_TOLERANCE = 16, 3  # rows; the factor by which a sample may overestimate

# An unmasked image of up to `_BASE_AREA` pixels gets `BASE_BYTES`. The budget grows faster than the area.
BASE_BYTES, _BASE_AREA, _BUDGET_EXPONENT = 21_000, 400 * 400, 1.6
# JPEG qualities, each with a photograph's typical size relative to that at the first.
_JPEG_SIZES = {95: 1.0, 92: 0.66, 88: 0.55, 84: 0.47, 80: 0.42, 75: 0.36, 70: 0.33, 65: 0.3, 60: 0.27}
_JPEG_SIZES |= {55: 0.255, 50: 0.24, 45: 0.22, 40: 0.2, 35: 0.185, 30: 0.165, 20: 0.12, 5: 0.04}
_PROBE_QUALITY, _FULL_CHROMA_QUALITY = 75, 95
_MIN_QUALITY = 30  # only `MAX_BYTES` forces a lower one


def pack_working_copy(image: DecodedImage) -> bytes:
    """Encode as PNG if that is small, and otherwise as about the best JPEG within the image's budget."""
    image = _limit_size(image)
    pixels = image.to_uint8()
    area = pixels[..., 0].size
    budget: float = (
        MAX_BYTES  # a masked object has only part of the pixels, and its transparency must stay black
    )
    if image.mask is None:
        budget = min(budget, BASE_BYTES * max(1, area / _BASE_AREA) ** _BUDGET_EXPONENT)
    encoded = _encode_bounded_png(
        pixels, min(budget, 1024 + _MAX_LOSSLESS_BYTES_PER_PIXEL * area)
    ) or _encode_bounded_jpeg(pixels, budget)
    return _HEADER.pack(VERSION, *image.size, len(encoded)) + encoded + pack_mask(image.mask)


def pack_mask(mask: Bytes | None) -> bytes:
    return b"" if mask is None else _encode_png(mask)


def unpack_working_copy(data: bytes, packed_mask: bytes | None = None) -> DecodedImage:
    """Raises a ServiceError if `data` is invalid, so it may come from an untrusted archive.

    `packed_mask` replaces the mask in `data`.
    """
    version, width, height, length = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    if version != VERSION:
        raise InvalidInputError(f"The stored image has format {version}, and this release reads {VERSION}.")
    end = _HEADER.size + length
    pixels = decode_image(data[_HEADER.size : end], _LIMITS).to_uint8()
    packed_mask = data[end:] if packed_mask is None else packed_mask
    mask = decode_image(packed_mask, _LIMITS).to_uint8()[..., 0].copy() if packed_mask else None
    if (
        width < pixels.shape[1]
        or height < pixels.shape[0]
        or (mask is not None and mask.shape != pixels.shape[:2])
    ):
        raise InvalidInputError("The stored image is damaged: its sizes disagree.")
    return DecodedImage(pixels, mask, (width, height))


def compute_margin_window(mask: Bytes, padding: int = 0) -> tuple[slice, slice]:
    """Return the rows and columns of the mask's bounding box with its margin, and `padding` more pixels."""
    x, y, width, height = cv2.boundingRect(mask)
    margin_x, margin_y = (int(_MARGIN_FRACTION * side) + padding for side in (width, height))
    return np.s_[max(y - margin_y, 0) : y + height + margin_y, max(x - margin_x, 0) : x + width + margin_x]


def _limit_size(image: DecodedImage) -> DecodedImage:
    height, width = image.pixels.shape[:2]
    side_factor = max(width, height) / _MAX_SIDE
    if width * height <= MAX_OBJECT_AREA:
        return downscale_image(image, side_factor)
    if image.mask is not None:
        image, area = _clear_outside_margin(image, image.mask)
    else:
        area = width * height
    factor = max(math.sqrt(area / MAX_OBJECT_AREA), math.sqrt(width * height / _MAX_FRAME_AREA), side_factor)
    return downscale_image(image, factor if factor < 3 else math.ceil(factor))


def _clear_outside_margin(image: DecodedImage, mask: Bytes) -> tuple[DecodedImage, int]:
    """Zero the pixels beyond a margin around the mask's bounding box. Also return the area that is kept."""
    window = compute_margin_window(mask)
    pixels = np.zeros(image.pixels.shape, image.pixels.dtype)
    pixels[window] = image.pixels[window]
    return DecodedImage(pixels, mask, image.size), mask[window].size


def _encode_png(values: Array) -> bytes:
    codec = imagecodecs.PNG
    return bytes(
        imagecodecs.png_encode(values, level=1, strategy=codec.STRATEGY.RLE, filter=codec.FILTER.PAETH)
    )


def _encode_bounded_png(pixels: Bytes, budget: float) -> bytes | None:
    """Return None beyond `budget`. A sample of the rows rules out a photograph at a fraction of the cost."""
    sample = pixels[::_PNG_SAMPLE_STEP].copy()
    if len(_encode_png(sample)) * len(pixels) / len(sample) > _PNG_SAMPLE_TOLERANCE * budget:
        return None
    encoded = _encode_png(pixels)
    return encoded if len(encoded) <= budget else None


def _encode_bounded_jpeg(pixels: Bytes, budget: float) -> bytes:
    """A fast encoding predicts the size at each quality, so that most images are encoded only once more."""
    probe = imagecodecs.jpeg8_encode(pixels, level=_PROBE_QUALITY, subsampling="420")
    full_size = len(probe) / _JPEG_SIZES[_PROBE_QUALITY]
    for quality, relative_size in _JPEG_SIZES.items():
        if full_size * relative_size <= budget or quality <= _MIN_QUALITY:
            subsampling = "444" if quality >= _FULL_CHROMA_QUALITY else "420"
            encoded = imagecodecs.jpeg8_encode(pixels, level=quality, subsampling=subsampling, optimize=True)
            if len(encoded) <= (budget if quality > _MIN_QUALITY else MAX_BYTES):
                break
            full_size = len(encoded) / relative_size
    return bytes(encoded)
