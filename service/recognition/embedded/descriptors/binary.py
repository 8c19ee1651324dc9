"""Descriptors made of brightness comparisons: LBP and BRISK. Each takes a 128×128 grey image."""

from functools import cache

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Bytes, Floats

LBP_RADII = (2, 4, 8, 16)
_LBP_CELLS, _LBP_BINS = 2, 59
_BRISK_MARGIN, _BRISK_SIZE = 64, 40


def compute_lbp(grey: Bytes) -> Floats:
    """Ojala, Pietikäinen and Mäenpää: uniform 8-point patterns at four radii in 2×2 cells. Length 944."""
    counts = [
        _compute_cell_histograms(compute_lbp_codes(grey, radius), _build_uniform_bins())
        for radius in LBP_RADII
    ]
    return np.sqrt(np.array(counts, np.float32)).ravel()


def compute_lbp_codes(grey: Bytes, radius: int) -> Bytes:
    """Bit p is set where the point at angle p·45° on the circle is at least as bright as the centre."""
    padded = cv2.copyMakeBorder(grey, *(radius + 1,) * 4, cv2.BORDER_REPLICATE).astype(np.float32)
    angles = np.arange(8) * np.pi / 4
    return _compare_neighbours(
        padded, radius + 1, np.round(radius * np.array([-np.sin(angles), np.cos(angles)]).T, 5)
    )


@jit_compile
def _compare_neighbours(padded: Floats, margin: int, offsets: Floats) -> Bytes:
    height, width = padded.shape[0] - 2 * margin, padded.shape[1] - 2 * margin
    codes = np.zeros((height, width), np.uint8)
    for bit in range(8):
        top, left = int(np.floor(offsets[bit, 0])), int(np.floor(offsets[bit, 1]))
        fraction_y, fraction_x = np.float32(offsets[bit, 0] - top), np.float32(offsets[bit, 1] - left)
        for y in range(height):
            centre, row = padded[margin + y, margin:], codes[y]
            upper, lower = (
                padded[margin + y + top, margin + left :],
                padded[margin + y + top + 1, margin + left :],
            )
            for x in range(width):
                above = upper[x] + fraction_x * (upper[x + 1] - upper[x])
                below = lower[x] + fraction_x * (lower[x + 1] - lower[x])
                # The tolerance makes a uniform region compare as equal despite rounding.
                row[x] |= (above + fraction_y * (below - above) >= centre[x] - np.float32(1e-3)) << bit
    return codes


@cache
def _build_uniform_bins() -> Array:
    """A bin for each of the 58 patterns with at most two transitions, and one for all the others."""
    codes = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(codes ^ (codes << 1 | codes >> 7)) <= 2
    return np.where(uniform, np.cumsum(uniform) - 1, _LBP_BINS - 1)


@jit_compile
def _compute_cell_histograms(codes: Bytes, bins: Array) -> Array:
    counts = np.zeros((_LBP_CELLS, _LBP_CELLS, _LBP_BINS), np.int32)
    side = len(codes) // _LBP_CELLS
    for y in range(len(codes)):
        for column in range(_LBP_CELLS):
            cell = counts[y // side, column]
            for code in codes[y, column * side : (column + 1) * side]:
                cell[bins[code]] += 1
    return counts


def compute_brisk(grey: Bytes) -> Floats:
    """Leutenegger, Chli and Siegwart: 512 comparisons around each point of a 2×2 grid. Length 2048."""
    # OpenCV silently drops a point whose pattern leaves the image.
    padded = cv2.copyMakeBorder(grey, *(_BRISK_MARGIN,) * 4, cv2.BORDER_REPLICATE)
    coordinates = [_BRISK_MARGIN + len(grey) * third / 3 for third in (1, 2)]
    _, packed = _get_brisk_extractor().compute(
        padded, [cv2.KeyPoint(x, y, _BRISK_SIZE) for y in coordinates for x in coordinates]
    )
    return np.unpackbits(np.asarray(packed, np.uint8)).reshape(2048).astype(np.float32)


@cache
def _get_brisk_extractor() -> cv2.Feature2D:
    return cv2.xfeatures2d.BRISK.create()
