"""Circular cross-correlation of global descriptors, over every rotation and reflection at once."""

import math
from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.linalg import find_smallest_indices, interpolate_peak, multiply_matrices
from service.numeric.types import Array, Floats
from service.recognition.robust.global_features.descriptor import HARMONIC_COUNT, RADIUS_COUNT
from service.recognition.robust.global_features.normalisation import PLANE_COUNT

ANGLE_STEP_COUNT = 72
MAX_PEAK_DEFICIT = 0.15  # from the highest correlation of a row
MAX_PEAKS_PER_CURVE, EXTRA_PEAK_COUNT = 8, 8
LOW_HARMONIC_COUNT = 3

_PHASES = np.outer(np.arange(HARMONIC_COUNT), np.arange(ANGLE_STEP_COUNT) * 2 * np.pi / ANGLE_STEP_COUNT)
_INVERSE_FOURIER = np.vstack([np.cos(_PHASES), -np.sin(_PHASES)]).astype(np.float32)


class RotationCandidate(NamedTuple):
    correlation: float
    row: int
    angle: float  # in radians
    mirrored: bool


def find_rotation_peaks(
    query: Array, descriptors: Array, rows: Array, per_row: int = 1, *, is_high_pass: bool = False
) -> list[RotationCandidate]:
    """Return about `per_row` times as many peaks as `rows`, highest first. A symmetric object has several.

    `is_high_pass` compares fine brightness alone, which glare and shadow do not dominate.
    """
    has_colour = descriptors["has_colour"][rows] & query["has_colour"]
    own, others = query["spectra"], descriptors["spectra"][rows]
    if is_high_pass:
        own, others = _filter_high_pass(own[None])[0], _filter_high_pass(others)
    cross_spectra = _compute_cross_spectra(own.astype(np.float32), others, has_colour)
    return list(
        map(RotationCandidate._make, _find_peaks(cross_spectra, rows, per_row * len(rows) + EXTRA_PEAK_COUNT))
    )


@jit_compile
def _filter_high_pass(spectra: Array) -> Array:
    """Keep the brightness plane, and of its low harmonics only what differs from the adjacent rings."""
    result = np.zeros(spectra.shape, np.int8)
    for index in range(len(spectra)):
        rings = spectra[index, 0]
        for ring in range(RADIUS_COUNT):
            inner, outer = rings[max(ring - 1, 0)], rings[min(ring + 1, RADIUS_COUNT - 1)]
            for part in range(2):
                for harmonic in range(HARMONIC_COUNT):
                    mean = (np.int32(inner[part, harmonic]) + outer[part, harmonic]) // 2
                    value = rings[ring, part, harmonic] - mean * (harmonic < LOW_HARMONIC_COUNT)
                    result[index, 0, ring, part, harmonic] = min(max(value, -127), 127)
    return result


@jit_compile
def _compute_cross_spectra(query: Floats, spectra: Array, has_colour: Array) -> Floats:
    """Return (2n, 2·HARMONIC_COUNT) normalised cross-spectra: each descriptor as it is, then mirrored."""
    cross = np.zeros((2 * len(spectra), 2 * HARMONIC_COUNT), np.float32)
    length = 2 * HARMONIC_COUNT
    direct, swapped = query.reshape(-1, length), np.empty((PLANE_COUNT * RADIUS_COUNT, length), np.float32)
    for ring in range(len(direct)):
        for column in range(length):
            swapped[ring, column] = direct[ring, (column + HARMONIC_COUNT) % length]
    sums = np.empty((4, length), np.float32)
    for index in range(len(spectra)):
        sums[:] = 0
        other = spectra[index].reshape(-1, length)
        for ring in range(len(direct)):
            if has_colour[index] or ring // RADIUS_COUNT not in (1, 2):
                for column in range(length):
                    value = np.float32(other[ring, column])
                    sums[0, column] += direct[ring, column] * value
                    sums[1, column] += swapped[ring, column] * value
                    sums[2, column] += direct[ring, column] * direct[ring, column]
                    sums[3, column] += value * value
        norm = math.sqrt(sums[2].sum() * sums[3].sum()) + 1e-9
        for real in range(HARMONIC_COUNT):
            imaginary = HARMONIC_COUNT + real
            for mirrored in range(2):
                sign, row = 1 - 2 * mirrored, 2 * index + mirrored
                cross[row, real] = (sums[0, real] + sign * sums[0, imaginary]) / norm
                cross[row, imaginary] = (sums[1, real] - sign * sums[1, imaginary]) / norm
    return cross


@jit_compile
def _find_peaks(cross_spectra: Floats, rows: Array, count: int) -> list[tuple[float, int, float, bool]]:
    curves = multiply_matrices(cross_spectra, _INVERSE_FOURIER)
    peaks: list[tuple[float, int, float, bool]] = []
    for number in range(len(curves)):
        curve = curves[number]
        threshold, first = curve.max() - MAX_PEAK_DEFICIT, len(peaks)
        for step in range(ANGLE_STEP_COUNT):
            before, value, after = curve[step - 1], curve[step], curve[(step + 1) % ANGLE_STEP_COUNT]
            if value >= max(threshold, before, after) and len(peaks) - first < MAX_PEAKS_PER_CURVE:
                offset = interpolate_peak(before, value, after)
                angle = (step + offset) * 2 * np.pi / ANGLE_STEP_COUNT
                peaks.append(
                    (value - 0.25 * (before - after) * offset, rows[number // 2], angle, number % 2 == 1)
                )
    return [peaks[index] for index in find_smallest_indices(np.array([-peak[0] for peak in peaks]), count)]
