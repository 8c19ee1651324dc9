"""The print on a blank sheet, such as the symbols on a card.

It describes the card better than its outline.
"""

import cv2
import numpy as np

from service.numeric.geometry import build_rectangle, transform_points
from service.numeric.types import Floats
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.region import Region
from service.recognition.robust.segmentation.segmenter import WORKING_SIDE, Segmenter

INSET = 4  # pixels of the rectified sheet that are left out at its edges
MIN_PRINT_AREA, MAX_PRINT_AREA = 0.01, 0.8  # of the sheet


def find_print_region(pyramid: ImagePyramid, quadrilateral: Floats) -> Region | None:
    """Return None unless the border of the (4, 2) `quadrilateral` is uniform and it has print inside."""
    corners = build_rectangle(WORKING_SIDE + 2 * INSET, WORKING_SIDE + 2 * INSET) - INSET
    to_image = np.asarray(
        cv2.getPerspectiveTransform(corners.astype(np.float32), quadrilateral.astype(np.float32)), np.float64
    )
    sheet = pyramid.warp_patch(to_image, (WORKING_SIDE, WORKING_SIDE), colour=pyramid.has_colour)
    hull = Segmenter(ImagePyramid(cv2.convertScaleAbs(sheet, alpha=255), None, np.eye(3))).shadowless_hull
    if (
        hull is None
        or not MIN_PRINT_AREA < cv2.contourArea(hull.astype(np.float32)) / WORKING_SIDE**2 < MAX_PRINT_AREA
    ):
        return None
    return Region(transform_points(to_image, hull))
