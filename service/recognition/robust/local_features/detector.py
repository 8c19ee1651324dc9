"""Determinant-of-Hessian keypoints: blobs and saddles, as extrema over position and scale."""

import math

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.linalg import interpolate_peak
from service.numeric.types import Array, Bytes, Floats
from service.recognition.robust.local_features.scale_space import (
    LEVEL_COUNT,
    LEVELS_PER_DOUBLING,
    SIGMAS,
    ScaleSpace,
)

MIN_RESPONSE = 0.04  # determinant, in squared grey levels: a blob about one level deep
NOISE_CONTRAST = 2.5  # contrast that noise alone gives a neighbourhood of the first octave
CELL_SIDE = 20  # side, in an octave's pixels, of the cells in which keypoints compete
SADDLE_WEIGHT = 0.3  # saddles are less repeatable than blobs
ROW_COUNT = 4  # of responses that are kept at once, so that they stay in the processor's cache
LOG_SIGMA_STEP = math.log(2) / LEVELS_PER_DOUBLING

_GAINS = (SIGMAS**4).astype(np.float32)
_NO_MASK = np.zeros((0, 0), np.uint8)


def detect_keypoints(scale_space: ScaleSpace, mask: Bytes | None, count: int) -> Floats:
    """Return x, y and σ of the `count` keypoints with the highest score, by octave and then by row.

    The score is the contrast relative to the keypoint's cell, so that faint areas keep some, times √σ,
    because large keypoints survive downscaling and blur.
    """
    extrema = np.concatenate(
        [
            _find_extrema(octave, _NO_MASK if mask is None else mask, 2**number)
            for number, octave in enumerate(scale_space.octaves)
        ]
    )
    if len(extrema) > count:
        extrema = extrema[np.sort(np.argpartition(extrema[:, 3], -count)[len(extrema) - count :])]
    keypoints: Floats = extrema[:, :3].copy()
    return keypoints


@jit_compile
def _find_extrema(octave: Floats, mask: Bytes, stride: int) -> Floats:
    """Return (n, 4) rows of x, y and σ in the image's pixels, and the squared score."""
    _, height, width = octave.shape
    responses = np.zeros((ROW_COUNT, LEVEL_COUNT, width), np.float32)
    extrema, count = np.empty((height * width // 2, 4), np.float32), 0
    peaks, columns = np.zeros(width, np.uint8), np.empty(width, np.uint64)
    for y in range(height - 2):
        _compute_determinants(octave, y + 1, responses[(y + 1) % ROW_COUNT])
        if y < 2:
            continue
        above, below = responses[(y - 1) % ROW_COUNT], responses[(y + 1) % ROW_COUNT]
        row = responses[y % ROW_COUNT]
        for level in range(1, LEVEL_COUNT - 1):
            _mark_peaks(above, row, below, level, peaks)
            for index in range(min(int(_list_peaks(peaks, columns)), len(extrema) - count)):
                x = np.int64(columns[index])
                value = row[level, x]
                refined_x = x + interpolate_peak(row[level, x - 1], value, row[level, x + 1])
                refined_y = y + interpolate_peak(above[level, x], value, below[level, x])
                if mask.size and not mask[round(refined_y * stride), round(refined_x * stride)]:
                    continue
                step = LOG_SIGMA_STEP * interpolate_peak(row[level - 1, x], value, row[level + 1, x])
                extrema[count, 0], extrema[count, 1] = refined_x, refined_y
                extrema[count, 2] = SIGMAS[level] * (1 + step * (1 + step / 2))
                extrema[count, 3] = max(value, -(SADDLE_WEIGHT**2) * value)
                count += 1
    _score_extrema(extrema[:count], height, width, stride)
    return extrema[:count]


@jit_compile
def _compute_determinants(octave: Floats, y: int, target: Floats) -> None:
    """Write row `y` of each level's scale-normalised response."""
    for level in range(LEVEL_COUNT):
        gain = _GAINS[level]
        for x in range(octave.shape[2] - 2):
            twice = np.float32(2) * octave[level, y, x + 1]
            xx = octave[level, y, x] + octave[level, y, x + 2] - twice
            yy = octave[level, y - 1, x + 1] + octave[level, y + 1, x + 1] - twice
            xy = octave[level, y - 1, x] - octave[level, y - 1, x + 2]
            xy += octave[level, y + 1, x + 2] - octave[level, y + 1, x]
            target[level, x + 1] = gain * (xx * yy - np.float32(1 / 16) * xy * xy)


@jit_compile
def _mark_peaks(above: Floats, row: Floats, below: Floats, level: int, peaks: Bytes) -> None:
    """Mark the extrema among eight neighbours and the two adjacent levels; branch-free, to vectorise."""
    threshold = np.float32(MIN_RESPONSE)
    for x in range(row.shape[1] - 4):
        value = row[level, x + 2]
        a, b, c = above[level, x + 1], above[level, x + 2], above[level, x + 3]
        d, e, f = below[level, x + 1], below[level, x + 2], below[level, x + 3]
        g, h, i, j = row[level, x + 1], row[level, x + 3], row[level - 1, x + 2], row[level + 1, x + 2]
        high, low = max(a, b, c, d, e, f, g, h, i, j), min(a, b, c, d, e, f, g, h, i, j)
        peaks[x + 2] = (value >= max(high, threshold)) | (value <= min(low, -threshold))


@jit_compile
def _list_peaks(peaks: Bytes, columns: Array) -> np.int64:
    """Write the indices of the marks, which are sparse, to `columns`, and return how many there are."""
    count = np.uint64(0)
    for x in range(np.uint64(len(peaks))):
        columns[count] = x
        count += np.uint64(peaks[x])
    return np.int64(count)


@jit_compile
def _score_extrema(extrema: Floats, height: int, width: int, stride: int) -> None:
    """Replace each squared contrast by the squared score, and the octave's pixels by the image's."""
    energies = np.full((height // CELL_SIDE + 1, width // CELL_SIDE + 1), (NOISE_CONTRAST / stride) ** 2)
    for index in range(len(extrema)):
        energies[int(extrema[index, 1] / CELL_SIDE), int(extrema[index, 0] / CELL_SIDE)] += extrema[index, 3]
    for index in range(len(extrema)):
        energy = energies[int(extrema[index, 1] / CELL_SIDE), int(extrema[index, 0] / CELL_SIDE)]
        for column in range(3):
            extrema[index, column] *= stride
        extrema[index, 3] *= extrema[index, 2] / energy
