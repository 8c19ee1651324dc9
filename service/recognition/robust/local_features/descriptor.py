"""Affine shape adaptation, orientation, and a RootSIFT-style histogram for each keypoint.

A frame is (x, y, a, b, c, d): the patch's point (u, v), in units of the keypoint's σ, lies at
(x + a·u + b·v, y + c·u + d·v). Frames are covariant with any affine map that is not a reflection.
Constants are passed as np.int64 because Numba would compile a function again for each literal.
"""

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.linalg import interpolate_peak
from service.numeric.types import Array, Floats
from service.recognition.robust.local_features.scale_space import FIRST_SIGMA, LEVELS_PER_DOUBLING

SHAPE_SIDE, SHAPE_RADIUS, SHAPE_BLUR = 15, 4.0, 0.5  # samples; radius in σ; blur in σ
PATCH_SIDE, PATCH_RADIUS, PATCH_BLUR = 20, 6.0, 0.6
SHAPE_ITERATION_COUNT = 4
MAX_ANISOTROPY = 0.06
MAX_AXIS_RATIO = 6.0  # beyond which a keypoint is part of an edge
ANGLE_BIN_COUNT, SMOOTHING_RADIUS = 32, 3
CELL_COUNT, DIRECTION_COUNT = 4, 8
HISTOGRAM_LENGTH = CELL_COUNT * CELL_COUNT * DIRECTION_COUNT


def _build_window(side: int, sigma: float) -> Floats:
    """Gaussian weights for a flattened patch; zero on its border, which has no gradient."""
    line = np.exp(-0.5 * (np.linspace(-1, 1, side) / sigma) ** 2)
    line[[0, -1]] = 0
    return np.outer(line, line).astype(np.float32).ravel()


def _build_pooling() -> Floats:
    """Return (CELL_COUNT, PATCH_SIDE): how much each row or column of the patch adds to each cell."""
    position = (np.arange(PATCH_SIDE) - 0.5) * CELL_COUNT / (PATCH_SIDE - 2) - 0.5
    return np.asarray(np.maximum(0, 1 - np.abs(position - np.arange(CELL_COUNT)[:, None])), np.float32)


SHAPE_WINDOW, PATCH_WINDOW, POOLING = (
    _build_window(SHAPE_SIDE, 0.5),
    _build_window(PATCH_SIDE, 0.9),
    _build_pooling(),
)
FIRST_CELLS = np.minimum((POOLING > 0).argmax(axis=0), CELL_COUNT - 2)  # of the two that each adds to
SHAPE_GRID, PATCH_GRID = (np.indices((n, n), np.float32).reshape(2, -1) for n in (SHAPE_SIDE, PATCH_SIDE))


@jit_compile
def describe_keypoints(values: Floats, layout: Array, keypoints: Floats) -> tuple[Floats, Floats]:
    """Return the (n, 6) frames and (n, HISTOGRAM_LENGTH) histograms of the keypoints that are not edges."""
    frames = np.zeros((len(keypoints), 6), np.float32)
    histograms = np.zeros((len(keypoints), HISTOGRAM_LENGTH), np.float32)
    scratch = np.zeros((4, PATCH_SIDE * PATCH_SIDE), np.float32)
    bins = np.zeros(PATCH_SIDE * CELL_COUNT * DIRECTION_COUNT, np.float32)
    count = 0
    for keypoint in range(len(keypoints)):
        frame = frames[count]
        frame[0], frame[1], frame[3], frame[4] = keypoints[keypoint, 0], keypoints[keypoint, 1], 0, 0
        frame[2] = frame[5] = keypoints[keypoint, 2]
        if not _adapt_shape(values, layout, frame, scratch):
            continue
        angle = _find_dominant_orientation(scratch, bins)
        _compose_frame(frame, np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle))
        _sample_gradients(values, layout, frame, np.int64(PATCH_SIDE), PATCH_RADIUS, PATCH_BLUR, scratch)
        _pool_gradients(scratch, bins, histograms[count])
        count += 1
    return frames[:count], histograms[:count]


@jit_compile
def _compose_frame(frame: Floats, a: float, b: float, c: float, d: float) -> None:
    frame[2], frame[3] = frame[2] * a + frame[3] * c, frame[2] * b + frame[3] * d
    frame[4], frame[5] = frame[4] * a + frame[5] * c, frame[4] * b + frame[5] * d


@jit_compile
def _compute_axis_lengths(frame: Floats) -> tuple[float, float]:
    rotation = np.sqrt((frame[2] + frame[5]) ** 2 + (frame[3] - frame[4]) ** 2)
    reflection = np.sqrt((frame[2] - frame[5]) ** 2 + (frame[3] + frame[4]) ** 2)
    return (rotation + reflection) / 2, (rotation - reflection) / 2


@jit_compile
def _sample_gradients(
    values: Floats, layout: Array, frame: Floats, side: np.int64, radius: float, blur: float, scratch: Floats
) -> None:
    """Sample the frame's patch into scratch[0], and its gradient into scratch[1] and scratch[2]."""
    level = int(LEVELS_PER_DOUBLING * np.log2(blur * _compute_axis_lengths(frame)[1] / FIRST_SIGMA) + 1.5)
    level = min(max(level, 0), len(layout) - 1)
    offset, height, width, stride = layout[level, 0], layout[level, 1], layout[level, 2], layout[level, 3]
    step, half = np.float32(2 * radius / (side - 1) / stride), np.float32((side - 1) / 2)
    a, b, c, d = frame[2] * step, frame[3] * step, frame[4] * step, frame[5] * step
    left, top = frame[0] / np.float32(stride) - half * (a + b), frame[1] / np.float32(stride) - half * (c + d)
    zero, right, bottom = np.float32(0), np.float32(width - 1.01), np.float32(height - 1.01)
    one, pitch = np.uint64(1), np.uint64(width)  # unsigned indices skip the check for negative ones
    patch, gradient_x, gradient_y = scratch[0], scratch[1], scratch[2]
    corners = scratch[3].view(np.uint32)
    rows, columns = (PATCH_GRID[0], PATCH_GRID[1]) if side == PATCH_SIDE else (SHAPE_GRID[0], SHAPE_GRID[1])
    for index in range(side * side):  # separate from the lookups, so that it vectorises
        x = min(max(left + a * columns[index] + b * rows[index], zero), right)
        y = min(max(top + c * columns[index] + d * rows[index], zero), bottom)
        corners[index] = np.int32(y) * np.int32(width) + np.int32(x)
        gradient_x[index], gradient_y[index] = x - np.floor(x), y - np.floor(y)
    image = values[offset:]
    for index in range(side * side):
        corner = np.uint64(corners[index])
        upper = image[corner] + gradient_x[index] * (image[corner + one] - image[corner])
        lower = image[corner + pitch] + gradient_x[index] * (
            image[corner + pitch + one] - image[corner + pitch]
        )
        patch[index] = upper + gradient_y[index] * (lower - upper)
    line = np.uint64(side)
    for inner in range(line, line * (line - one)):
        gradient_x[inner] = patch[inner + one] - patch[inner - one]
        gradient_y[inner] = patch[inner + line] - patch[inner - line]


@jit_compile
def _adapt_shape(values: Floats, layout: Array, frame: Floats, scratch: Floats) -> bool:
    """Stretch the frame, keeping its area, until the patch's gradients are isotropic (Baumberg, 2000)."""
    for attempt in range(SHAPE_ITERATION_COUNT):
        _sample_gradients(values, layout, frame, np.int64(SHAPE_SIDE), SHAPE_RADIUS, SHAPE_BLUR, scratch)
        xx, xy, yy = np.float32(1e-3), np.float32(0), np.float32(1e-3)
        for index in range(SHAPE_SIDE * SHAPE_SIDE):
            xx += SHAPE_WINDOW[index] * scratch[1, index] * scratch[1, index]
            xy += SHAPE_WINDOW[index] * scratch[1, index] * scratch[2, index]
            yy += SHAPE_WINDOW[index] * scratch[2, index] * scratch[2, index]
        if (xx - yy) ** 2 + 4 * xy**2 < (
            MAX_ANISOTROPY * (xx + yy)
        ) ** 2 or attempt == SHAPE_ITERATION_COUNT - 1:
            break
        root = np.sqrt(max(float(xx * yy - xy * xy), 1e-9))
        norm = np.sqrt(root * (xx + yy + 2 * root))
        _compose_frame(frame, (yy + root) / norm, -xy / norm, -xy / norm, (xx + root) / norm)
        major, minor = _compute_axis_lengths(frame)
        if major > MAX_AXIS_RATIO * minor:
            return False
    return True


@jit_compile
def _convert_to_polar(scratch: Floats, window: Floats, bins: np.int64) -> None:
    """Write the gradients' weighted lengths to scratch[0], and their angles, in bins, to scratch[3]."""
    quarter = np.float32(bins / 4)
    for index in range(len(window)):
        x, y = scratch[1, index], scratch[2, index]
        ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + np.float32(1e-9))
        angle = ratio * (np.float32(0.5) + np.float32(0.174) * (np.float32(1) - ratio))  # arctan, to 0.3°
        angle = np.float32(1) - angle if abs(y) > abs(x) else angle
        angle = np.float32(2) - angle if x < 0 else angle
        scratch[3, index] = quarter * (np.float32(4) - angle if y < 0 else angle)
        scratch[0, index] = window[index] * np.sqrt(x * x + y * y)


@jit_compile
def _find_dominant_orientation(scratch: Floats, bins: Floats) -> float:
    _convert_to_polar(scratch, SHAPE_WINDOW, np.int64(ANGLE_BIN_COUNT))
    count, smoothed = ANGLE_BIN_COUNT, 3 * ANGLE_BIN_COUNT  # the histogram is repeated, to wrap around
    for angle in range(smoothed):
        bins[angle] = 0
    for index in range(SHAPE_SIDE, SHAPE_SIDE * (SHAPE_SIDE - 1)):
        # Neighbours have similar angles, and would wait for each other's sums in one histogram.
        nearest = np.int32(scratch[3, index] + np.float32(0.5)) & (count - 1)
        bins[np.uint64(nearest + (index & 1) * count)] += scratch[0, index]
    for angle in range(count):
        bins[angle] = bins[count + angle] = bins[2 * count + angle] = bins[angle] + bins[count + angle]
    for angle in range(count + 2):
        total = np.float32(0)
        for shift in range(2 * SMOOTHING_RADIUS + 1):
            weight = np.float32(SMOOTHING_RADIUS + 1 - abs(shift - SMOOTHING_RADIUS))
            total += weight * bins[count - SMOOTHING_RADIUS - 1 + angle + shift]
        bins[smoothed + angle] = total
    best, peak = smoothed + 1, np.float32(0)
    for index in range(smoothed + 1, smoothed + count + 1):
        best, peak = index if bins[index] > peak else best, max(bins[index], peak)
    offset = interpolate_peak(bins[best - 1], bins[best], bins[best + 1])
    return float((best - smoothed - 1 + offset) * 2 * np.pi / count)


@jit_compile
def _pool_gradients(scratch: Floats, bins: Floats, histogram: Floats) -> None:
    """Pool each row's gradients by cell and direction, and then the rows."""
    _convert_to_polar(scratch, PATCH_WINDOW, np.int64(DIRECTION_COUNT))
    line, wrap = CELL_COUNT * DIRECTION_COUNT, np.uint64(DIRECTION_COUNT - 1)
    for index in range(PATCH_SIDE * line):
        bins[index] = 0
    for column in range(1, PATCH_SIDE - 1):
        cell = FIRST_CELLS[column]
        left, right = POOLING[cell, column], POOLING[cell + 1, column]
        for row in range(1, PATCH_SIDE - 1):
            sample, start = (
                np.uint64(row * PATCH_SIDE + column),
                np.uint64(row * line + cell * DIRECTION_COUNT),
            )
            below = np.int32(scratch[3, sample])
            upper = scratch[0, sample] * (scratch[3, sample] - np.float32(below))
            lower = scratch[0, sample] - upper
            first, second = start + (np.uint64(below) & wrap), start + (np.uint64(below + 1) & wrap)
            bins[first] += left * lower
            bins[second] += left * upper
            bins[first + np.uint64(DIRECTION_COUNT)] += right * lower
            bins[second + np.uint64(DIRECTION_COUNT)] += right * upper
    for row in range(1, PATCH_SIDE - 1):
        cell = FIRST_CELLS[row]
        top, bottom = POOLING[cell, row], POOLING[cell + 1, row]
        for index in range(line):
            value = bins[np.uint64(row * line + index)]
            histogram[np.uint64(cell * line + index)] += top * value
            histogram[np.uint64((cell + 1) * line + index)] += bottom * value
    total = np.float32(1e-9)
    for index in range(HISTOGRAM_LENGTH):
        total += histogram[index]
    for index in range(HISTOGRAM_LENGTH):
        histogram[index] = np.sqrt(histogram[index] / total)
