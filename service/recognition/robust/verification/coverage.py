"""Where on the template the matched texture lies."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.geometry import compute_area
from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.verification.structure import CONFLICT, MATCHED, TEXTURE

MIN_MATCH_DENSITY = 0.45  # in a 3×3 window of cells
MIN_COMPONENT_FRACTION = 0.2  # of the largest matched component
PERIPHERY_DEPTH = 14.0  # pixels of level 0
CENTRE_RADIUS = 0.28  # of the grid's size


class CoverageMetrics(NamedTuple):
    hull_fraction: float  # the convex hull of the matched texture, over the compared area
    hull_matched: float  # the fraction of the texture inside that hull that matches
    hull_conflict: float  # the fraction of its area with conflicting texture
    centre_matched: float
    periphery_matched: float
    texture_fraction: float  # of the compared area
    worst_window: float  # the unmatched texture of the worst 5×5 cells inside the hull


class Coverage(NamedTuple):
    metrics: CoverageMetrics
    hull: Floats | None  # (n, 2), on level 0 of the grid


def measure_coverage(maps: Array, depth: Floats) -> Coverage:
    """`maps` is the structure comparison of level 1, and `depth` is as in `AlignedPair`."""
    dense = (cv2.blur(maps[MATCHED], (3, 3)) > MIN_MATCH_DENSITY).view(np.uint8)
    contours = cv2.findContours(dense, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(contour) for contour in contours]
    major = [
        each for each, area in zip(contours, areas, strict=True) if area > MIN_COMPONENT_FRACTION * max(areas)
    ]
    hull, hull_mask = None, np.zeros_like(dense)
    if major and compute_area(corners := cv2.convexHull(np.concatenate(major))[:, 0]):
        hull = 4.0 * corners + 1
        cv2.fillConvexPoly(hull_mask, corners, (1,))
    unmatched = cv2.blur((maps[TEXTURE] - maps[MATCHED]) * hull_mask, (5, 5))
    return Coverage(CoverageMetrics(*_sum_zones(maps, hull_mask, depth), float(unmatched.max())), hull)


@jit_compile
def _sum_zones(
    maps: Floats, hull_mask: Array, depth: Floats
) -> tuple[float, float, float, float, float, float]:
    height, width = hull_mask.shape
    sums = np.zeros((4, 4))  # (all, hull, centre, periphery) × (area, texture, matched, conflict)
    for y in range(height):
        for x in range(width):
            if depth[4 * y, 4 * x] <= 0:
                continue
            is_central = math.hypot((x + 0.5) / width - 0.5, (y + 0.5) / height - 0.5) < CENTRE_RADIUS
            zones = True, hull_mask[y, x] > 0, is_central, depth[4 * y, 4 * x] < PERIPHERY_DEPTH
            for zone in range(4):
                if zones[zone]:
                    sums[zone, 0] += 1
                    sums[zone, 1] += maps[TEXTURE, y, x]
                    sums[zone, 2] += maps[MATCHED, y, x]
                    sums[zone, 3] += maps[CONFLICT, y, x]
    overall = sums[0, 2] / (sums[0, 1] + 1)  # the prior for a zone without texture
    return (
        sums[1, 0] / (sums[0, 0] + 1),
        sums[1, 2] / (sums[1, 1] + 1),
        sums[1, 3] / (sums[1, 0] + 1),
        (sums[2, 2] + 3 * overall) / (sums[2, 1] + 3),
        (sums[3, 2] + 3 * overall) / (sums[3, 1] + 3),
        sums[0, 1] / (sums[0, 0] + 1),
    )
