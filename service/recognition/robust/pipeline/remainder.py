"""The part of a query that is left to search, once an object or a background has been located."""

from collections.abc import Iterable

import cv2
import numpy as np

from service.numeric.geometry import (
    build_scaling,
    compute_area,
)
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.verification.result import VerificationResult
from service.recognition.robust.verification.structure import MATCHED

MIN_BACKGROUND_MATCH, MIN_UNEXPLAINED_FRACTION, MAX_UNEXPLAINED_MATCH = 0.5, 0.08, 0.4
MIN_UNEXPLAINED_WINDOW = np.ones((7, 7), np.uint8)  # cells
MIN_BACKGROUND_AREA = 0.7  # of the image
WINDOW_GROWTH = 1.15  # of an outline, since a similar class's may be inexact


def build_object_window(outline: Floats, pyramid: ImagePyramid) -> tuple[Array, float]:
    """Return the mask of a located object, and its bounding box's fraction of the image."""
    centre, mask = outline.mean(0), np.zeros((pyramid.height, pyramid.width), np.uint8)
    cv2.fillConvexPoly(mask, np.rint(centre + WINDOW_GROWTH * (outline - centre)).astype(np.int32), (255,))
    _, _, width, height = cv2.boundingRect(mask)
    return mask, width * height / mask.size


def find_unexplained_area(results: Iterable[VerificationResult], pyramid: ImagePyramid) -> Array | None:
    """Return the mask of what is new, if an example's background was recognised around something else."""
    min_area = MIN_BACKGROUND_AREA * pyramid.width * pyramid.height
    for result in sorted(results, key=lambda each: -each.matched_fraction):
        comparison = result.comparison
        if (
            compute_area(result.outline) > min_area
            and comparison.coverage.metrics.periphery_matched > MIN_BACKGROUND_MATCH
            and comparison.differences.metrics.differing_fraction > MIN_UNEXPLAINED_FRACTION
        ):
            is_unmatched = comparison.structures[0].maps[MATCHED] < MAX_UNEXPLAINED_MATCH
            is_new = cv2.morphologyEx(
                (is_unmatched & comparison.pair.valid_masks[1]).view(np.uint8),
                cv2.MORPH_OPEN,
                MIN_UNEXPLAINED_WINDOW,
            )
            to_image, size = (
                comparison.alignment.to_image @ build_scaling(2),
                (pyramid.width, pyramid.height),
            )
            return cv2.warpPerspective(is_new * np.uint8(255), to_image, size, flags=cv2.INTER_NEAREST)
    return None
