"""Homographies as 3×3 matrices and convex polygons as (corners, 2) arrays.

Pixel centres are whole numbers.
"""

import math

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats

MAX_CORNERS = 24


def build_scaling(factor: float, x: float = 0.0, y: float = 0.0) -> Floats:
    return np.array([[factor, 0.0, x], [0.0, factor, y], [0.0, 0.0, 1.0]])


def build_rotation(angle: float, *, mirrored: bool) -> Floats:
    """Return a rotation, after a reflection of y if `mirrored`."""
    cos, sin, reflection = math.cos(angle), math.sin(angle), -1.0 if mirrored else 1.0
    return np.array([[cos, -sin * reflection, 0.0], [sin, cos * reflection, 0.0], [0.0, 0.0, 1.0]])


def invert_transform(transform: Floats) -> Array:
    return cv2.invert(transform)[1]


def transform_points(transform: Floats, points: Array) -> Floats:
    return np.asarray(cv2.perspectiveTransform(np.asarray(points, np.float64)[None], transform)[0])


def build_rectangle(width: float, height: float) -> Floats:
    """The outer corners of an image, clockwise from the top left."""
    right, bottom = width - 0.5, height - 0.5
    return np.array([[-0.5, -0.5], [right, -0.5], [right, bottom], [-0.5, bottom]])


def compute_area(polygon: Array) -> float:
    return cv2.contourArea(polygon.astype(np.float32))


def compute_overlap_area(first: Array, second: Array) -> float:
    """The area that two convex polygons share."""
    return cv2.intersectConvexConvex(first.astype(np.float32), second.astype(np.float32))[0]


def simplify_polygon(hull: Floats, tolerance: float = 0.025) -> Floats:
    """Return a quadrilateral if it adds at most `tolerance` to the area, else at most MAX_CORNERS corners."""
    corners = hull.astype(np.float32)
    if len(corners) > 4:
        quadrilateral = cv2.approxPolyN(corners, 4, ensure_convex=True).reshape(-1, 2)
        if compute_area(quadrilateral) < (1 + tolerance) * compute_area(hull):
            return quadrilateral.astype(np.float64)
    tolerance = cv2.arcLength(corners, closed=True) / 1000
    while len(simple := cv2.approxPolyDP(corners, tolerance, closed=True)) > MAX_CORNERS:
        tolerance *= 1.5
    return simple[:, 0].astype(np.float64) if len(simple) > 2 else hull[:MAX_CORNERS]


@jit_compile
def compute_fraction_inside(points: Floats, polygon: Floats) -> float:
    """Return the fraction of the (n, 2) points that lie inside a convex polygon."""
    inside_count = 0
    for point in range(len(points)):
        is_left = is_right = True
        for corner in range(len(polygon)):
            x0, y0 = polygon[corner - 1, 0], polygon[corner - 1, 1]
            cross = (polygon[corner, 0] - x0) * (points[point, 1] - y0)
            cross -= (polygon[corner, 1] - y0) * (points[point, 0] - x0)
            is_left, is_right = is_left and cross >= 0, is_right and cross <= 0
            if not (is_left or is_right):
                break
        inside_count += is_left or is_right
    return inside_count / max(len(points), 1)


@jit_compile
def compute_local_scales(transform: Floats, x: float, y: float) -> tuple[float, float]:
    """Return the Jacobian's singular values at (x, y). The smaller is negative for a reflection."""
    t = transform
    depth = t[2, 0] * x + t[2, 1] * y + t[2, 2]
    u, v = (t[0, 0] * x + t[0, 1] * y + t[0, 2]) / depth, (t[1, 0] * x + t[1, 1] * y + t[1, 2]) / depth
    a, b = (t[0, 0] - u * t[2, 0]) / depth, (t[0, 1] - u * t[2, 1]) / depth
    c, d = (t[1, 0] - v * t[2, 0]) / depth, (t[1, 1] - v * t[2, 1]) / depth
    rotation, reflection = math.hypot(a + d, c - b) / 2, math.hypot(a - d, c + b) / 2
    return rotation + reflection, rotation - reflection


def compute_whitening(polygon: Array) -> Floats:
    """The map from a frame in which the polygon's area has zero mean and unit covariance, onto the polygon.

    The frame's x axis lies along the polygon. Two affine views' frames differ by a rotation or reflection.
    """
    moments = cv2.moments(polygon.astype(np.float32))
    mass = moments["m00"]
    xx, xy, yy = moments["mu20"] / mass, moments["mu11"] / mass, moments["mu02"] / mass
    angle, anisotropy = math.atan2(2 * xy, xx - yy) / 2, math.hypot((xx - yy) / 2, xy)
    long, short = math.sqrt((xx + yy) / 2 + anisotropy), math.sqrt(max((xx + yy) / 2 - anisotropy, 1e-3))
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array(
        [
            [cos * long, -sin * short, moments["m10"] / mass],
            [sin * long, cos * short, moments["m01"] / mass],
            [0.0, 0.0, 1.0],
        ]
    )


@jit_compile
def compute_signed_distance(polygon: Floats, height: int, width: int) -> Floats:
    """Return each pixel's (height, width) distance into a convex polygon, negative outside it."""
    result = np.full((height, width), 1e6, np.float32)
    centre_x, centre_y = polygon[:, 0].mean(), polygon[:, 1].mean()
    for corner in range(len(polygon)):
        x0, y0 = polygon[corner, 0], polygon[corner, 1]
        normal_x, normal_y = y0 - polygon[corner - 1, 1], polygon[corner - 1, 0] - x0
        length = math.copysign(
            math.hypot(normal_x, normal_y) + 1e-9, normal_x * (centre_x - x0) + normal_y * (centre_y - y0)
        )
        slope = np.float32(normal_x / length)
        for y in range(height):
            start = np.float32((normal_y * (y - y0) - normal_x * x0) / length)
            for x in range(width):
                result[y, x] = min(result[y, x], start + slope * np.float32(x))
    return result


@jit_compile
def fit_parallelogram(hull: Floats) -> Floats:
    """Return the (4, 2) smallest parallelogram around a convex hull.

    Two of its sides lie along the hull's.
    """
    count = len(hull)
    strips = np.empty((count, 4))  # a side's normal, and the hull's extent along it
    for side in range(count):
        x, y = hull[side, 1] - hull[side - 1, 1], hull[side - 1, 0] - hull[side, 0]
        low, high = 1e18, -1e18
        for corner in range(count):
            projection = x * hull[corner, 0] + y * hull[corner, 1]
            low, high = min(low, projection), max(high, projection)
        strips[side, 0], strips[side, 1], strips[side, 2], strips[side, 3] = x, y, low, high
    min_area, corners = 1e18, np.zeros((4, 2))
    for first in strips:
        for second in strips:
            cross = first[0] * second[1] - first[1] * second[0]
            area = (first[3] - first[2]) * (second[3] - second[2]) / max(cross, 1e-6)
            if cross > 1e-6 and area < min_area:
                min_area = area
                for corner in range(4):
                    a, b = first[2 + (corner + 1) // 2 % 2], second[2 + corner // 2]
                    corners[corner, 0] = (a * second[1] - b * first[1]) / cross
                    corners[corner, 1] = (b * first[0] - a * second[0]) / cross
    return corners
