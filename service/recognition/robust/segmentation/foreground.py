"""Background subtraction and thresholding."""

import math

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Bytes, Floats

MIN_CONTRAST = 5.0  # grey levels by which an object must differ from a noiseless background
THRESHOLD_SIGMAS, SMOOTHED_THRESHOLD_SIGMAS = 4.5, 4.2
MIN_SMOOTHED_STD = 1.5  # grey levels of noise above which the difference image is smoothed
MAX_SMOOTHING_SIGMA = 2.2  # pixels
MIN_SMOOTHING_SIGMA, NOISE_STD_PER_SIGMA = 0.6, 8.0
SMOOTHING_GAIN = 3.2  # by which σ² of smoothing divides the variance of downscaled noise
LOW_THRESHOLD_FACTOR = 0.62
MIN_PEAK_FRACTION = 0.45  # blur spreads a strong edge outward, so the boundary is put near half its height

_PEAK_WINDOW = np.ones((5, 5), np.uint8)


@jit_compile
def subtract_background(
    pixels: Bytes, surface: Floats, left: float, top: float, step_x: float, step_y: float
) -> Floats:
    """Return `pixels` minus the surface, on which pixel (x, y) lies at (left + x·step_x, top + y·step_y)."""
    height, width, channels = pixels.shape
    result = np.empty((height, width, channels), np.float32)
    for channel in range(channels):
        constant, slope_x, slope_y, curvature_x, curvature_y = surface[channel]
        for y in range(height):
            v = top + y * step_y
            row_constant = constant - curvature_x + slope_y * v + curvature_y * (v * v - 1)
            for x in range(width):
                u = left + x * step_x
                background = row_constant + u * (slope_x + curvature_x * u)
                result[y, x, channel] = pixels[y, x, channel] - background
    return result


def threshold_foreground(
    difference: Array, noise_std: float, *, relative_threshold: float, use_low_threshold: bool
) -> Bytes:
    """Return the (height, width) mask of a (height, width, channels) difference from the background.

    `relative_threshold` drops what is fainter than that fraction of the mean contrast, such as a shadow.
    """
    threshold = max(MIN_CONTRAST, THRESHOLD_SIGMAS * noise_std)
    if noise_std > MIN_SMOOTHED_STD:
        sigma = min(MIN_SMOOTHING_SIGMA + noise_std / NOISE_STD_PER_SIGMA, MAX_SMOOTHING_SIGMA)
        difference = cv2.GaussianBlur(difference, (0, 0), sigma).reshape(difference.shape)
        threshold = max(
            MIN_CONTRAST, SMOOTHED_THRESHOLD_SIGMAS * noise_std / math.sqrt(1 + SMOOTHING_GAIN * sigma**2)
        )
    contrast = _compute_rms(difference)
    if relative_threshold:
        threshold = max(
            threshold, relative_threshold * cv2.mean(contrast, (contrast > threshold).view("u1"))[0]
        )
    if use_low_threshold:
        threshold *= LOW_THRESHOLD_FACTOR
    return _compare_with_peaks(contrast, cv2.dilate(contrast, _PEAK_WINDOW), threshold)


@jit_compile
def _compute_rms(difference: Floats) -> Floats:
    height, width, channels = difference.shape
    result, values = np.empty(height * width, np.float32), difference.ravel()
    for index in range(height * width):
        total = np.float32(0)
        for channel in range(channels):
            total += values[index * channels + channel] ** 2
        result[index] = math.sqrt(total / np.float32(channels))
    return result.reshape(height, width)


@jit_compile
def _compare_with_peaks(contrast: Floats, peaks: Array, threshold: float) -> Bytes:
    mask = np.empty(contrast.shape, np.uint8)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            mask[y, x] = (contrast[y, x] > threshold) & (contrast[y, x] > MIN_PEAK_FRACTION * peaks[y, x])
    return mask
