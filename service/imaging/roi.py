"""Converts a caller's region of interest (box, polygon or mask image) to an image mask."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from service.errors import InvalidInputError
from service.imaging.image import DecodedImage
from service.imaging.resize import threshold_mask
from service.numeric.types import Array, Bytes, Floats

Point = Sequence[float]

_FRACTION_BITS = 4
_MAX_CORNERS = 1000
_MAX_DEGENERATE_AREA = 4  # pixels that a region mistakenly given in fractions of the image can cover
_MAX_COORDINATE_RATIO = 4  # of a polygon coordinate to the image's longest side


def apply_roi(
    image: DecodedImage,
    *,
    box: Sequence[float] | None = None,
    polygon: Sequence[Point] | None = None,
    mask: DecodedImage | None = None,
) -> DecodedImage:
    """Intersect the image's mask with every region given, in upright upload coordinates.

    A box is (x, y, width, height). A mask image marks the object by its alpha, or else by its bright part.
    """
    regions = [
        *([] if box is None else [_rasterise_box(image, box)]),
        *([] if polygon is None else [_rasterise_polygon(image, polygon)]),
        *([] if mask is None else [_binarise_mask_image(image, mask)]),
    ]
    if not regions:
        return image
    intersection = np.bitwise_and.reduce(regions if image.mask is None else [*regions, image.mask])
    if np.count_nonzero(intersection) <= _MAX_DEGENERATE_AREA:
        width, height = image.size
        raise InvalidInputError(
            f"The region covers at most {_MAX_DEGENERATE_AREA} pixels of the {width}×{height} image. "
            "Give it in pixels, not in fractions, and over a visible part."
        )
    return replace(image, mask=intersection)


def to_pixel_coordinates(image: DecodedImage, points: Floats) -> Floats:
    """Map (N, 2) points from upload coordinates to those of `image.pixels`."""
    to_upload = image.to_upload
    return np.asarray((points - to_upload[:2, 2]) / to_upload.diagonal()[:2])


def _rasterise_box(image: DecodedImage, box: Sequence[float]) -> Bytes:
    if len(box) != 4 or not np.isfinite(box).all() or min(box[2:]) <= 0:
        raise InvalidInputError("A box is four numbers: x, y, and a positive width and height.")
    x, y, width, height = box
    edges = np.clip([[x, y], [x + width, y + height]], 0, image.size) - 0.5
    (left, top), (right, bottom) = np.rint(to_pixel_coordinates(image, edges) + 0.5).astype(int)
    mask = np.zeros(image.pixels.shape[:2], np.uint8)
    mask[top:bottom, left:right] = 255
    return mask


def _rasterise_polygon(image: DecodedImage, polygon: Sequence[Point]) -> Bytes:
    if not 3 <= len(polygon) <= _MAX_CORNERS or any(len(corner) != 2 for corner in polygon):
        raise InvalidInputError(f"A polygon is 3 to {_MAX_CORNERS} corners, each an x and a y.")
    corners = np.array(polygon, float)
    if not (np.abs(corners) <= _MAX_COORDINATE_RATIO * max(image.size)).all():
        raise InvalidInputError("A corner of the polygon lies far outside the image. Give corners in pixels.")
    fixed_point = np.rint(to_pixel_coordinates(image, corners) * 2**_FRACTION_BITS).astype(np.int32)
    mask = np.zeros(image.pixels.shape[:2], np.uint8)
    cv2.fillPoly(mask, [fixed_point], (255,), shift=_FRACTION_BITS)
    return mask


def _binarise_mask_image(image: DecodedImage, mask: DecodedImage) -> Bytes:
    if mask.size != image.size:
        sizes = ("{}×{}".format(*each.size) for each in (mask, image))
        raise InvalidInputError("The mask is {} and the image {}. They must be the same size.".format(*sizes))
    values: Array = mask.pixels.max(axis=2) if mask.mask is None else mask.mask
    height, width = image.pixels.shape[:2]
    values = cv2.resize(
        threshold_mask(values, float(values.max()) / 2), (width, height), interpolation=cv2.INTER_AREA
    )
    return threshold_mask(values, 127)
