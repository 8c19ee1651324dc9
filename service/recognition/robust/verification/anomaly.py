"""The strongest small disagreement between high-contrast texture, such as one exchanged character.

It is measured against the disagreement around it, so that a clean match is held to a higher standard than a
blurred or creased one.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.verification.structure import Structure

CENTRE_WINDOW, SURROUND_WINDOW = (3, 3), (13, 13)  # cells
HIGH_CONTRAST_ENERGY = 0.6  # of the template's mean gradient energy
MIN_ENERGY = 0.04**2
MIN_SURROUND_WEIGHT, SURROUND_ERROR_PENALTY = 0.05, 1.5
BASELINE_ERROR = 0.01


class AnomalyMetrics(NamedTuple):
    anomaly_peak: float  # the square root of the largest error
    anomaly_ratio: float  # the log of the largest ratio of an error to that of its surroundings
    anomaly_isolation: float  # the largest error among those whose surroundings match
    mean_error: float


class Anomaly(NamedTuple):
    metrics: AnomalyMetrics
    errors: Floats  # on level 1, from 0 to about 1


def find_anomaly(structure: Structure, noise_energy: float) -> Anomaly:
    """`structure` is that of level 0, and `noise_energy` the two images' gradient noise there."""
    floor = HIGH_CONTRAST_ENERGY * structure.mean_energy + MIN_ENERGY + 2 * noise_energy
    maps = _compute_errors(cv2.blur(structure.products, CENTRE_WINDOW), structure.gain, floor, noise_energy)
    return Anomaly(AnomalyMetrics(*_find_peaks(maps, cv2.blur(maps, SURROUND_WINDOW))), maps[..., 0])


@jit_compile
def _compute_errors(moments: Array, gain: float, floor: float, noise_energy: float) -> Floats:
    """Return (height, width, 3): the errors where both and where either has texture, and a weight."""
    height, width, _ = moments.shape
    maps = np.zeros((height, width, 3), np.float32)
    for y in range(height):
        for x in range(width):
            if moments[y, x, 3] > 2:
                scale = 1 / moments[y, x, 3]
                aa, bb, ab = (
                    moments[y, x, 0] * scale,
                    moments[y, x, 1] * scale / gain**2,
                    moments[y, x, 2] * scale / gain,
                )
                both = math.sqrt(max(aa * bb, 0.0))
                maps[y, x, 0] = max(both - ab - noise_energy / 2, 0.0) / (both + floor)
                either = (aa + bb) / 2
                maps[y, x, 2] = either / (either + floor / 4)
                maps[y, x, 1] = maps[y, x, 2] * (1 - ab / (both + 1e-9))
    return maps


@jit_compile
def _find_peaks(maps: Floats, surround: Array) -> tuple[float, float, float, float]:
    peak = ratio = isolation = error_sum = weight_sum = 0.0
    for y in range(maps.shape[0]):
        for x in range(maps.shape[1]):
            error_sum, weight_sum = error_sum + maps[y, x, 1], weight_sum + maps[y, x, 2]
    mean_error = error_sum / (weight_sum + 1)
    for y in range(maps.shape[0]):
        for x in range(maps.shape[1]):
            error = maps[y, x, 0]
            local_error = max(surround[y, x, 1], 0.0) / (surround[y, x, 2] + MIN_SURROUND_WEIGHT)
            peak = max(peak, error)
            ratio = max(ratio, error / (BASELINE_ERROR + (mean_error + local_error) / 2))
            isolation = max(isolation, error * max(1 - SURROUND_ERROR_PENALTY * local_error, 0.0))
    return math.sqrt(peak), math.log1p(ratio), math.sqrt(isolation), math.sqrt(max(mean_error, 0.0))
