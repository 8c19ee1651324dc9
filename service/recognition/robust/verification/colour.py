"""Compares colours under another illuminant and camera.

The query is white-balanced to the template, by a gain for red and for blue and one factor of saturation.
Glare adds the illuminant's colour, so after that balance it changes brightness and leaves chroma alone.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.imaging.luma import LUMA_WEIGHTS
from service.numeric.jit import jit_compile
from service.numeric.linalg import solve_positive_definite
from service.numeric.types import Array, Floats

CHROMA_FLOOR = 0.024  # relative to the mean brightness; less variation is no evidence
TINT_AXIS = (0.866, 0.5)  # in opponent coordinates, at right angles to red against blue
MIN_SATURATION_RATIO, MAX_SATURATION_RATIO = 0.4, 1.8  # beyond the ratio of contrasts
MIN_GAIN, MAX_GAIN = 0.25, 4.0
DARK_OFFSET = 0.03  # keeps channel ratios finite
GAIN_RIDGE, SATURATION_RIDGE = 2e-3, 2e-3
WHITE_EXPONENT = 6
PEAK_WINDOW = (3, 3)  # pixels of level 2


class ColourMetrics(NamedTuple):
    has_colour: float = 0.0
    template_chroma: float = 0.0  # its variation, on a log scale
    chroma_conflict: float = 0.0  # the fraction of that variation that the balance leaves unexplained
    hue_rotation: float = 0.0  # the sine of the best common rotation of hues
    saturation_change: float = 0.0  # the absolute log ratio
    gain_spread: float = 0.0  # the channels' log gains, as a distance from neutral
    tint_change: float = 0.0  # its part from green to magenta, along which illuminants hardly vary
    white_shift: float = 0.0  # the distance between the brightest pixels' colours, after the balance
    mean_hue_conflict: float = 0.0  # of the two mean colours, where both are saturated
    # Unexplained chroma over the mean brightness: where texture matches, everywhere, and at the worst match.
    matched_chroma_residual: float = 0.0
    overall_chroma_residual: float = 0.0
    chroma_peak: float = 0.0


class ColourComparison(NamedTuple):
    """Arrays are level 1, as (height, width, 3): the two opponent chroma coordinates, then brightness."""

    metrics: ColourMetrics
    predicted: Floats
    observed: Floats


def compare_colour(
    template: Floats, query: Floats, brightness: Floats, weights: Floats, mask: Array, contrast_gain: float
) -> ColourComparison:
    """`template` and `query` are RGB on level 1, and `brightness` the prediction of the query's there.

    `weights` and `mask`, on level 2, are the pixels that match and those that are compared.
    """
    coarse = cv2.pyrDown(template), cv2.pyrDown(query)
    gains, saturation = _fit_balance(*coarse, weights, contrast_gain)
    metrics, residuals = _measure_balance(*coarse, weights, mask, gains, saturation)
    peak = math.sqrt(max(cv2.blur(residuals, PEAK_WINDOW).max(), 0))
    return ColourComparison(
        ColourMetrics._make((1.0, *metrics, peak)),
        *_apply_balance(template, query, brightness, gains, saturation),
    )


@jit_compile
def compute_chroma(red: float, green: float, blue: float) -> tuple[float, float]:
    """Orthonormal opponent coordinates."""
    return (red - green) * 0.7071, (2 * blue - red - green) * 0.4082


@jit_compile
def compute_log_chroma(colour: Floats) -> tuple[float, float]:
    red, green, blue = colour[0] + DARK_OFFSET, colour[1] + DARK_OFFSET, colour[2] + DARK_OFFSET
    return compute_chroma(math.log(red), math.log(green), math.log(blue))


@jit_compile
def _fit_balance(
    template: Array, query: Array, weights: Floats, contrast_gain: float
) -> tuple[Floats, float]:
    """Least squares for chroma(gains · query) = saturation · chroma(template). Gains keep the brightness."""
    moments, mean, mass = np.zeros((4, 4)), np.zeros(3), 1e-9
    for y in range(weights.shape[0]):
        for x in range(weights.shape[1]):
            weight = weights[y, x]
            if weight > 0:
                red, green, blue = (
                    np.float64(query[y, x, 0]),
                    np.float64(query[y, x, 1]),
                    np.float64(query[y, x, 2]),
                )
                u, v = compute_chroma(template[y, x, 0], template[y, x, 1], template[y, x, 2])
                # The coefficients of the red gain, the blue gain and the saturation, and the constant.
                first, second = (
                    (0.7071 * red, 0.0, -u, 0.7071 * green),
                    (-0.4082 * red, 0.8164 * blue, -v, 0.4082 * green),
                )
                for row in range(3):
                    mean[row] += weight * query[y, x, row]
                    for column in range(row, 4):
                        moments[row, column] += weight * (
                            first[row] * first[column] + second[row] * second[column]
                        )
                mass += weight
    energy = (mean.sum() / mass / 3 + DARK_OFFSET) ** 2
    normal, targets = moments[:3, :3].copy(), moments[:3, 3].copy()
    for row in range(3):
        ridge = mass * (GAIN_RIDGE * energy if row < 2 else SATURATION_RIDGE)
        normal[row, row] += ridge
        targets[row] += ridge * (1.0 if row < 2 else contrast_gain)
    fitted = solve_positive_definite(normal, targets)[2]
    saturation = min(max(fitted, MIN_SATURATION_RATIO * contrast_gain), MAX_SATURATION_RATIO * contrast_gain)
    for row in range(2):
        targets[row] -= normal[row, 2] * saturation
    solution, gains = solve_positive_definite(normal[:2, :2].copy(), targets[:2].copy()), np.ones(3)
    gains[0], gains[2] = min(max(solution[0], MIN_GAIN), MAX_GAIN), min(max(solution[1], MIN_GAIN), MAX_GAIN)
    scale = (mean.sum() + 1e-9) / (gains[0] * mean[0] + mean[1] + gains[2] * mean[2] + 1e-9)
    for channel in range(3):
        gains[channel] *= scale
    return gains, saturation * scale


@jit_compile
def _measure_balance(
    template: Array, query: Array, weights: Floats, mask: Array, gains: Floats, saturation: float
) -> tuple[tuple[float, ...], Floats]:
    """Return all metrics but the first and the last, and each matching pixel's squared residual."""
    height, width = weights.shape
    means, whites, residuals = np.zeros((2, 3)), np.zeros((2, 3)), np.zeros((height, width), np.float32)
    mass = white_mass = area = 1e-9
    au_sum = av_sum = bu_sum = bv_sum = aa = bb = ab = cross = overall = 0.0
    for y in range(height):
        for x in range(width):
            if mask[y, x]:
                a, b, weight = template[y, x], query[y, x], weights[y, x]
                white_weight = weight * min(a[0], a[1], a[2]) ** WHITE_EXPONENT
                mass, white_mass, area = mass + weight, white_mass + white_weight, area + 1
                for channel in range(3):
                    means[0, channel] += weight * a[channel]
                    means[1, channel] += weight * b[channel]
                    whites[0, channel] += white_weight * a[channel]
                    whites[1, channel] += white_weight * b[channel] * gains[channel]
                au, av = compute_chroma(saturation * a[0], saturation * a[1], saturation * a[2])
                bu, bv = compute_chroma(gains[0] * b[0], gains[1] * b[1], gains[2] * b[2])
                au_sum, av_sum = au_sum + weight * au, av_sum + weight * av
                bu_sum, bv_sum = bu_sum + weight * bu, bv_sum + weight * bv
                aa, bb = aa + weight * (au * au + av * av), bb + weight * (bu * bu + bv * bv)
                ab, cross = ab + weight * (au * bu + av * bv), cross + weight * (au * bv - av * bu)
                error = (au - bu) ** 2 + (av - bv) ** 2
                overall, residuals[y, x] = overall + error, weight * error
    for side in range(2):
        for channel in range(3):
            means[side, channel] /= mass
            whites[side, channel] /= white_mass
    energy = (means[1].mean() + DARK_OFFSET) ** 2
    for y in range(height):
        for x in range(width):
            residuals[y, x] /= energy
    matched, scale = max(aa + bb - 2 * ab, 0.0) / mass / energy, 1 / mass / energy
    aa, bb = (
        max(aa - (au_sum**2 + av_sum**2) / mass, 0.0) * scale,
        max(bb - (bu_sum**2 + bv_sum**2) / mass, 0.0) * scale,
    )
    ab = (ab - (au_sum * bu_sum + av_sum * bv_sum) / mass) * scale
    cross = (cross - (au_sum * bv_sum - av_sum * bu_sum) / mass) * scale
    floor, norm = CHROMA_FLOOR**2, math.sqrt(aa * bb)
    (tu, tv), (qu, qv) = compute_log_chroma(means[0]), compute_log_chroma(means[1])
    (wtu, wtv), (wqu, wqv) = compute_log_chroma(whites[0]), compute_log_chroma(whites[1])
    gain_u, gain_v = compute_chroma(math.log(gains[0]), math.log(gains[1]), math.log(gains[2]))
    metrics = (
        math.log1p(math.sqrt(aa / floor)),
        math.sqrt(max(norm - ab, 0.0) / (norm + floor)),
        abs(cross) / (norm + floor),
        abs(math.log((bb + floor) / (aa + floor))) / 2,
        math.sqrt(math.hypot(gain_u, gain_v)),
        math.sqrt(abs(TINT_AXIS[0] * gain_u + TINT_AXIS[1] * gain_v)),
        math.sqrt(math.hypot(wqu - wtu, wqv - wtv)),
        math.sqrt(max(math.hypot(tu, tv) * math.hypot(qu, qv) - tu * qu - tv * qv, 0.0)),
        math.sqrt(matched),
        math.sqrt(overall / area / energy),
    )
    return metrics, residuals


@jit_compile
def _apply_balance(
    template: Floats, query: Floats, brightness: Floats, gains: Floats, saturation: float
) -> tuple[Floats, Floats]:
    predicted, observed = np.empty_like(template), np.empty_like(query)
    for y in range(template.shape[0]):
        for x in range(template.shape[1]):
            a, b = template[y, x], query[y, x]
            predicted[y, x, 0], predicted[y, x, 1] = compute_chroma(
                saturation * a[0], saturation * a[1], saturation * a[2]
            )
            observed[y, x, 0], observed[y, x, 1] = compute_chroma(
                gains[0] * b[0], gains[1] * b[1], gains[2] * b[2]
            )
            predicted[y, x, 2] = brightness[y, x]
            observed[y, x, 2] = LUMA_WEIGHTS[0] * b[0] + LUMA_WEIGHTS[1] * b[1] + LUMA_WEIGHTS[2] * b[2]
    return predicted, observed
