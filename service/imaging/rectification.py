"""Warps a matched object from the query to the example's orientation."""

from typing import NamedTuple

import cv2
import numpy as np

from service.imaging.image import DecodedImage
from service.numeric.geometry import compute_area, invert_transform, transform_points
from service.numeric.types import Floats

MIN_CROP_SIDE, MAX_CROP_SIDE = 512, 2048  # of the longer side; OCR fails on small glyphs

_MIN_RECTANGLE_FILL = 0.7  # of its bounding box, for a quadrilateral to be a slightly tilted rectangle
_UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


class CropGeometry(NamedTuple):
    to_query: Floats  # 3×3, from the crop's pixels to the query's uploaded pixels
    size: tuple[int, int]  # width and height
    scale: float  # crop pixels per uploaded pixel, where the query is sharpest


def compute_crop_geometry(transform: Floats, outline: Floats) -> CropGeometry:
    """`transform` maps the example to the query, and `outline` is the object's (N, 2) in the query."""
    corners = _find_frame(transform_points(invert_transform(transform), outline))
    query_corners = transform_points(transform, corners)
    extent = _compute_edge_lengths(corners).mean(0)
    native_extent = extent * (_compute_edge_lengths(query_corners).max(0) / extent).max()
    scale = float(np.clip(native_extent.max(), MIN_CROP_SIDE, MAX_CROP_SIDE) / native_extent.max())
    width, height = np.rint(native_extent * scale).clip(1).astype(int).tolist()
    to_query = cv2.getPerspectiveTransform(
        (_UNIT_SQUARE * (width, height) - 0.5).astype(np.float32), query_corners.astype(np.float32)
    )
    return CropGeometry(np.asarray(to_query, float), (width, height), scale)


def warp_crop(query: DecodedImage, geometry: CropGeometry) -> DecodedImage:
    """Return the crop. It is black where the object leaves the query's frame."""
    pixels = cv2.warpPerspective(
        query.to_uint8(),
        invert_transform(query.to_upload) @ geometry.to_query,
        geometry.size,
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
    )
    return DecodedImage(np.atleast_3d(pixels), None, geometry.size)


def _find_frame(outline: Floats) -> Floats:
    """Return the (4, 2) points of the example that become the crop's corners, clockwise from the top left."""
    low, extent = outline.min(0), np.ptp(outline, axis=0).clip(1)
    box: Floats = low + _UNIT_SQUARE * extent
    if len(outline) == 4 and abs(compute_area(outline)) >= _MIN_RECTANGLE_FILL * extent.prod():
        nearest = np.linalg.norm((box[:, None] - outline) / extent, axis=2).argmin(1)
        if len(set(nearest)) == 4:
            return np.asarray(outline[nearest])
    return box


def _compute_edge_lengths(corners: Floats) -> Floats:
    """Return [[top, right], [bottom, left]]."""
    return np.asarray(np.linalg.norm(np.roll(corners, -1, 0) - corners, axis=1).reshape(2, 2))
