"""A convex part of an image that may be an object."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from service.numeric.geometry import build_rectangle, compute_whitening, invert_transform, transform_points
from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid

MIN_REGION_AREA = 36  # pixels
MAX_DEPTH_SLOPE = 0.15  # for one whitened unit; a more tapered quadrilateral is no rectangle
CONTOUR_OFFSET = 0.25  # from the centre of a boundary pixel to the edge, in pixels of its level


@dataclass(frozen=True)
class Region:
    hull: Floats  # (n, 2), in the pixels of the pyramid's level 0
    is_full_image: bool = False

    @cached_property
    def frame(self) -> Floats:
        """The 3×3 map from the region's whitened coordinates to the image.

        A quadrilateral is taken for a rectangle in perspective, and is whitened to a square.
        """
        whitening = compute_whitening(self.hull)
        if len(self.hull) != 4 or self.is_full_image:
            return whitening
        corners = transform_points(invert_transform(whitening), self.hull) @ (1, 1j)
        turns = (1j if (corners[1] / corners[0]).imag > 0 else -1j) ** np.arange(4)
        square = turns * np.exp(1j * np.angle((corners / turns).sum())) * math.sqrt(6)
        source = np.column_stack([square.real, square.imag]).astype(np.float32)
        frame = np.asarray(cv2.getPerspectiveTransform(source, self.hull.astype(np.float32)), np.float64)
        return frame if math.hypot(*frame[2, :2]) < MAX_DEPTH_SLOPE else whitening


def build_full_image_region(pyramid: ImagePyramid) -> Region:
    return Region(build_rectangle(pyramid.width, pyramid.height), is_full_image=True)


@jit_compile
def scale_hull(corners: Array, step: int, left: int, top: int) -> Floats:
    """Map the (n, 2) hull of a contour, found in a window at (left, top) of a coarser level, to level 0."""
    hull = np.empty((len(corners), 2))
    centre_x, centre_y = corners[:, 0].mean(), corners[:, 1].mean()
    for index in range(len(hull)):
        x, y = corners[index, 0], corners[index, 1]
        expansion = CONTOUR_OFFSET / (math.hypot(x - centre_x, y - centre_y) + 1e-9)
        hull[index, 0] = (x + expansion * (x - centre_x) + left) * step
        hull[index, 1] = (y + expansion * (y - centre_y) + top) * step
    return hull
