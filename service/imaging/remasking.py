"""Replaces the region of a working copy, as far as its stored pixels allow.

A working copy records neither where its mask came from nor whether its surroundings were cleared. Both leave
black pixels, from which they are inferred.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from service.errors import ConflictError
from service.imaging.image import DecodedImage
from service.imaging.roi import Point, apply_roi
from service.imaging.working_copy import MAX_OBJECT_AREA, compute_margin_window
from service.numeric.types import Array, Bytes

_MAX_CLEARED_MEAN = 3  # grey levels; JPEG ringing lifts cleared pixels above 0
_WINDOW_TOLERANCE = 2  # pixels, for the rounding of a downscaled window


def replace_region(
    image: DecodedImage, *, box: Sequence[float] | None, polygon: Sequence[Point] | None
) -> DecodedImage:
    """Return `image` masked by its transparency and by `box` and `polygon`, not by its enrolled region."""
    if image.mask is None or _is_transparency(image.pixels, image.mask):
        return apply_roi(image, box=box, polygon=polygon)
    remasked = apply_roi(replace(image, mask=None), box=box, polygon=polygon)
    is_outside = np.ones(image.mask.shape, bool)
    is_outside[compute_margin_window(image.mask, _WINDOW_TOLERANCE)] = False
    is_cleared = image.size[0] * image.size[1] > MAX_OBJECT_AREA and _is_black(image.pixels[is_outside])
    if is_cleared and (remasked.mask is None or remasked.mask[is_outside].any()):
        raise ConflictError(
            "Only the enrolled region of this example and a margin around it are stored. "
            "Draw within those pixels, or delete the example and enrol the image again."
        )
    return remasked


def _is_transparency(pixels: Array, mask: Bytes) -> bool:
    _, _, width, height = cv2.boundingRect(mask)
    window = compute_margin_window(mask)
    is_box = np.count_nonzero(mask) == width * height
    return not is_box and _is_black(pixels[window][mask[window] == 0])


def _is_black(values: Array) -> bool:
    return bool(values.size and values.mean() <= _MAX_CLEARED_MEAN)
