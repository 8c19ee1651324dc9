"""The query's brightness and colour as predicted from the template, under another illumination and camera."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.linalg import solve_positive_definite
from service.numeric.types import Array, Floats
from service.recognition.robust.verification.aligned_pair import AlignedPair
from service.recognition.robust.verification.colour import DARK_OFFSET, ColourMetrics, compare_colour
from service.recognition.robust.verification.structure import CONFLICT, MATCHED, TEXTURE, Structure

TERM_COUNT = 8  # 1, t, t², t·x, t·y, t·r², x, y: a tone curve, uneven illumination and veiling glare
RIDGE, LINEAR_RIDGE = 3e-4, 1e-6
ITERATION_COUNT = 3
FLAT_WEIGHT = 0.15  # of a cell without texture, relative to a matched one
MIN_RESIDUAL_SCALE = 0.01
LOW_PASS_DEPTH, LOW_PASS_NOISE_GAIN = 14.0, 0.15  # pixels of level 0; of its noise


class ToneMetrics(NamedTuple):
    """How far the brightness of flat areas, such as a symbol's fill, is from a gain and an offset."""

    tone_residual: float  # relative to the contrast
    contrast_change: float  # the absolute log ratio of the two images' contrast over their brightness
    smooth_residual: float  # the log ratio of the largest low-pass residual to what noise explains
    smooth_signal: float  # the same for the low-pass contrast


class Prediction(NamedTuple):
    grey: Floats  # level 0
    colour: Floats | None  # as in ColourComparison
    query_colour: Floats | None
    residual_scale: float  # the robust deviation of brightness from the prediction
    contrast: float  # the prediction's standard deviation
    tone_metrics: ToneMetrics
    colour_metrics: ColourMetrics


def predict_query(pair: AlignedPair, structure: Structure) -> Prediction:
    """`structure` is that of level 1, whose cells are the pixels of level 2."""
    maps, gain = structure.maps, structure.gain
    coefficients, weights, residual_scale = _fit_tone(
        pair.template[2], pair.query[2], pair.valid_masks[2], maps
    )
    grey = _apply_tone(pair.template[0], coefficients)
    contrast = float(cv2.meanStdDev(grey, mask=pair.valid_masks[0].view(np.uint8))[1][0, 0])
    tone = ToneMetrics(
        *_compare_tone(pair.template[2], pair.query[2], pair.valid_masks[2], maps, coefficients),
        *_compare_low_pass(pair, coefficients),
    )
    if pair.template_colour is None or pair.query_colour is None or pair.is_inverted:
        return Prediction(grey, None, None, residual_scale, contrast, tone, ColourMetrics())
    brightness = _apply_tone(pair.template[1], coefficients)
    metrics, colour, query_colour = compare_colour(
        pair.template_colour, pair.query_colour, brightness, weights, pair.valid_masks[2], gain
    )
    return Prediction(grey, colour, query_colour, residual_scale, contrast, tone, metrics)


def _compare_low_pass(pair: AlignedPair, coefficients: Floats) -> tuple[float, float]:
    """Compare the interior on level 3, where even heavy noise has averaged out."""
    predicted, query = cv2.pyrDown(_apply_tone(pair.template[2], coefficients)), cv2.pyrDown(pair.query[2])
    mask = (pair.depth[::8, ::8] > LOW_PASS_DEPTH).view(np.uint8)
    noise_std = (
        LOW_PASS_NOISE_GAIN * math.hypot(pair.template_noise_std, pair.query_noise_std) + MIN_RESIDUAL_SCALE
    )
    residual, signal = (
        cv2.norm(predicted, query, cv2.NORM_INF, mask),
        cv2.meanStdDev(predicted, mask=mask)[1][0, 0],
    )
    return math.log1p(residual / noise_std), math.log1p(signal / noise_std)


@jit_compile
def _fit_tone(template: Floats, query: Floats, mask: Array, maps: Floats) -> tuple[Floats, Floats, float]:
    """Iteratively reweighted least squares.

    Return the coefficients, the pixels' weights and the residual scale.
    """
    height, width = mask.shape
    terms, prior = np.empty((TERM_COUNT + 1, mask.size), np.float32), np.empty(mask.size, np.float32)
    for y in range(height):
        for x in range(width):
            index, t, u, v = y * width + x, template[y, x], x / width - 0.5, y / height - 0.5
            terms[0, index], terms[1, index], terms[2, index], terms[3, index] = 1, t, t * t, t * u
            terms[4, index], terms[5, index], terms[6, index] = t * v, t * (u * u + v * v), u
            terms[7, index], terms[8, index] = v, query[y, x]
            flat = (1 - maps[TEXTURE, y, x]) * (1 - maps[CONFLICT, y, x])
            prior[index] = mask[y, x] * (maps[MATCHED, y, x] + FLAT_WEIGHT * flat + 1e-3)
    weights, weighted, residuals = prior.copy(), np.empty_like(prior), np.empty_like(prior)
    coefficients: Floats = np.zeros(TERM_COUNT)
    scale = 0.0
    for _ in range(ITERATION_COUNT):
        normal = np.zeros((TERM_COUNT, TERM_COUNT + 1))
        for term in range(TERM_COUNT):
            for index in range(mask.size):
                weighted[index] = weights[index] * terms[term, index]
            for other in range(term, TERM_COUNT + 1):
                total = np.float32(0)
                for index in range(mask.size):
                    total += weighted[index] * terms[other, index]
                normal[term, other] = total
        mass = normal[0, 0] + 1e-3
        for term in range(TERM_COUNT):
            normal[term, term] += mass * (LINEAR_RIDGE if term < 2 else RIDGE)
        coefficients = solve_positive_definite(normal[:, :TERM_COUNT].copy(), normal[:, TERM_COUNT].copy())
        for index in range(mask.size):
            residuals[index] = terms[TERM_COUNT, index]
        for term in range(TERM_COUNT):
            coefficient = np.float32(coefficients[term])
            for index in range(mask.size):
                residuals[index] -= coefficient * terms[term, index]
        scale = 0.0
        for index in range(mask.size):
            scale += weights[index] * abs(residuals[index]) / mass
        cutoff = np.float32(3 * scale + MIN_RESIDUAL_SCALE)
        for index in range(mask.size):
            weights[index] = prior[index] / (np.float32(1) + (residuals[index] / cutoff) ** 2) ** 2
    return coefficients, weights.reshape(height, width), scale


@jit_compile
def _compare_tone(
    template: Floats, query: Floats, mask: Array, maps: Floats, coefficients: Floats
) -> tuple[float, float]:
    """Regress the query, less the fitted illumination, on the template, where no texture conflicts."""
    height, width = mask.shape
    count = sum_a = sum_b = sum_aa = sum_bb = sum_ab = 1e-6
    for y in range(height):
        for x in range(width):
            a, u, v, c = template[y, x], x / width - 0.5, y / height - 0.5, coefficients
            b = query[y, x] - a * (c[3] * u + c[4] * v + c[5] * (u * u + v * v)) - c[6] * u - c[7] * v
            weight = mask[y, x] * (1 - maps[CONFLICT, y, x])
            count, sum_a, sum_b = count + weight, sum_a + weight * a, sum_b + weight * b
            sum_aa, sum_bb, sum_ab = sum_aa + weight * a * a, sum_bb + weight * b * b, sum_ab + weight * a * b
    mean_a, mean_b = sum_a / count, sum_b / count
    std_a = math.sqrt(max(sum_aa / count - mean_a**2, 0.0) + 1e-5)
    std_b = math.sqrt(max(sum_bb / count - mean_b**2, 0.0) + 1e-5)
    correlation = min(max((sum_ab / count - mean_a * mean_b) / (std_a * std_b), 0.0), 1.0)
    contrast_ratio = std_b * (abs(mean_a) + DARK_OFFSET) / (std_a * (abs(mean_b) + DARK_OFFSET))
    return math.sqrt(1 - correlation**2), abs(math.log(contrast_ratio))


@jit_compile
def _apply_tone(template: Floats, coefficients: Floats) -> Floats:
    height, width = template.shape
    result, c = np.empty_like(template), coefficients.astype(np.float32)
    for y in range(height):
        v = np.float32(y / height - 0.5)
        for x in range(width):
            t, u = template[y, x], np.float32(x) * np.float32(1 / width) - np.float32(0.5)
            gain = c[1] + c[2] * t + c[3] * u + c[4] * v + c[5] * (u * u + v * v)
            result[y, x] = c[0] + gain * t + c[6] * u + c[7] * v
    return result
