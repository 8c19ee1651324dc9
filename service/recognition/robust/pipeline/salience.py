"""Which of a photograph's objects it was taken of: the large and central one."""

import math

import cv2
import numpy as np

from service.numeric.geometry import build_rectangle, compute_overlap_area
from service.numeric.types import Floats
from service.recognition.robust.pyramid import ImagePyramid

CENTRE_SIGMA = 0.25  # image sizes
MIN_DOMINANCE = 2.5  # the ratio of saliences at which one object is the subject, and the other is ignored


def compute_salience(hull: Floats, pyramid: ImagePyramid) -> float:
    """Return a convex polygon's area inside the frame, weighted by how near the centre it lies."""
    offset = math.hypot(*((hull.min(0) + hull.max(0)) / (2 * pyramid.width, 2 * pyramid.height) - 0.5))
    area = compute_overlap_area(hull, build_rectangle(pyramid.width, pyramid.height))
    return area * math.exp(-((offset / CENTRE_SIGMA) ** 2) / 2)


def compute_centre_distance(hull: Floats, pyramid: ImagePyramid) -> float:
    """Return the distance from the image's centre, in image sizes; negative if the polygon contains it."""
    return -cv2.pointPolygonTest(
        (hull / (pyramid.width, pyramid.height)).astype(np.float32), (0.5, 0.5), True
    )
