"""Local correlation of gradients, which no smooth change of illumination affects.

Each cell of 2×2 pixels is softly classified by whether the template and the query have texture there, and
by whether the two correlate: matched, replaced by other texture, lost (as under glare), or added.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.verification.aligned_pair import GRADIENT_NOISE_GAINS, AlignedPair

WINDOW_SIZE, WINDOW_SIGMA = (5, 5), 1.1  # cells
MIN_TEXTURE_ENERGY = 0.012**2  # a squared central difference that is no evidence
RELATIVE_TEXTURE_ENERGY = 0.04  # the same, as a fraction of the template's mean energy
MIN_GAIN, MAX_GAIN = 0.1, 4.0
MIN_SIGNAL_FRACTION = 0.3  # of a cell's energy, whatever the estimated noise
TEXTURE_RATIOS, STRONG_TEXTURE_RATIOS = (0.5, 2.0), (2.0, 8.0)  # of energy to its floor
FAINT_TEXTURE_RATIO = 0.3
MATCH_CORRELATIONS = (0.5, 0.85)  # between which a cell goes from unmatched to matched
CONFLICT_CORRELATIONS = (0.25, 0.6)  # between which it goes from conflicting to not conflicting
TEXTURE, MATCHED, CONFLICT, CORRELATION = range(4)  # the planes of `Structure.maps`


class StructureMetrics(NamedTuple):
    """The first three are fractions of the template's texture."""

    matched: float
    replaced: float
    lost: float
    added: float  # the fraction of the compared area
    correlation: float  # the mean over cells with texture
    log_z_score: float  # of the summed correlation, against chance


class Structure(NamedTuple):
    metrics: StructureMetrics
    maps: Floats  # (4, height / 2, width / 2), each from 0 to 1
    products: Floats  # (height / 2, width / 2, 4): the cells' sums of a·a, b·b, a·b and 1, of gradients a, b
    mean_energy: float  # of the template's gradients
    gain: float  # from those to the query's


def compare_structure(pair: AlignedPair, level: int) -> Structure:
    products = _pool_gradient_products(pair.template[level], pair.query[level], pair.valid_masks[level])
    moments = cv2.GaussianBlur(products, WINDOW_SIZE, WINDOW_SIGMA)
    template_noise, query_noise = (
        GRADIENT_NOISE_GAINS[level] * std**2 for std in (pair.template_noise_std, pair.query_noise_std)
    )
    mean_energy, gain = _estimate_energies(products, moments, template_noise)
    metrics, maps = _classify_cells(products, moments, mean_energy, gain, template_noise, query_noise)
    return Structure(StructureMetrics(*metrics), maps, products, mean_energy, gain)


@jit_compile
def compute_ramp(value: float, low: float, high: float) -> float:
    """Return 0 at `low` and below, 1 at `high` and above, and a linear ramp between."""
    return min(max((value - low) / (high - low), 0.0), 1.0)


@jit_compile
def _pool_gradient_products(template: Floats, query: Floats, mask: Array) -> Floats:
    height, width = mask.shape
    products, line = np.zeros((height // 2, width // 2, 4), np.float32), np.zeros((4, width), np.float32)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            weight = np.float32(mask[y, x])
            ax, ay = template[y, x + 1] - template[y, x - 1], template[y + 1, x] - template[y - 1, x]
            bx, by = query[y, x + 1] - query[y, x - 1], query[y + 1, x] - query[y - 1, x]
            line[0, x], line[1, x] = weight * (ax * ax + ay * ay), weight * (bx * bx + by * by)
            line[2, x], line[3, x] = weight * (ax * bx + ay * by), weight
        cells = products[y // 2]
        for column in range(width // 2):
            for plane in range(4):
                cells[column, plane] += line[plane, 2 * column] + line[plane, 2 * column + 1]
    return products


@jit_compile
def _estimate_energies(products: Floats, moments: Array, template_noise: float) -> tuple[float, float]:
    """Return the template's mean gradient energy, and the query's gain where the two correlate."""
    energy = count = covariance = variance = 1e-9
    for y in range(products.shape[0]):
        for x in range(products.shape[1]):
            energy, count = energy + products[y, x, 0], count + products[y, x, 3]
            aa, bb, ab = moments[y, x, 0], moments[y, x, 1], max(moments[y, x, 2], np.float32(0))
            weight = (ab * ab / (aa * bb + np.float32(1e-12))) ** 2
            covariance, variance = covariance + weight * ab, variance + weight * aa
    return max(energy / count - template_noise, 0.0), min(max(covariance / variance, MIN_GAIN), MAX_GAIN)


@jit_compile
def _classify_cells(
    products: Floats,
    moments: Array,
    mean_energy: float,
    gain: float,
    template_noise: float,
    query_noise: float,
) -> tuple[tuple[float, float, float, float, float, float], Floats]:
    height, width, _ = products.shape
    floor = MIN_TEXTURE_ENERGY + RELATIVE_TEXTURE_ENERGY * mean_energy
    query_floor = gain * gain * floor + MIN_TEXTURE_ENERGY / 4 + query_noise
    # The query is judged only where it could show the template's texture above its own noise.
    template_floor = max(floor + template_noise, query_floor / (gain * gain))
    maps = np.zeros((4, height, width), np.float32)
    area = texture = matched = replaced = lost = added = correlation_sum = weight_sum = weight_squares = 1e-6
    raw_sum = 0.0
    for y in range(height):
        for x in range(width):
            coverage = products[y, x, 3] / 4
            if coverage == 0:
                continue
            scale = 1 / moments[y, x, 3]
            aa, bb, ab = moments[y, x, 0] * scale, moments[y, x, 1] * scale, moments[y, x, 2] * scale
            signal_a, signal_b = (
                max(aa - template_noise, MIN_SIGNAL_FRACTION * aa),
                max(bb - query_noise, MIN_SIGNAL_FRACTION * bb),
            )
            correlation = min(ab / math.sqrt(signal_a * signal_b + 1e-14), 1.0)
            in_template = compute_ramp(signal_a / template_floor, *TEXTURE_RATIOS)
            in_query = compute_ramp(signal_b / query_floor, *TEXTURE_RATIOS)
            match = compute_ramp(correlation, *MATCH_CORRELATIONS)
            conflict = in_query * (1 - compute_ramp(correlation, *CONFLICT_CORRELATIONS))
            weight = coverage * in_template
            area, texture, matched = area + coverage, texture + weight, matched + weight * match
            replaced, lost = replaced + weight * conflict, lost + weight * (1 - in_query) * (1 - match)
            added += (
                coverage
                * (1 - in_template)
                * conflict
                * compute_ramp(signal_b / query_floor, *STRONG_TEXTURE_RATIOS)
            )
            both = coverage * max(in_template, in_query)
            correlation_sum, weight_sum = correlation_sum + both * correlation, weight_sum + both
            raw_weight = coverage * aa / (aa + floor + 2 * template_noise)
            raw_sum += raw_weight * ab / math.sqrt(aa * bb + 1e-14)
            weight_squares += raw_weight * raw_weight
            maps[TEXTURE, y, x], maps[MATCHED, y, x] = weight, weight * match
            maps[CONFLICT, y, x] = coverage * conflict
            maps[CORRELATION, y, x] = max(correlation, 0.0) * min(
                signal_a / (FAINT_TEXTURE_RATIO * floor), 1.0
            )
    log_z_score = math.log1p(max(raw_sum, 0.0) / math.sqrt(weight_squares + 1))
    fractions = matched / (texture + 1), replaced / (texture + 1), lost / (texture + 1), added / area
    return (*fractions, correlation_sum / (weight_sum + 1), log_z_score), maps
