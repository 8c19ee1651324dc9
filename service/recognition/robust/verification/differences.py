"""Connected regions in which the query departs from its prediction, and what they are made of.

Other print is made of the object's own colours and lies inside it. An occluder has foreign colours or
crosses the outline. A region that the template's edges bound is a missing or exchanged part.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.verification.aligned_pair import AlignedPair
from service.recognition.robust.verification.photometric import Prediction
from service.recognition.robust.verification.structure import CORRELATION, MATCHED, compute_ramp

MIN_TOLERANCE = 0.02  # of white
CONTRAST_TOLERANCE, RESIDUAL_TOLERANCE, NOISE_TOLERANCE = 0.3, 2.0, 2.0
CHROMA_TOLERANCE, RELATIVE_CHROMA_TOLERANCE = 1.0, 0.35
SAME_TEXTURE_CORRELATIONS = (0.85, 0.96)  # above which a difference in brightness is illumination
MAX_RESIDUAL = 4.0  # tolerances
BRIGHTNESS_BIN_COUNT, CHROMA_BIN_COUNT = 12, 12
CHROMA_BIN_OFFSET = 0.54  # puts grey in the middle of a bin
MAX_SATURATION_GAIN = 1.5
MIN_PALETTE_FRACTION = 0.002  # of the compared area
BORDER_DEPTH = 6.0  # pixels of level 0
MARGIN_BORDER_WEIGHT = 0.3  # where the compared area includes a margin, print may well reach its border
RECOLOURED_DISTANCES = (0.07, 0.16)  # of chroma
EDGE_TOLERANCES = 1.5  # the step in the template that counts as an edge
(_AREA, _ADDED, _REMOVED, _OWN, _BORDER, _BOUNDARY, _BOUNDED, _DIFFERING, _COLUMN_COUNT) = range(9)

_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


class DifferenceMetrics(NamedTuple):
    """Areas and residual masses are in pixels of level 1, on a log scale, for the worst component."""

    differing_fraction: float
    largest_area: float
    print_added: float  # own colours where the template is nearer its background
    print_removed: float
    print_exchanged: float  # the smaller of the two within one component
    print_strength: float  # the mean residual of a component of own colours
    bounded_area: float  # that the template's edges enclose
    occluded_area: float  # of foreign colours, or across the outline
    mean_residual: float  # over the compared area, outside the occluders
    recoloured_area: float  # where the same texture has another colour
    relative_tolerance: float  # the tolerance over the contrast, on a log scale


class Differences(NamedTuple):
    metrics: DifferenceMetrics
    residual: Floats  # on level 1, in tolerances; above 1 is a difference
    mask: Array  # on level 1: the components
    tolerance: float


def find_differences(pair: AlignedPair, prediction: Prediction, maps: Floats) -> Differences:
    """`maps` is the structure comparison of level 0, whose cells are the pixels of level 1."""
    noise_std = math.hypot(pair.template_noise_std, pair.query_noise_std)
    tolerance = (
        MIN_TOLERANCE
        + CONTRAST_TOLERANCE * prediction.contrast
        + max(RESIDUAL_TOLERANCE * prediction.residual_scale, NOISE_TOLERANCE * noise_std)
    )
    signed = _pool_residual(pair.query[0], prediction.grey, pair.valid_masks[0], maps[CORRELATION], tolerance)
    predicted, observed = prediction.colour, prediction.query_colour
    if predicted is None or observed is None:
        predicted, observed = _add_zero_chroma(cv2.pyrDown(prediction.grey)), _add_zero_chroma(pair.query[1])
    residual = _merge_chroma_residual(signed, predicted, observed, pair.valid_masks[1], tolerance)
    mask = cv2.morphologyEx((residual > 1).view(np.uint8), cv2.MORPH_CLOSE, _DISC)
    count, labels = cv2.connectedComponents(mask)
    table = _measure_components(
        labels, count, signed, residual, predicted, observed, pair.depth, pair.valid_masks[1], tolerance
    )
    metrics = _summarise_components(
        table, labels, residual, pair.valid_masks[1], MARGIN_BORDER_WEIGHT if pair.has_margin else 1.0
    )
    recoloured_area = math.log1p(_sum_recoloured(predicted, observed, residual, maps[MATCHED]))
    relative_tolerance = math.log(tolerance / (prediction.contrast + MIN_TOLERANCE))
    return Differences(
        DifferenceMetrics(*metrics, recoloured_area, relative_tolerance), residual, mask, tolerance
    )


def _add_zero_chroma(brightness: Array) -> Floats:
    result = np.zeros((*brightness.shape, 3), np.float32)
    result[..., 2] = brightness
    return result


@jit_compile
def _pool_residual(
    query: Floats, predicted: Floats, mask: Array, correlation: Floats, tolerance: float
) -> Floats:
    """Return level 1 of the query's signed distance from the prediction, in tolerances.

    The distance is from the envelope of each pixel's neighbours, which absorbs a misalignment of one pixel.
    """
    height, width = correlation.shape
    result, line = np.zeros((height, width), np.float32), np.zeros(2 * width, np.float32)
    for y in range(1, 2 * height - 1):
        for x in range(2 * width - 2):
            a, b, c = predicted[y, x], predicted[y, x + 1], predicted[y, x + 2]
            above, below, value = predicted[y - 1, x + 1], predicted[y + 1, x + 1], query[y, x + 1]
            nearest = min(max(value, min(a, b, c, above, below)), max(a, b, c, above, below))
            line[x + 1] = (value - nearest) * np.float32(mask[y, x + 1])
        for x in range(width):
            result[y // 2, x] += line[2 * x] + line[2 * x + 1]
    for y in range(height):
        for x in range(width):
            weight = 1 - compute_ramp(correlation[y, x], *SAME_TEXTURE_CORRELATIONS)
            result[y, x] = min(max(result[y, x] * weight / (3 * tolerance), -MAX_RESIDUAL), MAX_RESIDUAL)
    return result


@jit_compile
def _merge_chroma_residual(
    signed: Floats, predicted: Floats, observed: Floats, mask: Array, tolerance: float
) -> Floats:
    height, width = mask.shape
    result = np.zeros((height, width), np.float32)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if mask[y, x]:
                u, v = predicted[y, x, 0], predicted[y, x, 1]
                edge = abs(predicted[y, x + 1, 0] - predicted[y, x - 1, 0]) + abs(
                    predicted[y + 1, x, 0] - predicted[y - 1, x, 0]
                )
                edge += abs(predicted[y, x + 1, 1] - predicted[y, x - 1, 1]) + abs(
                    predicted[y + 1, x, 1] - predicted[y - 1, x, 1]
                )
                allowed = CHROMA_TOLERANCE * tolerance + RELATIVE_CHROMA_TOLERANCE * (
                    math.sqrt(u * u + v * v) + edge
                )
                chroma = math.sqrt((observed[y, x, 0] - u) ** 2 + (observed[y, x, 1] - v) ** 2) / allowed
                result[y, x] = max(abs(signed[y, x]), min(chroma, MAX_RESIDUAL))
    return result


@jit_compile
def _sum_recoloured(predicted: Floats, observed: Floats, residual: Floats, matched: Floats) -> float:
    """Glare only desaturates, so the distance is from the nearest paler version of the prediction."""
    total = 0.0
    for y in range(residual.shape[0]):
        for x in range(residual.shape[1]):
            if residual[y, x] > 1:
                u, v, query_u, query_v = (
                    predicted[y, x, 0],
                    predicted[y, x, 1],
                    observed[y, x, 0],
                    observed[y, x, 1],
                )
                scale = min(
                    max((u * query_u + v * query_v) / (u * u + v * v + 1e-6), 0.0), MAX_SATURATION_GAIN
                )
                distance = math.hypot(query_u - scale * u, query_v - scale * v)
                total += matched[y, x] * compute_ramp(distance, *RECOLOURED_DISTANCES)
    return total


@jit_compile
def _find_bin(colour: Floats) -> tuple[int, int, int]:
    return (
        min(max(int((colour[0] + CHROMA_BIN_OFFSET) * CHROMA_BIN_COUNT), 1), CHROMA_BIN_COUNT),
        min(max(int((colour[1] + CHROMA_BIN_OFFSET) * CHROMA_BIN_COUNT), 1), CHROMA_BIN_COUNT),
        min(max(int(colour[2] * BRIGHTNESS_BIN_COUNT + 1), 1), BRIGHTNESS_BIN_COUNT),
    )


@jit_compile
def _measure_components(
    labels: Array,
    count: int,
    signed: Floats,
    residual: Floats,
    predicted: Floats,
    observed: Floats,
    depth: Floats,
    mask: Array,
    tolerance: float,
) -> Floats:
    """Return a (count, _COLUMN_COUNT) table of sums over each component."""
    height, width = mask.shape
    table = np.zeros((count, _COLUMN_COUNT))
    if count == 1:
        return table
    palette = np.zeros((CHROMA_BIN_COUNT + 2, CHROMA_BIN_COUNT + 2, BRIGHTNESS_BIN_COUNT + 2), np.int32)
    total, mean = 0, 0.0
    for y in range(height):
        for x in range(width):
            if mask[y, x]:
                palette[_find_bin(predicted[y, x])] += 1
                total, mean = total + 1, mean + predicted[y, x, 2]
    mean /= max(total, 1)
    for y in range(2, height - 2):
        for x in range(2, width - 2):
            if labels[y, x] == 0:
                continue
            row = table[labels[y, x]]
            row[_AREA] += 1
            if min(labels[y - 1, x], labels[y + 1, x], labels[y, x - 1], labels[y, x + 1]) == 0:
                step = max(
                    abs(predicted[y, x + 2, 2] - predicted[y, x - 2, 2]),
                    abs(predicted[y + 2, x, 2] - predicted[y - 2, x, 2]),
                )
                query_step = max(
                    abs(observed[y, x + 2, 2] - observed[y, x - 2, 2]),
                    abs(observed[y + 2, x, 2] - observed[y - 2, x, 2]),
                )
                row[_BOUNDARY] += 1
                row[_BOUNDED] += step > max(EDGE_TOLERANCES * tolerance, query_step / 2)
            row[_BORDER] += depth[2 * y, 2 * x] < BORDER_DEPTH
            if residual[y, x] > 1:
                u, v, level = _find_bin(observed[y, x])
                frequency = palette[u, v, level - 1] + palette[u, v, level] + palette[u, v, level + 1]
                row[_DIFFERING] += 1
                row[_OWN] += min(frequency / (MIN_PALETTE_FRACTION * total + 1), 1.0)
                is_added = abs(observed[y, x, 2] - mean) > abs(predicted[y, x, 2] - mean)
                row[_ADDED if is_added else _REMOVED] += max(abs(signed[y, x]), 1.0) - 0.5
    return table


@jit_compile
def _summarise_components(
    table: Floats, labels: Array, residual: Floats, mask: Array, border_weight: float
) -> tuple[float, float, float, float, float, float, float, float, float]:
    largest = added = removed = exchanged = strength = bounded = occluded = differing = 0.0
    foreignness = np.zeros(len(table), np.float32)
    for label in range(1, len(table)):
        row = table[label]
        area = row[_AREA] + 1e-6
        interior = 1 - border_weight * compute_ramp(row[_BORDER] / math.sqrt(area), 0.0, 2.0)
        own = interior * (row[_OWN] / (row[_DIFFERING] + 1e-6)) ** 3
        foreignness[label] = 1 - own
        largest, differing, occluded = max(largest, area), differing + area, occluded + (1 - own) * area
        added, removed = max(added, own * row[_ADDED]), max(removed, own * row[_REMOVED])
        exchanged = max(exchanged, own * min(row[_ADDED], row[_REMOVED]))
        strength = max(strength, own * (row[_ADDED] + row[_REMOVED]) / (row[_DIFFERING] + 4))
        bounded = max(bounded, area * (row[_BOUNDED] / (row[_BOUNDARY] + 2)) ** 3)
    total, residual_sum, visible = 1e-6, 0.0, 1.0
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            weight = mask[y, x] * (1 - foreignness[labels[y, x]])
            total, visible, residual_sum = (
                total + mask[y, x],
                visible + weight,
                residual_sum + weight * residual[y, x],
            )
    return (
        min(differing / total, 1.0),
        math.log1p(largest),
        math.log1p(added),
        math.log1p(removed),
        math.log1p(exchanged),
        strength,
        math.log1p(bounded),
        math.log1p(occluded),
        math.sqrt(residual_sum / visible),
    )
