"""The quadrilateral that straight edges bound, such as a cover in clutter, whatever its colours.

Edge pixels vote for lines near their own orientation (a Hough transform). Any two pairs of roughly parallel
lines form a candidate, which is scored by the length of its sides that lies on edges.
"""

import math

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.contours import WORKING_SIDE, compute_edge_support

CANNY_THRESHOLDS = (16, 40)  # of the Sobel gradient, which is about 3 times a step's height
ANGLE_COUNT, VOTE_RADIUS = 120, 3  # bins over half a turn
LINE_COUNT, MIN_VOTE_COUNT = 28, 20
PEAK_WINDOW = np.ones((5, 5), np.uint8)
FIT_DISTANCE, SUPPORT_DISTANCE, MIN_NORMAL_COSINE = 2.0, 1.5, 0.93  # of an edge pixel from its line
MIN_PARALLEL_COSINE, MAX_CORNER_COSINE = 0.93, 0.5
MIN_SIDE_SUPPORT, MIN_SUPPORT = 0.6, 0.82  # fractions of one side and of the perimeter
MIN_STEP_SUPPORT = 0.7  # a line inside a texture has edge pixels, but is no step between two regions
MAX_PANEL_SLOPE = 0.05
GAP_PENALTY = 2.0  # for each unsupported pixel of the perimeter
MIN_AREA_FRACTION, MAX_AREA_FRACTION, MAX_ASPECT = 0.08, 0.8, 3.5
MAX_CENTRE_OFFSET = 0.3  # in image sizes
CORNER_MARGIN = 0.06  # of the image's diagonal, by which the frame may cut off a corner

_ANGLES = np.arange(ANGLE_COUNT, dtype=np.float32) * np.pi / ANGLE_COUNT
_COSINES, _SINES = np.cos(_ANGLES), np.sin(_ANGLES)
_WRAPPED_ANGLES = (np.arange(-VOTE_RADIUS, 2 * ANGLE_COUNT + VOTE_RADIUS + 1) % ANGLE_COUNT).astype(np.uint32)


def find_quadrilateral(pyramid: ImagePyramid) -> Floats | None:
    """Return the (4, 2) corners of the best supported large, central quadrilateral."""
    level = pyramid.select_level_by_side(WORKING_SIDE)
    pixels = pyramid.get_level(level, colour=pyramid.has_colour)
    height, width = pixels.shape[:2]
    gradients = cv2.Sobel(pixels, cv2.CV_16S, 1, 0), cv2.Sobel(pixels, cv2.CV_16S, 0, 1)
    edges = cv2.Canny(*gradients, *CANNY_THRESHOLDS)
    points = _list_edge_points(edges, *(each.reshape(height, width, -1) for each in gradients))
    radius = math.ceil(math.hypot(width, height) / 2) + 1
    votes = _vote_for_lines(points, np.arctan2(-points[:, 3], -points[:, 2]) + np.pi, radius)
    peaks = np.argwhere((votes == cv2.dilate(votes, PEAK_WINDOW)) & (votes >= MIN_VOTE_COUNT))
    peaks = peaks[np.argsort(-votes[tuple(peaks.T)], kind="stable")[:LINE_COUNT]]
    lines = np.column_stack([_COSINES[peaks[:, 0]], _SINES[peaks[:, 0]], peaks[:, 1] - radius])
    corners = _select_corners(lines, _fit_lines(lines, points, radius), width, height)
    if not len(corners) or _is_panel(corners):
        return None
    corners = cv2.convexHull((corners + np.array([width, height]) / 2).astype(np.float32))[:, 0]
    support = compute_edge_support(np.atleast_3d(pixels), np.rint(corners).astype(np.int32))
    return corners.astype(np.float64) * 2**level if support >= MIN_STEP_SUPPORT else None


def _is_panel(corners: Floats) -> bool:
    """The panels of a scan are parallel to its edges, and an object in a photograph seldom is."""
    sides = np.abs(corners - np.roll(corners, 1, axis=0))
    return bool(np.count_nonzero(sides.min(1) < MAX_PANEL_SLOPE * sides.max(1)) >= 3)


@jit_compile
def _list_edge_points(edges: Array, gradient_x: Array, gradient_y: Array) -> Floats:
    """Return (n, 4) rows: x and y from the image's centre, and the strongest channel's unit normal."""
    height, width, channels = gradient_x.shape
    points, count = np.empty((height * width, 4), np.float32), 0
    for y in range(height):
        for x in range(width):
            if edges[y, x]:
                length, normal_x, normal_y = 1e-6, 0.0, 0.0
                for channel in range(channels):
                    u, v = np.float64(gradient_x[y, x, channel]), np.float64(gradient_y[y, x, channel])
                    if u * u + v * v > length * length:
                        length, normal_x, normal_y = math.sqrt(u * u + v * v), u, v
                points[count, 0], points[count, 1] = x - width / 2, y - height / 2
                points[count, 2], points[count, 3] = normal_x / length, normal_y / length
                count += 1
    return points[:count]


@jit_compile
def _vote_for_lines(points: Floats, directions: Array, radius: int) -> Floats:
    """Return (ANGLE_COUNT, 2 · radius + 2) votes, by normal and by distance from the centre."""
    votes = np.zeros((ANGLE_COUNT, 2 * radius + 2), np.float32)
    for point in range(len(points)):
        nearest = int(directions[point] * np.float32(ANGLE_COUNT / np.pi) + np.float32(0.5))
        for offset in range(2 * VOTE_RADIUS + 1):
            angle = _WRAPPED_ANGLES[np.uint64(nearest + offset)]
            distance = (
                points[point, 0] * _COSINES[angle] + points[point, 1] * _SINES[angle] + np.float32(radius)
            )
            below, fraction = np.uint32(np.int32(distance)), distance - np.floor(distance)
            votes[angle, below] += np.float32(1) - fraction
            votes[angle, below + np.uint32(1)] += fraction
    return votes


@jit_compile
def _fit_lines(lines: Floats, points: Floats, radius: int) -> Array:
    """Refit the (n, 3) lines, normal and distance, in place. Return the cumulative support along each."""
    support = np.zeros((len(lines), 2 * radius + 2), np.int32)
    for index, line in enumerate(lines):
        for is_fitting in (True, False):
            count = sum_t = sum_d = sum_tt = sum_td = 1e-6
            a, b, c = line[0], line[1], line[2]
            for point in points:
                distance = a * point[0] + b * point[1] - c
                if abs(distance) < FIT_DISTANCE and abs(a * point[2] + b * point[3]) > MIN_NORMAL_COSINE:
                    t = a * point[1] - b * point[0]
                    count, sum_t, sum_d = count + 1, sum_t + t, sum_d + distance
                    sum_tt, sum_td = sum_tt + t * t, sum_td + t * distance
                    if not is_fitting and abs(distance) < SUPPORT_DISTANCE:
                        support[index, int(t + radius)] = support[index, int(t + radius) + 1] = 1
            if is_fitting:
                slope = (sum_td - sum_t * sum_d / count) / (sum_tt - sum_t**2 / count + count)
                norm = math.sqrt(1 + slope**2)
                line[0], line[1] = (a + slope * b) / norm, (b - slope * a) / norm
                line[2] = (c + (sum_d - slope * sum_t) / count) / norm
        for position in range(1, support.shape[1]):
            support[index, position] += support[index, position - 1]
    return support


@jit_compile
def _select_corners(lines: Floats, support: Array, width: int, height: int) -> Floats:
    """Return the best candidate's (4, 2) corners, or (0, 2) if there is none."""
    count, margin = len(lines), CORNER_MARGIN * math.hypot(width, height)
    crossings, cosines = np.zeros((count, count, 3)), np.ones((count, count))  # x, y, position along the line
    for first in range(count):
        for second in range(count):
            (a, b, c), (d, e, f) = lines[first], lines[second]
            cosines[first, second] = abs(a * d + b * e)
            if cosines[first, second] < MAX_CORNER_COSINE:
                x, y = (c * e - b * f) / (a * e - b * d), (a * f - c * d) / (a * e - b * d)
                crossings[first, second, 0], crossings[first, second, 1] = x, y
                crossings[first, second, 2] = a * y - b * x
                if abs(x) > width / 2 + margin or abs(y) > height / 2 + margin:
                    cosines[first, second] = MAX_CORNER_COSINE
    best, corners, best_score = np.empty((4, 2)), np.empty((4, 2)), 0.0
    for first in range(count):
        for third in range(first + 1, count):
            if cosines[first, third] < MIN_PARALLEL_COSINE:
                continue
            for second in range(first + 1, count):
                if max(cosines[first, second], cosines[third, second]) >= MAX_CORNER_COSINE:
                    continue
                for fourth in range(second + 1, count):
                    if (
                        cosines[second, fourth] >= MIN_PARALLEL_COSINE
                        and max(cosines[first, fourth], cosines[third, fourth]) < MAX_CORNER_COSINE
                    ):
                        score = _score_sides((first, second, third, fourth), crossings, support, corners)
                        if score > best_score and _is_large_and_central(corners, width, height):
                            best, corners, best_score = corners, best, score
    return best[: 4 * (best_score > 0)]


@jit_compile
def _score_sides(
    sides: tuple[int, int, int, int], crossings: Floats, support: Array, corners: Floats
) -> float:
    """Write the corners, and return the supported length less a penalty, or 0 if the sides do not qualify."""
    last = support.shape[1] - 1
    perimeter = supported = longest = 0.0
    shortest = float(last)
    for side in range(4):
        line = sides[side]
        start, end = crossings[line, sides[(side + 3) % 4]], crossings[line, sides[(side + 1) % 4]]
        first, second = min(max(int(start[2] + last / 2), 0), last), min(max(int(end[2] + last / 2), 0), last)
        length, on_edge = abs(end[2] - start[2]), abs(support[line, second] - support[line, first])
        if on_edge < MIN_SIDE_SUPPORT * length:
            return 0.0
        corners[side, 0], corners[side, 1] = end[0], end[1]
        perimeter, supported = perimeter + length, supported + on_edge
        shortest, longest = min(shortest, length), max(longest, length)
    is_qualified = supported > MIN_SUPPORT * perimeter and longest < MAX_ASPECT * shortest
    return supported - GAP_PENALTY * (perimeter - supported) if is_qualified else 0.0


@jit_compile
def _is_large_and_central(corners: Floats, width: int, height: int) -> bool:
    (x0, y0), (x1, y1), (x2, y2), (x3, y3) = corners[0], corners[1], corners[2], corners[3]
    area = abs((x2 - x0) * (y3 - y1) - (x3 - x1) * (y2 - y0)) / 2
    offset = math.hypot((x0 + x1 + x2 + x3) / width, (y0 + y1 + y2 + y3) / height) / 4
    return bool(
        MIN_AREA_FRACTION < area / (width * height) < MAX_AREA_FRACTION and offset < MAX_CENTRE_OFFSET
    )
