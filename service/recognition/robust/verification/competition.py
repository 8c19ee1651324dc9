"""Compares candidates of different classes at one location, in the regions where their templates differ.

What two classes share is no evidence for either, so the query must show and match the rest.
"""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import cv2
import numpy as np

from service.numeric.geometry import build_scaling, invert_transform
from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.verification.comparison import METRIC_NAMES, Comparison
from service.recognition.robust.verification.structure import MATCHED, TEXTURE, compute_ramp

EDGE_TOLERANCE = 0.2  # of a central difference, for the misalignment of two templates
MIN_VALID_COVERAGE = 0.99
SHARED_MATCH_GAIN, MIN_MATCH_LEAD = 1.5, 0.4  # a competitor's cell need not match quite as well to be shared
MIN_SHARED_FRACTION = 0.15  # of a candidate's matched texture, for another to be its competitor
_BRIGHTNESS, _RESIDUAL, _MATCHED, _VALID = range(4)
ERROR_WEIGHT = 4.0  # of an anomaly's error, in tolerances of residual
_ERROR_NAMES = (
    "chroma_conflict",
    "gain_spread",
    "tone_residual",
    "fill_change",
    "ink_angle_change",
    "overall_chroma_residual",
)
_ERROR_FLOORS = np.array([0.2, 0.25, 0.1, 0.3, 0.1, 0.05]) ** 2  # squared errors that are no evidence
TIE_RATIOS = (0.2, 0.42)
_ERROR_INDICES = [METRIC_NAMES.index(name) for name in _ERROR_NAMES]
NO_DEFICIT = -8.0
NO_EXCESS = -0.5  # for a candidate without competitors, and the limit for one with them


class CompetitionMetrics(NamedTuple):
    """Each is the worst over the competitors. The distinctive region is where the two predictions differ."""

    shared_fraction: float = 0.0  # of the candidate's matched texture, that a competitor matches too
    distinctive_residual: float = 0.0  # the candidate's mean residual in the distinctive region
    distinctive_mass: float = 0.0  # its summed residual there, on a log scale
    distinctive_unmatched: float = 0.0  # the fraction of its texture there that is not matched
    distinctive_peak: float = 0.0  # its largest residual there
    residual_ratio: float = 0.0  # its residual there, over the sum of its own and the competitor's
    matched_ratio: float = 0.0  # the texture that only the competitor matches, over that which only one does
    exclusive_deficit: float = NO_DEFICIT  # the negated log of the texture that only the candidate matches
    matched_deficit: float = -1.0  # the competitor's matched texture less its own, over their sum
    # Its own errors less the competitor's.
    chroma_excess: float = NO_EXCESS
    gain_excess: float = NO_EXCESS
    tone_excess: float = NO_EXCESS
    fill_excess: float = NO_EXCESS
    ink_excess: float = NO_EXCESS
    overall_chroma_excess: float = NO_EXCESS
    decisive_ratio: float = 0.0  # the lowest of all such ratios: 0.5 if nothing tells the two apart
    # Its own errors, where structure does not tell it from the competitor and so these must.
    tied_chroma_residual: float = 0.0
    tied_gain_residual: float = 0.0
    tied_tone_residual: float = 0.0
    tied_fill_residual: float = 0.0
    tied_ink_residual: float = 0.0
    tied_overall_chroma_residual: float = 0.0


_NO_COMPETITOR = CompetitionMetrics()


class _Layers(NamedTuple):
    pixels: Array  # (height, width, 4) on level 1
    to_image: Floats
    from_image: Floats


class Competition:
    """Compares each pair of one query's candidates once, however often their location is decided."""

    def __init__(self) -> None:
        self._layers: dict[Comparison, _Layers] = {}
        self._pair_metrics: dict[tuple[Comparison, Comparison], Sequence[float]] = {}

    def measure_candidates(self, comparisons: Sequence[Comparison]) -> Floats:
        """Return the (n, len(CompetitionMetrics)) metrics of each candidate against the others."""
        for pair in permutations(comparisons, 2):
            if pair not in self._pair_metrics:
                self._pair_metrics[pair] = self._measure_pair(*pair)
        table = [
            [self._pair_metrics.get((candidate, other), _NO_COMPETITOR) for other in comparisons]
            for candidate in comparisons
        ]
        metrics: Floats = np.array(table, np.float32).max(axis=1)
        return metrics

    def _measure_pair(self, candidate: Comparison, competitor: Comparison) -> Sequence[float]:
        for each in {candidate, competitor} - self._layers.keys():
            self._layers[each] = _stack_layers(each)
        own, other = self._layers[candidate], self._layers[competitor]
        warped = cv2.warpPerspective(
            other.pixels,
            other.from_image @ own.to_image,
            own.pixels.shape[1::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        texture, tolerance = candidate.structures[0].maps[TEXTURE], candidate.differences.tolerance
        metrics = CompetitionMetrics(*_compare_layers(own.pixels, warped, texture, tolerance))
        if metrics.shared_fraction < MIN_SHARED_FRACTION:
            return _NO_COMPETITOR
        return _add_error_metrics(metrics, candidate, competitor)


def _add_error_metrics(
    metrics: CompetitionMetrics, candidate: Comparison, competitor: Comparison
) -> list[float]:
    """Fill in the metrics that come from the two candidates' errors of colour and tone."""
    own, other, shared = (
        candidate.metrics[_ERROR_INDICES],
        competitor.metrics[_ERROR_INDICES],
        metrics.shared_fraction,
    )
    ratios = (own**2 + _ERROR_FLOORS / 2) / (own**2 + other**2 + _ERROR_FLOORS)
    structure_ratio = min(metrics.residual_ratio, metrics.matched_ratio)
    excess = (own - other) * shared + NO_EXCESS * (1 - shared)
    tie = compute_ramp(structure_ratio, *TIE_RATIOS) * shared
    structure_metrics = metrics[: CompetitionMetrics._fields.index("chroma_excess")]
    return [*structure_metrics, *excess, min(structure_ratio, ratios.min()) * shared, *(own * tie)]


def _stack_layers(comparison: Comparison) -> _Layers:
    brightness, valid = (
        cv2.pyrDown(comparison.prediction.grey),
        comparison.pair.valid_masks[1].astype(np.float32),
    )
    residual = comparison.differences.residual + ERROR_WEIGHT * comparison.anomaly.errors
    pixels = cv2.merge([brightness, residual, comparison.structures[0].maps[MATCHED], valid])
    to_image = comparison.alignment.to_image @ build_scaling(2)
    return _Layers(pixels, to_image, invert_transform(to_image))


@jit_compile
def _compare_layers(own: Floats, other: Array, texture: Floats, tolerance: float) -> tuple[Any, ...]:
    zero, one = np.float32(0), np.float32(1)
    area = own_residual = other_residual = distinctive_texture = distinctive_matched = zero
    peak = matched = other_matched = shared = own_only = other_only = zero
    for y in range(1, own.shape[0] - 1):
        for x in range(1, own.shape[1] - 1):
            own_match, other_match = own[y, x, _MATCHED], other[y, x, _MATCHED]
            matched += own_match
            if own[y, x, _VALID] == 0 or other[y, x, _VALID] < np.float32(MIN_VALID_COVERAGE):
                continue
            other_matched += other_match
            shared += min(own_match, np.float32(SHARED_MATCH_GAIN) * other_match)
            own_only += max(own_match - other_match - np.float32(MIN_MATCH_LEAD), zero)
            other_only += max(other_match - own_match - np.float32(MIN_MATCH_LEAD), zero)
            edge = abs(own[y, x + 1, _BRIGHTNESS] - own[y, x - 1, _BRIGHTNESS])
            edge += abs(own[y + 1, x, _BRIGHTNESS] - own[y - 1, x, _BRIGHTNESS])
            difference = abs(own[y, x, _BRIGHTNESS] - other[y, x, _BRIGHTNESS])
            ratio = difference / (np.float32(tolerance) + np.float32(EDGE_TOLERANCE) * edge)
            weight = min(max(ratio + ratio - one, zero), one)
            area, peak = area + weight, max(peak, weight * own[y, x, _RESIDUAL])
            own_residual += weight * own[y, x, _RESIDUAL]
            other_residual += weight * other[y, x, _RESIDUAL]
            distinctive_texture += weight * texture[y, x]
            distinctive_matched += weight * own_match
    return (
        shared / (matched + 5),
        math.sqrt(own_residual / (area + 2)),
        math.log1p(own_residual),
        1 - (distinctive_matched + 1) / (distinctive_texture + 2),
        math.sqrt(peak),
        (own_residual + 0.5) / (own_residual + other_residual + 1),
        (other_only + 1) / (own_only + other_only + 2),
        -math.log1p(own_only),
        (other_matched - matched) / (other_matched + matched + 1),
    )
