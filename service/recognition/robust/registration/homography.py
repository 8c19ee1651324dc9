"""Homography refinement by inverse-compositional Gauss-Newton steps (Baker and Matthews, 2004).

The template is divided into cells. Each has its own gain and offset and is weighted by its correlation, so
that uneven illumination and occlusion do not bias the estimate.
"""

import math

import numpy as np

from service.numeric.geometry import build_scaling
from service.numeric.jit import jit_compile
from service.numeric.linalg import solve_positive_definite
from service.numeric.types import Array, Bytes, Floats
from service.recognition.robust.pyramid import ImagePyramid, compute_grid_step

PARAMETER_COUNT = 8
# A Gaussian prior on the total update, in units of half the template's size.
PRIOR_PRECISION = np.array([0.04, 0.04, 0.04, 0.04, 0.04, 0.04, 0.02, 0.02]) ** -2
MAX_STEP = 0.1  # in the same units
CONVERGED_STEP = 0.03  # pixels
MIN_CELL_PIXELS = 8
VARIANCE_FLOOR = 1e-5
TEXTURE_VARIANCE = 30 * VARIANCE_FLOOR  # at which a cell counts half in the mean correlation
CORRELATION_CEILING = 1.03  # bounds the weight of a cell that matches exactly
MIN_PIVOT = 1e-4  # above the rounding error of a blank cell's energy
CELL_ALIGNMENT = 32  # a cell is padded with points of weight 0, so that its loops have no scalar remainder

_X, _Y, _GRADIENT_X, _GRADIENT_Y, _VALUE, _WEIGHT, _PLANE_COUNT = range(7)
_GAIN, _OFFSET, _TERM_COUNT = range(PARAMETER_COUNT, PARAMETER_COUNT + 3)


def refine_homography(
    patch: Floats,
    mask: Array,
    level: int,
    pyramid: ImagePyramid,
    to_image: Floats,
    *,
    cell_side: int,
    step_count: int,
) -> tuple[Floats, float]:
    """Align `patch`, a (height, width) level of a grid, where `mask` is set.

    Return the refined 3×3 map from level 0 of the grid to the image, and the cells' mean correlation.
    """
    start = to_image @ build_scaling(2**level)
    image_level = pyramid.select_level(compute_grid_step(start, mask.shape))
    grey = pyramid.get_level(image_level, colour=False)
    start = build_scaling(0.5**image_level) @ start
    refined, correlation = _run_gauss_newton(patch, mask, grey, start, cell_side, step_count)
    return build_scaling(2**image_level) @ refined @ build_scaling(0.5**level), correlation


@jit_compile
def _list_points(patch: Floats, mask: Array, cell_side: int) -> tuple[Floats, Array]:
    """Return the (_PLANE_COUNT, n) points, ordered by cell, and each cell's offset."""
    height, width = mask.shape
    column_count, row_count = max(round(width / cell_side), 1), max(round(height / cell_side), 1)
    points = np.zeros((_PLANE_COUNT, mask.size + CELL_ALIGNMENT * column_count * row_count), np.float32)
    offsets, count = np.zeros(column_count * row_count + 1, np.uint64), 0
    for cell in range(column_count * row_count):
        column, row = cell % column_count, cell // column_count
        left, right = max(column * width // column_count, 1), (column + 1) * width // column_count
        for y in range(max(row * height // row_count, 1), min((row + 1) * height // row_count, height - 1)):
            for x in range(left, min(right, width - 1)):
                if mask[y, x]:
                    points[_X, count], points[_Y, count], points[_WEIGHT, count] = x, y, 1
                    points[_VALUE, count] = patch[y, x]
                    points[_GRADIENT_X, count] = patch[y, x + 1] - patch[y, x - 1]
                    points[_GRADIENT_Y, count] = patch[y + 1, x] - patch[y - 1, x]
                    count += 1
        offsets[cell + 1] = count = -(-count // CELL_ALIGNMENT) * CELL_ALIGNMENT
    return points, offsets


@jit_compile
def _build_terms(points: Floats, count: np.int64, width: int, height: int) -> Floats:
    """Return (_TERM_COUNT, count): the Jacobian, the template's values and the weights."""
    terms, half = np.empty((_TERM_COUNT, count), np.float32), np.float32(math.sqrt(width * height) / 2)
    for axis in range(2):
        for point in range(count):
            gradient = points[_GRADIENT_X + axis, point] * half / np.float32(2)
            terms[3 * axis, point] = gradient * (points[_X, point] - np.float32(width / 2)) / half
            terms[3 * axis + 1, point] = gradient * (points[_Y, point] - np.float32(height / 2)) / half
            terms[3 * axis + 2, point] = gradient
    for axis in range(2):
        centre = np.float32((height if axis else width) / 2)
        for point in range(count):
            radial = terms[0, point] + terms[4, point]
            terms[6 + axis, point] = radial * (centre - points[_X + axis, point]) / half
            terms[_GAIN + axis, point] = points[_VALUE + axis, point]
    return terms


@jit_compile
def _compute_grams(terms: Floats, offsets: Array) -> Floats:
    """Return each cell's Gram matrix of the terms, in its upper triangle."""
    grams = np.zeros((len(offsets) - 1, _TERM_COUNT, _TERM_COUNT))
    for cell in range(len(grams)):
        for term in range(_TERM_COUNT):
            for other in range(term, _TERM_COUNT):
                total = np.float32(0)
                for point in range(offsets[cell], offsets[cell + 1]):
                    total += terms[term, point] * terms[other, point]
                grams[cell, term, other] = total
    return grams


@jit_compile
def _eliminate_photometry(grams: Floats) -> None:
    """Replace the Jacobian's block by its Schur complement, which a cell's gain and offset do not affect."""
    for cell in range(len(grams)):
        for pivot in (_OFFSET, _GAIN):
            scale = 1 / (grams[cell, pivot, pivot] + MIN_PIVOT)
            for term in range(pivot):
                factor = grams[cell, term, pivot] * scale
                for other in range(term, pivot):
                    grams[cell, term, other] -= factor * grams[cell, other, pivot]


@jit_compile
def _sample_bilinear(grey: Bytes, warp: Floats, points: Floats, samples: Floats) -> None:
    """Write two weighted rows: the image at the warped points, and whether they lie outside it."""
    w, zero, one = warp.astype(np.float32), np.float32(0), np.float32(1)
    right, bottom = np.float32(grey.shape[1] - 1.001), np.float32(grey.shape[0] - 1.001)
    last_column, last_row, pitch = np.int32(grey.shape[1] - 2), np.int32(grey.shape[0] - 2), grey.shape[1]
    xx, xy, x0, yx, yy, y0, zx, zy, z0 = w.ravel()
    corners, fractions = np.empty(samples.shape[1], np.uint32), np.empty_like(samples)
    for point in range(len(corners)):  # separate from the lookups, so that it vectorises
        u, v = points[_X, point], points[_Y, point]
        scale = one / (zx * u + zy * v + z0)
        x, y = (xx * u + xy * v + x0) * scale, (yx * u + yy * v + y0) * scale
        is_outside = (x < -one) | (x > right + one) | (y < -one) | (y > bottom + one)
        samples[1, point] = points[_WEIGHT, point] if is_outside else zero
        x, y = min(max(x, zero), right), min(max(y, zero), bottom)
        column, row = max(min(np.int32(x), last_column), 0), max(min(np.int32(y), last_row), 0)
        corners[point] = row * pitch + column
        fractions[0, point], fractions[1, point] = x - np.floor(x), y - np.floor(y)
    pixels, step, below = grey.ravel(), np.uint64(1), np.uint64(pitch)
    for point in range(len(corners)):  # replace each index by its four pixels
        index = np.uint64(corners[point])
        upper = np.uint32(pixels[index]) | np.uint32(pixels[index + step]) << 8
        lower = np.uint32(pixels[index + below]) | np.uint32(pixels[index + below + step]) << 8
        corners[point] = upper | lower << 16
    for point in range(len(corners)):
        packed = corners[point]
        a, b = np.float32(np.int32(packed & 255)), np.float32(np.int32(packed >> 8 & 255))
        c, d = np.float32(np.int32(packed >> 16 & 255)), np.float32(np.int32(packed >> 24))
        top, base = a + (b - a) * fractions[0, point], c + (d - c) * fractions[0, point]
        value = top + (base - top) * fractions[1, point]
        samples[0, point] = points[_WEIGHT, point] * (value - np.float32(128)) / np.float32(255)


@jit_compile
def _compose_inverse_update(warp: Floats, step: Floats, width: int, height: int) -> Floats:
    """Return `warp` after the first-order inverse of `step`, which is in normalised template coordinates."""
    half, result = math.sqrt(width * height) / 2, np.empty((3, 3))
    for row in range(3):
        a, b = warp[row, 0] * half, warp[row, 1] * half
        c = warp[row, 2] + warp[row, 0] * width / 2 + warp[row, 1] * height / 2
        result[row, 0] = (a - a * step[0] - b * step[3] - c * step[6]) / half
        result[row, 1] = (b - a * step[1] - b * step[4] - c * step[7]) / half
        result[row, 2] = (
            c - a * step[2] - b * step[5] - (result[row, 0] * width + result[row, 1] * height) / 2
        )
    return result


@jit_compile
def _run_gauss_newton(
    patch: Floats, mask: Array, grey: Bytes, warp: Floats, cell_side: int, step_count: int
) -> tuple[Floats, float]:
    points, offsets = _list_points(patch, mask, cell_side)
    terms = _build_terms(points, np.int64(offsets[-1]), mask.shape[1], mask.shape[0])
    grams = _compute_grams(terms, offsets)
    _eliminate_photometry(grams)
    samples, sums = np.empty((2, terms.shape[1]), np.float32), np.empty(_TERM_COUNT)
    total_step, mean_correlation = np.zeros(PARAMETER_COUNT), 0.0
    for _ in range(step_count if min(grey.shape) > 1 else 0):
        hessian, gradient = np.zeros((PARAMETER_COUNT, PARAMETER_COUNT)), np.zeros(PARAMETER_COUNT)
        mean_correlation = total_texture = 0.0
        _sample_bilinear(grey, warp, points, samples)
        for cell in range(len(grams)):
            count, energy, outside_count = grams[cell, _OFFSET, _OFFSET], np.float32(0), np.float32(0)
            for point in range(offsets[cell], offsets[cell + 1]):
                energy, outside_count = energy + samples[0, point] ** 2, outside_count + samples[1, point]
            if count < MIN_CELL_PIXELS or outside_count > count // 4:
                continue
            for term in range(_TERM_COUNT):
                total = np.float32(0)
                for point in range(offsets[cell], offsets[cell + 1]):
                    total += terms[term, point] * samples[0, point]
                sums[term] = total
            floor, mean = count * VARIANCE_FLOOR, sums[_OFFSET] / count
            template_energy = max(grams[cell, _GAIN, _GAIN], 0.0) + floor
            query_energy = max(energy - mean * sums[_OFFSET], 0.0) + floor
            covariance = sums[_GAIN] - mean * grams[cell, _GAIN, _OFFSET]
            correlation = min(max(covariance / math.sqrt(template_energy * query_energy), 0.0), 1.0)
            texture = count * template_energy / (template_energy + count * TEXTURE_VARIANCE)
            mean_correlation += texture * correlation
            total_texture += texture
            weight = correlation**2 * count / 4 / (template_energy * (CORRELATION_CEILING - correlation**2))
            gain = math.sqrt(template_energy / query_energy)
            slope = covariance / (grams[cell, _GAIN, _GAIN] + MIN_PIVOT)
            for parameter in range(PARAMETER_COUNT):
                explained = mean * grams[cell, parameter, _OFFSET] + slope * grams[cell, parameter, _GAIN]
                gradient[parameter] += weight * gain * (sums[parameter] - explained)
                for other in range(PARAMETER_COUNT):
                    hessian[parameter, other] += weight * grams[cell, parameter, other]
        mean_correlation /= total_texture + 1e-9
        for parameter in range(PARAMETER_COUNT):
            hessian[parameter, parameter] += PRIOR_PRECISION[parameter]
            gradient[parameter] -= PRIOR_PRECISION[parameter] * total_step[parameter]
        step, largest = solve_positive_definite(hessian, gradient), 0.0
        for parameter in range(PARAMETER_COUNT):
            step[parameter] = min(max(step[parameter], -MAX_STEP), MAX_STEP)
            total_step[parameter] += step[parameter]
            largest = max(largest, abs(step[parameter]))
        warp = _compose_inverse_update(warp, step, mask.shape[1], mask.shape[0])
        if largest * math.sqrt(mask.size) / 2 < CONVERGED_STEP:
            break
    return warp, mean_correlation
