"""What the query shows where an example has the surroundings of its subject.

The surroundings may be a background, or the rest of the object: the paper around a symbol, or the artwork
around a panel.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.pose import is_pose_plausible
from service.recognition.robust.registration.template import SURROUND_MARGIN, SURROUND_SHAPE, Surround
from service.recognition.robust.verification.structure import compute_ramp

SUBJECT_CLEARANCE = 3.0  # grid pixels around the subject that belong to neither
MIN_GRADIENT = 0.03  # a central difference that is texture
MIN_GRADIENT_COSINE = 0.9
MIN_TEXTURE_COUNT = 30.0  # pixels
MIN_EDGE_STEP, EDGE_RADIUS = 0.04, 3  # of white; grid pixels
SHEET_BORDER_FRACTIONS = (0.2, 0.4)
REPEAT_CORRELATIONS, REPEAT_GAINS = (0.72, 0.88), (0.12, 0.25)  # the second over the example's own
MAX_REPEATED_AREA = 0.33  # of the grid; a larger subject leaves no room for a copy


class SurroundMetrics(NamedTuple):
    has_surround: float = 0.0
    surround_matched: float = 0.0  # the fraction of its texture that the query shows
    surround_blank: float = 0.0  # the fraction of it that is blank in both images
    surround_added: float = 0.0  # the log ratio of the query's texture where it is blank, to the subject's
    extra_marks: float = 0.0  # from 0 to 1: the sheet shows a further copy of the subject's symbols
    frame_edge: float = 0.0  # the fraction of the example's border along which the query has an edge
    frame_outside: float = 0.0  # the fraction of that border that is at or beyond the query's


def compare_surround(surround: Surround | None, pyramid: ImagePyramid, transform: Floats) -> SurroundMetrics:
    """`transform` maps the example's pixels to the query's."""
    if surround is None or not is_pose_plausible(to_image := transform @ surround.to_image, SURROUND_SHAPE):
        return SurroundMetrics()
    query = pyramid.warp_patch(to_image, SURROUND_SHAPE, colour=False)
    noise_std = surround.noise_std + pyramid.estimate_noise_std(to_image, SURROUND_SHAPE)
    in_frame = _find_in_frame(to_image, pyramid.width, pyramid.height)
    matched, blank, added = _compare_gradients(
        surround.grey, query, surround.subject_depth, in_frame, MIN_GRADIENT + 4 * noise_std
    )
    frame_edge, frame_outside = _measure_frame(query, in_frame, MIN_EDGE_STEP + 3 * noise_std)
    # Without a sheet's edge where the example ends, a copy may as well be another object nearby.
    is_sheet = compute_ramp(frame_edge + frame_outside, *SHEET_BORDER_FRACTIONS)
    extra_marks = is_sheet and is_sheet * _find_repeat(surround, query)
    return SurroundMetrics(1.0, matched, blank, added, extra_marks, frame_edge, frame_outside)


def _find_repeat(surround: Surround, query: Floats) -> float:
    """Return how clearly the query repeats the subject at an offset where the example does not."""
    left, top, width, height = cv2.boundingRect((surround.subject_depth > -1).view(np.uint8))
    if not 0 < width * height < MAX_REPEATED_AREA * query.size:
        return 0.0
    symbol = surround.grey[top : top + height, left : left + width]
    in_query, in_example = (
        cv2.matchTemplate(each, symbol, cv2.TM_CCOEFF_NORMED) for each in (query, surround.grey)
    )
    gain = in_query - cv2.dilate(in_example, np.ones((5, 5), np.uint8))
    return float(
        (np.interp(in_query, REPEAT_CORRELATIONS, (0, 1)) * np.interp(gain, REPEAT_GAINS, (0, 1))).max()
    )


@jit_compile
def _find_in_frame(h: Floats, width: int, height: int) -> Array:
    result = np.empty(SURROUND_SHAPE, np.bool_)
    for y in range(SURROUND_SHAPE[0]):
        for x in range(SURROUND_SHAPE[1]):
            scale = 1 / (h[2, 0] * x + h[2, 1] * y + h[2, 2])
            u, v = (
                (h[0, 0] * x + h[0, 1] * y + h[0, 2]) * scale,
                (h[1, 0] * x + h[1, 1] * y + h[1, 2]) * scale,
            )
            result[y, x] = (u >= 0) & (v >= 0) & (u < width) & (v < height)
    return result


@jit_compile
def _compare_gradients(
    template: Floats, query: Floats, subject_depth: Floats, in_frame: Array, min_gradient: float
) -> tuple[float, float, float]:
    """Return `surround_matched`, `surround_blank` and `surround_added`."""
    texture = matched = blank = area = added = own = 0.0
    for y in range(SURROUND_MARGIN + 2, SURROUND_SHAPE[0] - SURROUND_MARGIN - 2):
        for x in range(SURROUND_MARGIN + 2, SURROUND_SHAPE[1] - SURROUND_MARGIN - 2):
            ax, ay = template[y, x + 1] - template[y, x - 1], template[y + 1, x] - template[y - 1, x]
            bx, by = query[y, x + 1] - query[y, x - 1], query[y + 1, x] - query[y - 1, x]
            a, b = math.sqrt(ax * ax + ay * ay), math.sqrt(bx * bx + by * by)
            if subject_depth[y, x] >= -SUBJECT_CLEARANCE:
                own += b * b
            elif in_frame[y, x]:
                area += 1
                added += b * b * (a < min_gradient < b)
                blank += (a < min_gradient) & (b < min_gradient)
                if a > min_gradient:
                    texture += 1
                    matched += ax * bx + ay * by > MIN_GRADIENT_COSINE * a * max(b, min_gradient / 3)
    return matched / (texture + MIN_TEXTURE_COUNT), blank / (area + 1), math.log(added / (own + 1e-6) + 0.01)


@jit_compile
def _measure_frame(query: Floats, in_frame: Array, min_step: float) -> tuple[float, float]:
    side, edge, outside = SURROUND_SHAPE[0], 0, 0
    outer, inner = SURROUND_MARGIN - EDGE_RADIUS, SURROUND_MARGIN + EDGE_RADIUS - 1
    for position in range(SURROUND_MARGIN, side - SURROUND_MARGIN):
        for near, far in ((outer, inner), (side - 1 - outer, side - 1 - inner)):
            outside += int(not in_frame[position, near]) + int(not in_frame[near, position])
            edge += in_frame[position, near] and abs(query[position, near] - query[position, far]) > min_step
            edge += in_frame[near, position] and abs(query[near, position] - query[far, position]) > min_step
    count = 4 * (side - 2 * SURROUND_MARGIN)
    return edge / count, outside / count
