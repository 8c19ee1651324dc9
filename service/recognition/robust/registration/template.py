"""A region of an example, resampled on a canonical grid."""

import math
from functools import cached_property

import cv2
import numpy as np

from service.numeric.geometry import (
    build_scaling,
    compute_signed_distance,
    invert_transform,
    transform_points,
)
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid, compute_grid_step

GRID_SIDE = 120  # pixels of level 0, for a square region
GRID_MULTIPLE = 8  # so that every level halves exactly
ASPECT_EXPONENT, MAX_ASPECT = 0.4, 16  # a long object gets a long grid, but keeps some rows
SUBJECT_MARGIN = 7  # grid pixels of background around a subject
LEVEL_COUNT = 3
SURROUND_SHAPE = (60, 60)
SURROUND_MARGIN = 8  # grid pixels outside the full image


class Template:
    """Level k has pixels 2ᵏ times the size of level 0's. Arrays are float32 from 0 to 1."""

    def __init__(self, pyramid: ImagePyramid, outline: Floats, *, is_full_image: bool) -> None:
        self.is_full_image = is_full_image
        self.to_image, self.shape = build_grid(outline, is_full_image=is_full_image)
        self.from_image = invert_transform(self.to_image)
        self.outline = transform_points(self.from_image, outline)
        self.step = compute_grid_step(self.to_image, self.shape)
        self.grey = build_levels(pyramid.warp_patch(self.to_image, self.shape, colour=False))
        self.colour = warp_colour(pyramid, self.to_image, self.shape) if pyramid.has_colour else None
        self.noise_std = pyramid.estimate_noise_std(self.to_image, self.shape)
        self.depth = compute_signed_distance(self.outline, *self.shape)  # into the object, on level 0
        self.hull_depth = self.depth  # the same without the holes of a mask
        if pyramid.mask is not None:
            alpha = ImagePyramid(pyramid.mask, None, pyramid.to_upload).warp_patch(
                self.to_image, self.shape, colour=False
            )
            distance = cv2.distanceTransform((alpha > 0.5).view(np.uint8), cv2.DIST_L2, 3)
            self.depth = np.minimum(self.depth, np.asarray(distance, np.float32) - np.float32(0.5))
        self.surround = None if is_full_image or pyramid.mask is not None else Surround(pyramid, outline)

    @cached_property
    def area(self) -> int:
        """In pixels of level 0."""
        return max(int(np.count_nonzero(self.depth > 0)), 1)


class Surround:
    """The full image around a subject, on a coarse grid that extends beyond it."""

    def __init__(self, pyramid: ImagePyramid, outline: Floats) -> None:
        step_x = pyramid.width / (SURROUND_SHAPE[1] - 2 * SURROUND_MARGIN)
        step_y = pyramid.height / (SURROUND_SHAPE[0] - 2 * SURROUND_MARGIN)
        self.to_image = np.diag([step_x, step_y, 1]) @ build_scaling(1, *[0.5 - SURROUND_MARGIN] * 2)
        self.grey = pyramid.warp_patch(self.to_image, SURROUND_SHAPE, colour=False)
        self.noise_std = pyramid.estimate_noise_std(self.to_image, SURROUND_SHAPE)
        subject = transform_points(invert_transform(self.to_image), outline)
        self.subject_depth = compute_signed_distance(subject, *SURROUND_SHAPE)


def build_levels(patch: Array) -> list[Floats]:
    levels = [patch]
    while len(levels) < LEVEL_COUNT:
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


def warp_colour(pyramid: ImagePyramid, to_image: Floats, shape: tuple[int, int]) -> Floats:
    """Return level 1 of a grid in RGB. Colour is not compared on level 0."""
    return pyramid.warp_patch(to_image @ build_scaling(2), (shape[0] // 2, shape[1] // 2), colour=True)


def build_grid(outline: Array, *, is_full_image: bool) -> tuple[Floats, tuple[int, int]]:
    """Return the 3×3 map from a grid over the outline's smallest rectangle, and the grid's shape."""
    corners = cv2.boxPoints(cv2.minAreaRect(outline.astype(np.float32))).astype(np.float64)
    axis_x, axis_y = corners[1] - corners[0], corners[3] - corners[0]
    if axis_x[0] * axis_y[1] < axis_x[1] * axis_y[0]:
        axis_x, axis_y = axis_y, axis_x
    aspect = math.hypot(*axis_x) / max(math.hypot(*axis_y), 1e-6)
    aspect = min(max(aspect, 1 / MAX_ASPECT), MAX_ASPECT) ** ASPECT_EXPONENT
    width, height = (GRID_MULTIPLE * round(GRID_SIDE * each / GRID_MULTIPLE) for each in (aspect, 1 / aspect))
    margin = 0 if is_full_image else SUBJECT_MARGIN
    axis_x, axis_y = axis_x / (width - 2 * margin), axis_y / (height - 2 * margin)
    to_image = np.eye(3)
    to_image[:2] = np.column_stack([axis_x, axis_y, corners[0] - (margin - 0.5) * (axis_x + axis_y)])
    return to_image, (height, width)
