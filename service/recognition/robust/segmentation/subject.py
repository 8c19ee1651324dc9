"""The object that an example was taken of, as opposed to its background."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.geometry import compute_area, compute_overlap_area, fit_parallelogram, simplify_polygon
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.contours import WORKING_SIDE, find_contour_regions
from service.recognition.robust.segmentation.edges import find_edge_region
from service.recognition.robust.segmentation.quadrilateral import find_quadrilateral
from service.recognition.robust.segmentation.region import MIN_REGION_AREA, Region
from service.recognition.robust.segmentation.segmenter import Segmenter

MAX_CLEAN_EXCESS, MAX_PARALLELOGRAM_EXCESS = 1.04, 1.12  # area of the enclosing parallelogram over the hull's
MAX_SHADOWLESS_AREA = 0.85  # of the first hull's area
MIN_SHADOWLESS_ENERGY = 0.85  # of the image's edge energy
MAX_SUBJECT_AREA_FRACTION = 0.6  # of the image; a larger uncertain hull is the image's own artwork
MAX_EDGE_REGION_AREA, MIN_EDGE_REGION_ENERGY = 0.93, 0.75  # the same two, for the hull of the sharp edges
MIN_EDGE_SUPPORT = 0.75
MIN_AREA_FRACTION, MIN_QUADRILATERAL_AREA_FRACTION = 0.02, 0.06
MIN_CONTOUR_ENERGY = 0.65
MAX_CENTRE_OFFSET = 0.5  # of the half diagonal
QUADRILATERAL_TOLERANCE = 0.05  # relative area that straightening the hull may add
MAX_PART_FRACTION = 0.4  # of a quadrilateral's area and edge energy
MIN_ENCLOSED_FRACTION = 0.75
HULL_MARGIN = 2  # pixels of the working level


class _Candidate(NamedTuple):
    outline: Floats
    energy: float  # the fraction of the image's edge energy inside it
    is_large_quadrilateral: bool


def find_subject(pyramid: ImagePyramid) -> Region | None:
    """Return the object's region, or None if the whole image is the object.

    On a uniform background it is the foreground, unless a smaller region holds nearly all edges, so that the
    rest is shadow. Otherwise it is a quadrilateral, or a central, well-bounded region that holds most edges.
    """
    segmenter = Segmenter(pyramid)
    region = segmenter.confident_region
    if region and (
        pyramid.mask is not None or segmenter.is_noisy or _is_parallelogram(region.hull, MAX_CLEAN_EXCESS)
    ):
        return Region(segmenter.refine_region(region))
    edge_energy, edge_region = _EdgeEnergy(pyramid), find_edge_region(pyramid)
    max_area = MAX_SHADOWLESS_AREA * compute_area(region.hull) if region else math.inf
    candidates = [
        each
        for each in _find_candidates(pyramid, edge_energy)
        if compute_area(each.outline) < max_area
        and (edge_region is None or _is_enclosing(each.outline, edge_region.hull))
    ]
    for each in candidates:
        if len(each.outline) == 4 and each.energy >= MIN_CONTOUR_ENERGY:
            return Region(each.outline)
    is_uncertain = region is None or not (segmenter.is_background_flat() or _is_parallelogram(region.hull))
    if is_uncertain and (corners := _select_quadrilateral(pyramid, candidates, edge_energy)) is not None:
        return Region(corners)
    image_area = pyramid.width * pyramid.height
    hull = _select_foreground(segmenter, edge_energy, image_area)
    max_area = (
        MAX_SUBJECT_AREA_FRACTION * image_area if hull is None else MAX_EDGE_REGION_AREA * compute_area(hull)
    )
    if (
        edge_region
        and compute_area(edge_region.hull) < max_area
        and edge_energy.compute_fraction_inside(edge_region.hull) >= MIN_EDGE_REGION_ENERGY
    ):
        return edge_region
    if hull is not None:
        return Region(hull)
    return next((Region(each.outline) for each in candidates if each.energy >= MIN_CONTOUR_ENERGY), None)


def _select_foreground(segmenter: Segmenter, edge_energy: _EdgeEnergy, image_area: int) -> Floats | None:
    """Return the hull of what differs from a uniform background, without shadows if they are distinct."""
    region, hull = segmenter.confident_region, segmenter.shadowless_hull
    max_area = (
        MAX_SHADOWLESS_AREA * compute_area(region.hull) if region else MAX_SUBJECT_AREA_FRACTION * image_area
    )
    if (
        hull is not None
        and MIN_REGION_AREA < compute_area(hull) < max_area
        and (region is None or not _is_parallelogram(region.hull) or _is_parallelogram(hull))
        and edge_energy.compute_fraction_inside(hull) >= MIN_SHADOWLESS_ENERGY
    ):
        region = Region(hull)
    return segmenter.refine_region(region) if region else None


def _is_enclosing(outer: Floats, inner: Floats) -> bool:
    return compute_overlap_area(outer, inner) >= MIN_ENCLOSED_FRACTION * compute_area(inner)


def _select_quadrilateral(
    pyramid: ImagePyramid, candidates: list[_Candidate], edge_energy: _EdgeEnergy
) -> Floats | None:
    """A level set has the more exact outline, but may be a minor part of what straight edges enclose."""
    level_set = next((each for each in candidates if each.is_large_quadrilateral), None)
    corners = find_quadrilateral(pyramid)
    if level_set is None or corners is None:
        return level_set.outline if level_set else corners
    is_part = compute_area(level_set.outline) < MAX_PART_FRACTION * compute_area(
        corners
    ) and level_set.energy < MAX_PART_FRACTION * edge_energy.compute_fraction_inside(corners)
    return corners if is_part else level_set.outline


def _find_candidates(pyramid: ImagePyramid, edge_energy: _EdgeEnergy) -> Iterator[_Candidate]:
    for region, edge_support, area_fraction in find_contour_regions(pyramid, is_thorough=True):
        offset = math.hypot(*(2 * region.frame[:2, 2] / (pyramid.width, pyramid.height) - 1)) / math.sqrt(2)
        if (
            edge_support >= MIN_EDGE_SUPPORT
            and area_fraction >= MIN_AREA_FRACTION
            and offset <= MAX_CENTRE_OFFSET
        ):
            outline = simplify_polygon(region.hull, QUADRILATERAL_TOLERANCE)
            is_large_quadrilateral = len(outline) == 4 and area_fraction >= MIN_QUADRILATERAL_AREA_FRACTION
            yield _Candidate(outline, edge_energy.compute_fraction_inside(outline), is_large_quadrilateral)


def _is_parallelogram(hull: Floats, max_excess: float = MAX_PARALLELOGRAM_EXCESS) -> bool:
    return compute_area(fit_parallelogram(hull)) < max_excess * compute_area(hull)


class _EdgeEnergy:
    """The squared gradient magnitude."""

    def __init__(self, pyramid: ImagePyramid) -> None:
        self._level = pyramid.select_level_by_side(WORKING_SIDE)
        gradient_x, gradient_y = cv2.spatialGradient(pyramid.get_level(self._level, colour=False))
        self._energy: Array = gradient_x.astype(np.float32) ** 2 + gradient_y.astype(np.float32) ** 2

    def compute_fraction_inside(self, hull: Floats) -> float:
        mask, corners = (
            np.zeros(self._energy.shape, np.uint8),
            np.rint(hull / 2**self._level).astype(np.int32),
        )
        cv2.polylines(cv2.fillConvexPoly(mask, corners, (1,)), [corners], True, (1,), 2 * HULL_MARGIN + 1)
        return float(self._energy.sum(where=mask.view(bool)) / (self._energy.sum() + 1e-9))
