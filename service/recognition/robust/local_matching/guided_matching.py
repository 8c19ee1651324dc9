"""Guided matching: alternately fit a homography, and match features where its prediction is certain enough.

The index need only supply the seed; all other matches are found by position, so weak ones count too.
Fits use coordinates that are centred on the seed, in units of `UNIT` pixels.
"""

from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.local_features.codebook import DESCRIPTOR_NORM
from service.recognition.robust.local_features.extractor import LocalFeatures
from service.recognition.robust.local_matching.intrinsics import compute_descriptor_dot

UNIT = 100.0
CELL_SIDE = 16  # pixels
MAX_ROUND_COUNT = 9
MIN_SCORE_RATIO, MIN_SCORE_GAIN = 1.08, 0.5  # what a round must add for another to run
MIN_SIMILARITY = 0.45
MIN_MATCH_WEIGHT, SIMILARITY_SLOPE = 0.1, 3.0
SHAPE_TOLERANCE = 0.6  # relative difference between a feature's frame and its predicted one
POSITION_STD, POSITION_STD_PER_SIGMA = 0.8, 0.2  # standard error of a feature's centre, in pixels
AXIS_STD = 0.12  # relative standard error of a frame's axes
PERSPECTIVE_STD = 0.015  # prior standard deviation of the homography's last row
MAX_SEARCH_RADIUS = 20.0  # pixels
MAX_POSITION_STD_PER_SIGMA = 2.0
SEARCH_SIGMAS = 2.7
MIN_PROJECTIVE_DEPTH, MIN_FRAME_AREA = 0.2, 0.7


class GriddedFeatures(NamedTuple):
    """A query's features, with a grid for lookup by position."""

    frames: Floats  # in the order of the grid's cells
    descriptors: Array
    starts: Array  # (rows × columns + 1,) where each cell's frames start
    order: Array  # each frame's index among the features
    column_count: int


def build_feature_grid(features: LocalFeatures) -> GriddedFeatures:
    x, y = (features.frames[:, :2].T / CELL_SIDE).astype(np.int64)
    column_count, row_count = int(x.max(initial=0)) + 1, int(y.max(initial=0)) + 1
    cells = y * column_count + x
    starts, order = (
        np.r_[0, np.bincount(cells, minlength=row_count * column_count).cumsum()],
        np.argsort(cells),
    )
    return GriddedFeatures(features.frames[order], features.descriptors[order], starts, order, column_count)


@jit_compile
def run_guided_matching(
    query: GriddedFeatures, example: LocalFeatures, seeds: Floats
) -> tuple[Floats, Array, Floats]:
    """From `seeds`, (n, 12) rows of an example's frame and then the query's, find every agreeing match.

    Returns the homography's eight parameters about the first seed, the (example's, query's) feature
    indices of each match, and each match's similarity and closeness to the fit.
    """
    size = len(example.frames)
    matches, weights = np.empty((size, 12), np.float32), np.empty(size, np.float32)
    pairs, quality = np.empty((size, 2), np.int64), np.empty((size, 2), np.float32)
    origin, parameters, covariance = seeds[0], np.empty(8), np.empty((8, 8))
    _fit_homography(seeds, np.ones(len(seeds), np.float32), origin, parameters, covariance)
    count, inlier_score = 0, 0.0
    for _ in range(MAX_ROUND_COUNT):
        count = _find_matches(query, example, origin, parameters, covariance, pairs, quality)
        previous_score, inlier_score = inlier_score, 0.0
        for match in range(count):
            weights[match] = compute_match_weight(quality[match], MIN_MATCH_WEIGHT)
            inlier_score += weights[match]
            for column in range(6):
                matches[match, column] = example.frames[pairs[match, 0], column]
                matches[match, 6 + column] = query.frames[pairs[match, 1], column]
            pairs[match, 1] = query.order[pairs[match, 1]]
        if count < 2:
            break
        _fit_homography(matches, weights[:count], origin, parameters, covariance)
        if inlier_score < MIN_SCORE_RATIO * previous_score + MIN_SCORE_GAIN:
            break
    return parameters, pairs[:count], quality[:count]


@jit_compile
def compute_match_weight(quality: Floats, min_weight: float) -> float:
    """`quality` is a match's descriptor similarity and its closeness to the fit."""
    return float(quality[1] * min(1.0, min_weight + SIMILARITY_SLOPE * (quality[0] - MIN_SIMILARITY)))


def build_homography(parameters: Floats, origin: Floats) -> Floats:
    """Return the result of `run_guided_matching` as a 3×3 map between the two working images."""
    before = np.array([[1, 0, -origin[0]], [0, 1, -origin[1]], [0, 0, UNIT]])
    after = np.array([[UNIT, 0, origin[6]], [0, UNIT, origin[7]], [0, 0, 1]])
    matrix: Floats = after @ np.append(parameters, 1).reshape(3, 3) @ before
    return matrix


@jit_compile
def _fit_homography(
    matches: Floats, weights: Floats, origin: Floats, parameters: Floats, covariance: Floats
) -> None:
    """Weighted least squares on centres and axes. Writes the parameters and their covariance."""
    for i in range(8):
        parameters[i] = 0
        for j in range(8):
            covariance[i, j] = 0
        covariance[i, i] = 1e-6 if i < 6 else PERSPECTIVE_STD**-2
    totals, count = np.zeros(8), len(weights)
    for match in range(count):
        u, v = (matches[match, 0] - origin[0]) / UNIT, (matches[match, 1] - origin[1]) / UNIT
        area = matches[match, 8] * matches[match, 11] - matches[match, 9] * matches[match, 10]
        centre_weight = weights[match] * (UNIT / (POSITION_STD + POSITION_STD_PER_SIGMA * np.sqrt(area))) ** 2
        axis_weight = weights[match] / (AXIS_STD**2 * area * count)  # their errors do not average out
        for side in range(2):
            observed, first = (matches[match, 6 + side] - origin[6 + side]) / UNIT, 3 * side
            terms, indices = (u, v, 1.0, -observed * u, -observed * v), (first, first + 1, first + 2, 6, 7)
            for i in range(5):
                totals[indices[i]] += centre_weight * terms[i] * observed
                for j in range(5):
                    covariance[indices[i], indices[j]] += centre_weight * terms[i] * terms[j]
            for axis in range(2):
                for i in range(2):
                    term = axis_weight * matches[match, 2 + axis + 2 * i]
                    totals[first + i] += term * matches[match, 8 + axis + 2 * side]
                    for j in range(2):
                        covariance[first + i, first + j] += term * matches[match, 2 + axis + 2 * j]
    _invert_matrix(covariance)
    for i in range(8):
        for j in range(8):
            parameters[i] += covariance[i, j] * totals[j]


@jit_compile
def _invert_matrix(matrix: Floats) -> None:
    """Gauss–Jordan in place, for a positive definite matrix: Numba's LAPACK would import SciPy."""
    for pivot in range(len(matrix)):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]


@jit_compile
def _find_matches(
    query: GriddedFeatures,
    example: LocalFeatures,
    origin: Floats,
    parameters: Floats,
    covariance: Floats,
    pairs: Array,
    quality: Floats,
) -> int:
    """Match each of the example's features with the query's most similar one near its predicted position."""
    query_frames, query_descriptors, starts, _, column_count = query
    example_frames, example_descriptors = example
    count, row_count = 0, (len(starts) - 1) // column_count
    for feature in range(len(example_frames)):
        u, v = (
            (example_frames[feature, 0] - origin[0]) / UNIT,
            (example_frames[feature, 1] - origin[1]) / UNIT,
        )
        position_variance = covariance[0, 0] * u * u + covariance[1, 1] * v * v + covariance[2, 2]
        position_variance = UNIT**2 * (
            position_variance + 2 * (covariance[0, 1] * u * v + covariance[0, 2] * u + covariance[1, 2] * v)
        )
        depth = 1 + parameters[6] * u + parameters[7] * v
        if 4 * position_variance > MAX_SEARCH_RADIUS**2 or depth < MIN_PROJECTIVE_DEPTH:
            continue
        x, y = (
            (parameters[0] * u + parameters[1] * v + parameters[2]) / depth,
            (parameters[3] * u + parameters[4] * v + parameters[5]) / depth,
        )
        xu, xv = (parameters[0] - x * parameters[6]) / depth, (parameters[1] - x * parameters[7]) / depth
        yu, yv = (parameters[3] - y * parameters[6]) / depth, (parameters[4] - y * parameters[7]) / depth
        a, b = (
            xu * example_frames[feature, 2] + xv * example_frames[feature, 4],
            xu * example_frames[feature, 3] + xv * example_frames[feature, 5],
        )
        c, d = (
            yu * example_frames[feature, 2] + yv * example_frames[feature, 4],
            yu * example_frames[feature, 3] + yv * example_frames[feature, 5],
        )
        if a * d - b * c < max(
            MIN_FRAME_AREA, position_variance / MAX_POSITION_STD_PER_SIGMA**2
        ):  # mirrored, or too small to find
            continue
        x, y = x * UNIT + origin[6], y * UNIT + origin[7]
        variance = (POSITION_STD + POSITION_STD_PER_SIGMA * np.sqrt(a * d - b * c)) ** 2 + max(
            position_variance, 0
        )
        radius, tolerance = (
            SEARCH_SIGMAS * np.sqrt(variance),
            SHAPE_TOLERANCE**2 * (a * a + b * b + c * c + d * d),
        )
        left, right = (
            max(int((x - radius) / CELL_SIDE), 0),
            min(int((x + radius) / CELL_SIDE) + 1, column_count),
        )
        if left >= right:
            continue
        best = MIN_SIMILARITY
        for row in range(
            max(int((y - radius) / CELL_SIDE), 0), min(int((y + radius) / CELL_SIDE) + 1, row_count)
        ):
            cell = row * column_count
            for other in range(np.uint64(starts[cell + left]), np.uint64(starts[cell + right])):
                squared_error = (query_frames[other, 0] - x) ** 2 + (query_frames[other, 1] - y) ** 2
                shape_error = (query_frames[other, 2] - a) ** 2 + (query_frames[other, 3] - b) ** 2
                shape_error += (query_frames[other, 4] - c) ** 2 + (query_frames[other, 5] - d) ** 2
                if (
                    max(squared_error - radius * radius, shape_error - tolerance) > 0
                ):  # one branch, nearly always taken
                    continue
                similarity = (
                    compute_descriptor_dot(query_descriptors, other, example_descriptors, feature)
                    / DESCRIPTOR_NORM**2
                )
                if similarity > best:
                    best = similarity
                    pairs[count, 0], pairs[count, 1] = feature, other
                    quality[count, 0], quality[count, 1] = best, 1 / (1 + squared_error / (2 * variance))
        count += best > MIN_SIMILARITY
    return count
