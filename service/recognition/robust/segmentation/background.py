"""The uniform background, if there is one: a robust quadratic fit to the image border, per channel."""

import math
from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.linalg import estimate_median, solve_positive_definite
from service.numeric.types import Bytes, Floats

TERM_COUNT = 5  # 1, u, v, u² − 1, v² − 1: a plane, and vignetting
MIN_INLIER_FRACTION = 0.6  # of the border; an object may cover the rest
MAX_RESIDUAL_STD = 5.0  # grey levels, beyond what pixel noise explains
NOISE_ALLOWANCE, MAX_NOISE_STD = 1.3, 14.0
GREY_MEDIAN_TO_STD, COLOUR_MEDIAN_TO_STD, DIFFERENCE_MEDIAN_TO_STD = 1.48, 1.2, 1.05  # for Gaussian noise
VIGNETTING_RIDGE, MIN_RIDGE_STD, MAX_RIDGE_STD = 0.0005, 0.1, 4.0
ITERATION_COUNT = 4
INLIER_SIGMAS, INLIER_TOLERANCE = 3.0, 2.0  # the second in grey levels


class BackgroundModel(NamedTuple):
    surface: Floats  # (channels, TERM_COUNT), in grey levels, over coordinates from -1 to 1
    residual_std: float  # in grey levels, at the scale of the fit
    inlier_fraction: float  # of the border

    def evaluate_at_centroid(self, polygon: Floats, width: int, height: int) -> Floats:
        """Return the (channels,) colour, from 0 to 1, under a polygon in an image of this size."""
        u, v = (2 * polygon.mean(0) / (width, height) - 1).tolist()
        colour: Floats = self.surface @ np.array([1, u, v, u * u - 1, v * v - 1]) / 255
        return colour


def fit_background(pixels: Bytes) -> BackgroundModel | None:
    """Fit a small (height, width, channels) image. Return None if its border is cluttered."""
    surface, residual_std, noise_std, inlier_fraction = _fit_border(pixels)
    max_residual_std = MAX_RESIDUAL_STD + NOISE_ALLOWANCE * min(noise_std, MAX_NOISE_STD)
    if inlier_fraction < MIN_INLIER_FRACTION or residual_std > max_residual_std:
        return None
    return BackgroundModel(surface, residual_std, inlier_fraction)


@jit_compile
def _sample_border(pixels: Bytes) -> tuple[Floats, Floats]:
    """Return the (n, TERM_COUNT) design matrix and the (n, channels) colours, in order around the image."""
    height, width, channels = pixels.shape
    count = 2 * (height + width)
    terms, colours = np.empty((count, TERM_COUNT)), np.empty((count, channels))
    for index in range(count):
        offset = index % (height + width)
        x, y = (offset, 0) if offset < width else (width - 1, offset - width)
        if index >= height + width:
            x, y = width - 1 - x, height - 1 - y
        u, v = 2 * (x + 0.5) / width - 1, 2 * (y + 0.5) / height - 1
        terms[index, 0], terms[index, 1], terms[index, 2] = 1, u, v
        terms[index, 3], terms[index, 4] = u * u - 1, v * v - 1
        for channel in range(channels):
            colours[index, channel] = pixels[y, x, channel]
    return terms, colours


@jit_compile
def _fit_border(pixels: Bytes) -> tuple[Floats, float, float, float]:
    """Trimmed least squares.

    Return the surface, the residual and noise deviations, and the inlier fraction.
    """
    terms, colours = _sample_border(pixels)
    count, channels = colours.shape
    surface, errors = np.zeros((channels, TERM_COUNT)), np.empty(count)
    for channel in range(channels):
        surface[channel, 0] = estimate_median(colours[:, channel].copy())
    residual_std = inlier_fraction = 0.0
    for _ in range(ITERATION_COUNT):
        for index in range(count):
            total = 0.0
            for channel in range(channels):
                error = colours[index, channel]
                for term in range(TERM_COUNT):
                    error -= surface[channel, term] * terms[index, term]
                total += error * error
            errors[index] = math.sqrt(total / channels)
        residual_std = estimate_median(errors) * (
            GREY_MEDIAN_TO_STD if channels == 1 else COLOUR_MEDIAN_TO_STD
        )
        # The ridge keeps the quadratic terms at zero unless the corners really differ from the sides.
        normal, moments, inlier_count = np.eye(TERM_COUNT) * 1e-3, np.zeros((channels, TERM_COUNT)), 0
        normal[3, 3] = normal[4, 4] = (
            VIGNETTING_RIDGE * count * (MIN_RIDGE_STD + min(residual_std, MAX_RIDGE_STD))
        )
        for index in range(count):
            if errors[index] <= INLIER_SIGMAS * residual_std + INLIER_TOLERANCE:
                inlier_count += 1
                for term in range(TERM_COUNT):
                    for other in range(TERM_COUNT):
                        normal[term, other] += terms[index, term] * terms[index, other]
                    for channel in range(channels):
                        moments[channel, term] += terms[index, term] * colours[index, channel]
        for channel in range(channels):
            coefficients = solve_positive_definite(normal, moments[channel])
            for term in range(TERM_COUNT):
                surface[channel, term] = coefficients[term]
        inlier_fraction = inlier_count / count
    for index in range(count):
        errors[index] = abs(colours[index, channels // 2] - colours[index - 2, channels // 2])
    return surface, residual_std, DIFFERENCE_MEDIAN_TO_STD * estimate_median(errors), inlier_fraction
