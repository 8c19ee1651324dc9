"""Coarse-to-fine alignment of a template with a query."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.numeric.geometry import build_scaling, compute_local_scales, transform_points
from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.homography import refine_homography
from service.recognition.robust.registration.pose import is_pose_plausible
from service.recognition.robust.registration.template import SUBJECT_MARGIN, Template

MIN_NOISY_STD = 0.022  # on level 0; noisier patches need larger cells
NOISY_CORRELATION_FACTOR = 0.6
MARGIN_DEPTH = 0.5 - SUBJECT_MARGIN  # the signed distance down to which the background is compared
INTERIOR_DEPTH = 4.0  # one pixel of level 2
MAX_MARGIN_CORRELATION_LOSS = 0.05
MIN_MARGIN_CORRELATION = 0.4
MAX_MARGIN_SCORE_DIFFERENCE = 0.25
MAX_INVERTED_CORRELATION = -0.7
MAX_EQUAL_CORRELATION_DEFICIT, MIN_STRETCH_DIFFERENCE = 0.04, 0.4  # the second on a log scale


class _Stage(NamedTuple):
    level: int
    cell_side: int
    step_count: int


_STAGES = _Stage(2, 7, 8), _Stage(1, 9, 4)
_NOISY_STAGES = _Stage(2, 24, 8), _Stage(1, 15, 4)


@dataclass(frozen=True, eq=False)
class Alignment:
    template: Template
    to_image: Floats  # 3×3, from level 0 of the template's grid to the query
    depth: Floats  # (height, width): the signed distance into the area that is compared
    is_inverted: bool  # a shape that is dark on light in one image and light on dark in the other
    noise_std: float  # of the query, on level 0
    correlation: float

    @cached_property
    def transform(self) -> Floats:
        """The 3×3 map from the example's pixels to the query's."""
        return self.to_image @ self.template.from_image

    @cached_property
    def outline(self) -> Floats:
        """The compared region, in the query's pixels."""
        return transform_points(self.to_image, self.template.outline)

    @cached_property
    def log_stretch(self) -> float:
        """Of the map from the example to the query, at the template's centre."""
        height, width = self.template.shape
        x, y, _ = self.template.to_image @ (width / 2, height / 2, 1)
        major_scale, minor_scale = compute_local_scales(self.transform, x, y)
        return math.log(major_scale / abs(minor_scale))

    def is_simpler_than(self, other: Alignment) -> bool:
        """A diamond fits equally well in several poses, of which the least sheared is the likeliest."""
        return (
            self.template is other.template
            and self.is_mirrored <= other.is_mirrored
            and self.correlation > other.correlation - MAX_EQUAL_CORRELATION_DEFICIT
            and self.log_stretch < other.log_stretch - MIN_STRETCH_DIFFERENCE
        )

    @cached_property
    def is_mirrored(self) -> bool:
        height, width = self.template.shape
        return compute_local_scales(self.to_image, width / 2, height / 2)[1] < 0


def align_template(
    template: Template, pyramid: ImagePyramid, transform: Floats, min_correlation: float
) -> Alignment | None:
    """Refine `transform`, from the example to the query. Return None if they correlate too little."""
    to_image: Floats = transform @ template.to_image
    if not is_pose_plausible(to_image, template.shape):
        return None
    depth, is_inverted = _select_area(template, pyramid, to_image)
    noise_std = pyramid.estimate_noise_std(to_image, template.shape)
    is_noisy = max(noise_std, template.noise_std) > MIN_NOISY_STD
    correlation = 0.0
    for level, cell_side, step_count in _NOISY_STAGES if is_noisy else _STAGES:
        patch, mask = template.grey[level], depth[:: 2**level, :: 2**level] > 2**level
        to_image, correlation = refine_homography(
            1 - patch if is_inverted else patch,
            mask,
            level,
            pyramid,
            to_image,
            cell_side=cell_side,
            step_count=step_count,
        )
        if correlation < min_correlation * (
            NOISY_CORRELATION_FACTOR if is_noisy else 1
        ) or not is_pose_plausible(to_image, template.shape):
            return None
    return Alignment(template, to_image, depth, is_inverted, noise_std, correlation)


def _select_area(template: Template, pyramid: ImagePyramid, to_image: Floats) -> tuple[Floats, bool]:
    """Include a subject's margin, and so its silhouette, if the query has a similar background."""
    if template.is_full_image:
        return template.depth, False
    coarse = template.grey[2]
    query = pyramid.warp_patch(to_image @ build_scaling(4), coarse.shape, colour=False)
    with_margin = _correlate_inside(coarse, query, template.hull_depth, MARGIN_DEPTH)
    without_margin = _correlate_inside(coarse, query, template.depth, INTERIOR_DEPTH)
    is_inverted = with_margin < MAX_INVERTED_CORRELATION and without_margin < MIN_MARGIN_CORRELATION
    is_similar = with_margin > without_margin - MAX_MARGIN_CORRELATION_LOSS or _is_margin_predicted(
        coarse, query, template.hull_depth
    )
    if is_inverted or (is_similar and with_margin > MIN_MARGIN_CORRELATION):
        return template.hull_depth + np.float32(SUBJECT_MARGIN), is_inverted
    return template.depth, False


@jit_compile
def _is_margin_predicted(template: Floats, query: Floats, depth: Array) -> bool:
    """Return whether the query's margin stands to its interior as the template's does, in standard scores."""
    sums = np.zeros((2, 5))  # (interior, margin) × (1, a, b, a², b²)
    for y in range(template.shape[0]):
        for x in range(template.shape[1]):
            if depth[4 * y, 4 * x] > 0 or -INTERIOR_DEPTH > depth[4 * y, 4 * x] > 2 * MARGIN_DEPTH:
                a, b, row = template[y, x], query[y, x], sums[int(depth[4 * y, 4 * x] < 0)]
                row[0], row[1], row[2], row[3], row[4] = (
                    row[0] + 1,
                    row[1] + a,
                    row[2] + b,
                    row[3] + a * a,
                    row[4] + b * b,
                )
    if min(sums[0, 0], sums[1, 0]) == 0:
        return False
    scores = np.empty(2)
    for side in range(2):
        mean = sums[0, 1 + side] / sums[0, 0]
        std = math.sqrt(max(sums[0, 3 + side] / sums[0, 0] - mean * mean, 0.0) + 1e-4)
        scores[side] = (sums[1, 1 + side] / sums[1, 0] - mean) / std
    return bool(abs(scores[0] - scores[1]) < MAX_MARGIN_SCORE_DIFFERENCE)


@jit_compile
def _correlate_inside(first: Floats, second: Floats, depth: Array, min_depth: float) -> float:
    """Return the correlation coefficient of two patches of level 2, where the level 0 `depth` is enough."""
    count = sum_a = sum_b = sum_aa = sum_bb = sum_ab = 1e-9
    for y in range(first.shape[0]):
        for x in range(first.shape[1]):
            if depth[4 * y, 4 * x] > min_depth:
                a, b = first[y, x], second[y, x]
                count, sum_a, sum_b = count + 1, sum_a + a, sum_b + b
                sum_aa, sum_bb, sum_ab = sum_aa + a * a, sum_bb + b * b, sum_ab + a * b
    variances = max(sum_aa - sum_a**2 / count, 0.0) * max(sum_bb - sum_b**2 / count, 0.0)
    return (sum_ab - sum_a * sum_b / count) / (math.sqrt(variances) + 1e-4 * count)
