"""T(f) with soft bins of intensity rank times soft rings as its w functions, on a whitened square patch.

Ranks are invariant to gain and gamma, and rings to the rotation that whitening leaves undetermined.
"""

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Floats

PATCH_SIDE, PATCH_RADIUS = 36, 2.4  # in pixels, and in whitened coordinates
RANK_BIN_COUNT, RADIAL_BIN_COUNT = 8, 6
BASIS_LENGTH = RANK_BIN_COUNT * RADIAL_BIN_COUNT
HISTOGRAM_LENGTH, BINS_PER_STD = 40, 5
OUTER_RADIUS, RADIAL_EXPONENT = 2.1, 1.5  # outer rings are narrower, for more equal areas

_AXIS = np.linspace(-PATCH_RADIUS, PATCH_RADIUS, PATCH_SIDE, dtype=np.float32)
_RADIAL_BINS = (np.hypot(_AXIS, _AXIS[:, None]) / OUTER_RADIUS) ** RADIAL_EXPONENT * RADIAL_BIN_COUNT - 0.5
_RADIAL_BINS = _RADIAL_BINS.clip(0, RADIAL_BIN_COUNT - 1.001).astype(np.float32)


@jit_compile
def compute_rank_moments(brightness: Floats, weights: Floats) -> Floats:
    """Return T(f)ᵀ, (3, BASIS_LENGTH). `brightness` has unit variance and is premultiplied by `weights`."""
    positions, counts = np.zeros((PATCH_SIDE, PATCH_SIDE)), np.zeros(HISTOGRAM_LENGTH + 3)
    for y in range(PATCH_SIDE):
        for x in range(PATCH_SIDE):
            if weights[y, x] > 0:
                position = brightness[y, x] / weights[y, x] * BINS_PER_STD + HISTOGRAM_LENGTH / 2
                position = positions[y, x] = min(max(position, 1.0), HISTOGRAM_LENGTH)
                counts[int(position)] += weights[y, x] * (1 - position + int(position))
                counts[int(position) + 1] += weights[y, x] * (position - int(position))
    # Ranks come from a smoothed histogram, or the noise on a flat area would be spread over all of them.
    ranks, total = np.zeros(HISTOGRAM_LENGTH + 3), 0.0
    for index in range(1, HISTOGRAM_LENGTH + 2):
        count = (counts[index - 1] + 2 * counts[index] + counts[index + 1]) / 4
        ranks[index], total = total + count / 2, total + count
    moments = np.zeros((3, BASIS_LENGTH))
    for y in range(PATCH_SIDE):
        for x in range(PATCH_SIDE):
            if weights[y, x] > 0:
                index, fraction = int(positions[y, x]), positions[y, x] - int(positions[y, x])
                rank = (ranks[index] * (1 - fraction) + ranks[index + 1] * fraction) / total
                rank, ring = (
                    min(max(rank * RANK_BIN_COUNT - 0.5, 0.0), RANK_BIN_COUNT - 1.001),
                    _RADIAL_BINS[y, x],
                )
                for corner in range(4):
                    rank_bin, radial_bin = int(rank) + corner // 2, int(ring) + corner % 2
                    weight = weights[y, x] * (1 - abs(rank - rank_bin)) * (1 - abs(ring - radial_bin))
                    column = rank_bin * RADIAL_BIN_COUNT + radial_bin
                    moments[0, column] += weight
                    moments[1, column] += weight * _AXIS[x]
                    moments[2, column] += weight * _AXIS[y]
    return moments
