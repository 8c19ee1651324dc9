"""Region proposals on a uniform background: convex hulls of what differs from it.

A convex hull is covariant with affine maps, and is unaffected by holes and by gaps between letters.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np

from service.numeric.geometry import build_scaling, compute_area, fit_parallelogram
from service.numeric.types import Array, Bytes, Floats
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.background import fit_background
from service.recognition.robust.segmentation.foreground import subtract_background, threshold_foreground
from service.recognition.robust.segmentation.region import MIN_REGION_AREA, Region, scale_hull

WORKING_SIDE = 100  # pixels; downscaling to this size also removes most noise
MIN_NOISY_STD = 3.0  # grey levels
SHADOW_THRESHOLD = 0.3  # of the object's mean contrast
MIN_AREA_DIFFERENCE = 0.04  # relative, between two proposals
MAX_FLAT_STD, MAX_PARTLY_FLAT_STD = 2.8, 1.1  # grey levels of residual, beyond noise
MIN_FLAT_BORDER_FRACTION = 0.85
NOISE_ALLOWANCE = 1.2
MIN_SOLIDITY = 0.85
MIN_INNER_FRACTION = 0.5  # of the largest component's area
MIN_COMPONENT_FRACTION = 0.015  # of the largest component's area
MIN_CONTOUR_AREA = 3  # pixels of the working level
MIN_OBJECT_WIDTH = 28  # pixels of the working level, below which a finer level is segmented
MIN_COMPONENT_AREA = 576  # pixels of level 0
MAX_COMPONENT_COUNT = 24
MAX_REFINEMENT_CHANGE = 0.15  # relative change of area
WINDOW_MARGIN = 3  # pixels of the working level


class _Components:
    """The contours of the foreground's connected components, largest first."""

    def __init__(self, contours: list[Array], step: int, origin: tuple[int, int]) -> None:
        self.contours, self.step, self._origin = contours, step, origin
        self.hull = self.compute_hull(np.concatenate(contours)) if contours else None

    def compute_hull(self, points: Array) -> Floats:
        return scale_hull(cv2.convexHull(points)[:, 0], self.step, *self._origin)


class Segmenter:
    """`background` is None if the border is cluttered, and then there are no proposals."""

    def __init__(self, pyramid: ImagePyramid) -> None:
        self._pyramid = pyramid
        self._level = pyramid.select_level_by_side(WORKING_SIDE)
        self.background = fit_background(self._get_pixels(self._level))
        self.is_noisy = self.background is not None and self.background.residual_std > MIN_NOISY_STD

    def propose_regions(self) -> Iterator[Region]:
        """Yield alternative segmentations of one object, the likeliest first."""
        if self.background is None:
            return
        areas: list[float] = []
        for hull in self._generate_hulls():
            area = compute_area(hull)
            if area >= MIN_REGION_AREA and all(
                abs(area / other - 1) > MIN_AREA_DIFFERENCE for other in areas
            ):
                areas.append(area)
                yield Region(hull)

    @cached_property
    def confident_region(self) -> Region | None:
        """The first proposal, if it is surely an object and not the high-contrast part of a smooth image."""
        region = next(self.propose_regions(), None)
        return region if region and (self.is_background_flat() or self._is_isolated(region)) else None

    @cached_property
    def shadowless_hull(self) -> Floats | None:
        """The hull of the high-contrast foreground, without minor components that touch the border."""
        if self.background is None:
            return None
        components = self._segment(SHADOW_THRESHOLD)
        inner = [each for each in components.contours if self._is_inside(components.compute_hull(each))]
        if inner and sum(map(compute_area, inner)) > MIN_INNER_FRACTION * compute_area(
            components.contours[0]
        ):
            return components.compute_hull(np.concatenate(inner))
        return components.hull

    def split_components(self) -> list[Region]:
        """Return a region for each connected component, if there are several."""
        if self.background is None or (self.is_noisy and len(self._components.contours) < 2):
            return []
        components = self._segment_level(max(self._level - 1, 0), None)
        if len(components.contours) < 2:
            return []
        hulls = map(components.compute_hull, components.contours[:MAX_COMPONENT_COUNT])
        return [Region(hull) for hull in hulls if compute_area(hull) >= MIN_COMPONENT_AREA]

    def refine_region(self, region: Region) -> Floats:
        """Return the hull of `confident_region` from the next finer level."""
        if self._pyramid.mask is not None or not self._level:
            return region.hull
        hull = self._segment_level(self._level - 1, region.hull).hull
        if hull is None or abs(compute_area(hull) / compute_area(region.hull) - 1) >= MAX_REFINEMENT_CHANGE:
            return region.hull
        return hull

    @cached_property
    def _components(self) -> _Components:
        return self._segment()

    def _generate_hulls(self) -> Iterator[Floats]:
        if self._pyramid.mask is not None:
            yield cv2.convexHull(cv2.findNonZero(self._pyramid.mask)).reshape(-1, 2).astype(np.float64)
        if (hull := self._components.hull) is not None:
            yield hull
            if len(hull) > 4:  # a card whose corner has the background's colour
                yield fit_parallelogram(hull)
        hull = self._segment(use_low_threshold=True).hull if self.is_noisy else self.shadowless_hull
        if hull is not None:
            yield hull

    def is_background_flat(self) -> bool:
        assert self.background is not None
        pyramid, step = self._pyramid, 2**self._level
        shape = pyramid.height // step, pyramid.width // step
        noise_std = 255 * pyramid.estimate_noise_std(build_scaling(step), shape)
        is_border_flat = self.background.inlier_fraction > MIN_FLAT_BORDER_FRACTION
        max_std = (MAX_FLAT_STD if is_border_flat else MAX_PARTLY_FLAT_STD) + NOISE_ALLOWANCE * noise_std
        return pyramid.mask is not None or self.background.residual_std <= max_std

    def _is_isolated(self, region: Region) -> bool:
        """Return whether the region is one solid component that does not touch the border."""
        largest_area = sum(map(compute_area, self._components.contours[:1])) * self._components.step**2
        return self._is_inside(region.hull) and largest_area > MIN_SOLIDITY * compute_area(region.hull)

    def _is_inside(self, hull: Floats) -> bool:
        step = 2**self._level
        limits = self._pyramid.width - 2 * step, self._pyramid.height - 2 * step
        return bool(hull.min() > step and (hull < limits).all())

    def _get_pixels(self, level: int) -> Bytes:
        return np.atleast_3d(self._pyramid.get_level(level, colour=self._pyramid.has_colour))

    def _segment(self, relative_threshold: float = 0.0, *, use_low_threshold: bool = False) -> _Components:
        components = self._segment_level(self._level, None, relative_threshold, use_low_threshold)
        if (hull := components.hull) is not None and self._level and not self.is_noisy:
            width = min(cv2.minAreaRect(hull.astype(np.float32))[1]) / components.step
            if width < MIN_OBJECT_WIDTH:
                level = max(self._level - math.ceil(math.log2(MIN_OBJECT_WIDTH / max(width, 4))), 0)
                finer = self._segment_level(level, hull, relative_threshold)
                return finer if finer.contours else components
        return components

    def _segment_level(
        self,
        level: int,
        window: Floats | None,
        relative_threshold: float = 0.0,
        use_low_threshold: bool = False,
    ) -> _Components:
        """Segment one level, or only the bounding box of the polygon `window`."""
        assert self.background is not None
        pixels, step = self._get_pixels(level), 2**level
        left = top = 0
        if window is not None:
            margin = WINDOW_MARGIN * 2**self._level
            left, top = np.maximum((window.min(0) - margin) // step, 0).astype(int).tolist()
            right, bottom = ((window.max(0) + margin) // step + 1).astype(int).tolist()
            pixels = np.ascontiguousarray(pixels[top:bottom, left:right])
        step_x, step_y = 2 * step / self._pyramid.width, 2 * step / self._pyramid.height
        surface, noise_std = (
            self.background.surface,
            self.background.residual_std * 2.0 ** (self._level - level),
        )
        difference = subtract_background(pixels, surface, left * step_x - 1, top * step_y - 1, step_x, step_y)
        mask = threshold_foreground(
            difference, noise_std, relative_threshold=relative_threshold, use_low_threshold=use_low_threshold
        )
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        areas = [cv2.contourArea(contour) + len(contour) / 2 for contour in contours]
        min_area = max(MIN_COMPONENT_FRACTION * max(areas, default=0), MIN_CONTOUR_AREA)
        ranked = sorted((-area, index) for index, area in enumerate(areas) if area >= min_area)
        return _Components([contours[index] for _, index in ranked], step, (left, top))
