"""Downscaling by area averaging."""

import cv2

from service.imaging.image import DecodedImage
from service.numeric.types import Array, Bytes

MIN_SIDE_FRACTION = 0.75  # of the requested `side`, which the result is never below
_MIN_SHORT_SIDE = 48  # in pixels; limits the downscaling of elongated images


def compute_downscale_factor(width: int, height: int, side: int | None) -> int:
    """Return the integer factor that reduces the longest side to about `side` pixels."""
    if side is None:
        return 1
    return max(
        1, min(int(max(width, height) / (MIN_SIDE_FRACTION * side)), min(width, height) // _MIN_SHORT_SIDE)
    )


def downscale_image(image: DecodedImage, factor: float) -> DecodedImage:
    """Downscale by `factor` if it is above 1. Integer factors are several times faster."""
    if factor <= 1:
        return image
    mask = None if image.mask is None else threshold_mask(_downscale_by_area(image.mask, factor), 127)
    pixels = _downscale_by_area(image.pixels, factor)
    return DecodedImage(pixels.reshape(*pixels.shape[:2], -1), mask, image.size)


def threshold_mask(values: Array, threshold: float) -> Bytes:
    """A mask of the values above the threshold."""
    mask: Bytes = (values > threshold).view("uint8")
    mask *= 255
    return mask


def _downscale_by_area(values: Array, factor: float) -> Array:
    height, width = values.shape[:2]
    if isinstance(factor, int) and min(width, height) >= factor:
        return cv2.resize(values, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    size = max(1, round(width / factor)), max(1, round(height / factor))
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA)
