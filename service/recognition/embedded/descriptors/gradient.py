"""Descriptors made of first derivatives: HOG, EOH and SURF. Each takes a 128×128 grey image."""

from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from service.numeric.types import Bytes, Floats

_EOH_CELLS, _EOH_BINS = 4, 8
_SURF_SCALE = 2  # s: wavelets are 2s wide, samples lie s apart, and a point's window is 20s
_SURF_SAMPLES, _SURF_STRIDE = 20, 9


def compute_hog(grey: Bytes) -> Floats:
    """Dalal and Triggs: 9 orientations in 8×8 cells, normalised in overlapping 2×2 blocks. Length 1764."""
    return np.ravel(_get_hog_extractor().compute(grey))


@cache
def _get_hog_extractor() -> cv2.HOGDescriptor:
    # Gamma correction is named because its default differs between OpenCV's releases.
    return cv2.HOGDescriptor((128, 128), (32, 32), (16, 16), (16, 16), 9, _gammaCorrection=True)


def compute_eoh(grey: Bytes) -> Floats:
    """Levi and Weiss: Sobel edge strength in 8 orientations, for each of 4×4 cells. Length 128."""
    gradient_x, gradient_y = cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)
    magnitude, angle = cv2.cartToPolar(gradient_x, gradient_y)
    # Bins are centred on the axes, or upright edges, the commonest, would flicker between two of them.
    bins = (angle * (_EOH_BINS / np.pi) + 0.5).astype(np.int32) % _EOH_BINS
    cell = np.arange(len(grey), dtype=np.int32) * _EOH_CELLS // len(grey)
    histogram_indices = (cell[:, None] * _EOH_CELLS + cell) * _EOH_BINS + bins
    return np.sqrt(np.bincount(histogram_indices.ravel(), magnitude.ravel(), _EOH_CELLS**2 * _EOH_BINS))


def compute_surf(grey: Bytes) -> Floats:
    """Bay, Tuytelaars and Van Gool's upright SURF-64, at each point of a 6×6 grid. Length 2304.

    A point's window has 4×4 parts, and each part sums dx, dy, |dx| and |dy| of Haar wavelets at 5×5 samples.
    """
    step = _SURF_SCALE
    corners = cv2.integral(np.pad(grey, 3 * step // 2 + 1, "edge")[1:-1, 1:-1])[::step, ::step]
    boxes = np.diff(np.diff(corners, axis=0), axis=1).astype(np.float32)
    columns, rows = boxes[:-1] + boxes[1:], boxes[:, :-1] + boxes[:, 1:]
    haar = np.stack([np.diff(columns, axis=1), np.diff(rows, axis=0)])
    windows = sliding_window_view(np.vstack([haar, np.abs(haar)]), (_SURF_SAMPLES,) * 2, axis=(1, 2))
    pooling = _build_surf_pooling()
    sums = pooling @ windows[:, ::_SURF_STRIDE, ::_SURF_STRIDE] @ pooling.T
    points = sums.transpose(1, 2, 3, 4, 0).reshape(-1, 64)
    return np.ravel(points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-6))


@cache
def _build_surf_pooling() -> Floats:
    """(4, 20): along one axis, each part's weights under the Gaussian of σ = 3.3s."""
    offsets = np.arange(_SURF_SAMPLES) - (_SURF_SAMPLES - 1) / 2
    weights: Floats = np.repeat(np.eye(4), 5, axis=1) * np.exp(-(offsets**2) / (2 * 3.3**2))
    return weights.astype(np.float32)
