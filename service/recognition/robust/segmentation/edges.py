"""The hull of an image's sharp edges, on a background that is smooth but need not be evenly lit."""

import cv2
import numpy as np

from service.numeric.geometry import compute_area
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.region import MIN_REGION_AREA, Region, scale_hull

WORKING_SIDE = 160  # pixels
CANNY_FRACTIONS = (0.12, 0.3)  # of the strongest gradient inside the border
MIN_GRADIENT = 20  # of the Sobel operator, which gives about 3 times a step's height
BORDER_FRACTION = 0.025  # of each side; edges there belong to the crop or to the sheet


def find_edge_region(pyramid: ImagePyramid) -> Region | None:
    """Return None if edges reach the border, as they do in clutter and in noise."""
    level = pyramid.select_level_by_side(WORKING_SIDE)
    pixels = pyramid.get_level(level, colour=pyramid.has_colour)
    top, left = (int(BORDER_FRACTION * side) + 1 for side in pixels.shape[:2])
    if min(pixels.shape[:2]) < 8:
        return None
    gradients = [cv2.Sobel(pixels[top:-top, left:-left], cv2.CV_16S, *order) for order in ((1, 0), (0, 1))]
    peak = max(cv2.norm(each, cv2.NORM_INF) for each in gradients)
    low, high = (each * peak for each in CANNY_FRACTIONS)
    if (
        peak < MIN_GRADIENT
        or any(  # in clutter, three rows nearly always suffice
            cv2.Canny(gradients[0][rows], gradients[1][rows], high, high, L2gradient=True)[1].any()
            for rows in (np.s_[:3], np.s_[-3:])
        )
    ):
        return None
    edges = cv2.Canny(gradients[0], gradients[1], low, high, L2gradient=True)
    if any(map(np.any, (edges[1], edges[-2], edges[:, 1], edges[:, -2]))):
        return None
    if (points := cv2.findNonZero(edges)) is None:
        return None
    hull = scale_hull(cv2.convexHull(points).reshape(-1, 2), 2**level, left, top)
    return Region(hull) if compute_area(hull) >= MIN_REGION_AREA else None
