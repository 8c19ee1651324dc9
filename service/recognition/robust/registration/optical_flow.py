"""Smooth optical flow, for creases, lens distortion and parallax."""

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Bytes, Floats

FLOW_SIGMA = 3.5  # pixels of level 1; too stiff to redraw a character
PATCH_STRIDE = 5  # the same pixels
MAX_EDGE_WEIGHT = 0.15  # of white
NORMALISATION_WINDOW = (11, 11)  # pixels
CONTRAST_FLOOR = 0.015
OUTPUT_CONTRAST = 45  # grey levels for one local standard deviation
MIN_WEIGHT = np.float32(1e-3)  # keeps a weighted mean finite

_SQUARE = np.ones((3, 3), np.uint8)


def estimate_flow(template: Floats, query: Floats, mask: Array) -> tuple[Floats, float]:
    """Return the (height, width, 2) offsets from the template to the query, and their mean L1 norm.

    DIS (Kroeger et al., 2016) runs on contrast-normalised patches. Its result is smoothed, weighted by
    the template's edges inside `mask`, since the flow is undetermined elsewhere.
    """
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(0)
    estimator.setPatchStride(PATCH_STRIDE)
    weight = mask.astype(np.float32)
    scale = 1 / (cv2.blur(weight, NORMALISATION_WINDOW) + MIN_WEIGHT)
    first, second = (_normalise_contrast(each, weight, scale) for each in (template, query))
    flow = estimator.calc(first, second, np.zeros(0))
    weighted = _weigh_flow(flow, cv2.morphologyEx(template, cv2.MORPH_GRADIENT, _SQUARE), weight)
    return _divide_flow(cv2.GaussianBlur(weighted, (0, 0), FLOW_SIGMA), weight)


def warp_by_flow(patch: Array, flow: Array) -> Array:
    """Resample a patch of the query, of the flow's size or twice that, onto the template."""
    if len(patch) > len(flow):
        flow = cv2.pyrUp(2 * flow)
    return cv2.remap(
        patch, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE
    )


def _normalise_contrast(grey: Array, weight: Floats, scale: Array) -> Bytes:
    """The background, where `weight` is 0, is blanked, since it differs between the two images."""
    high_pass = (grey - cv2.blur(grey * weight, NORMALISATION_WINDOW) * scale) * weight
    return _divide_by_contrast(high_pass, cv2.blur(np.abs(high_pass), NORMALISATION_WINDOW), scale)


@jit_compile
def _divide_by_contrast(high_pass: Floats, contrast: Array, scale: Array) -> Bytes:
    result = np.empty(high_pass.shape, np.uint8)
    for y in range(result.shape[0]):
        for x in range(result.shape[1]):
            value = high_pass[y, x] / (contrast[y, x] * scale[y, x] + np.float32(CONTRAST_FLOOR))
            value = value * np.float32(OUTPUT_CONTRAST) + np.float32(128)
            result[y, x] = np.int32(min(max(value, np.float32(0)), np.float32(255)))
    return result


@jit_compile
def _weigh_flow(flow: Array, edges: Array, mask: Floats) -> Floats:
    """Return (height, width, 3): the weighted flow, and the weight."""
    result = np.empty((*mask.shape, 3), np.float32)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            weight = result[y, x, 2] = min(edges[y, x], np.float32(MAX_EDGE_WEIGHT)) * mask[y, x]
            result[y, x, 0], result[y, x, 1] = weight * flow[y, x, 0], weight * flow[y, x, 1]
    return result


@jit_compile
def _divide_flow(sums: Array, mask: Floats) -> tuple[Floats, float]:
    flow, total, area = np.empty((*mask.shape, 2), np.float32), np.float32(0), MIN_WEIGHT
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            scale = np.float32(1) / (sums[y, x, 2] + MIN_WEIGHT)
            u, v = sums[y, x, 0] * scale, sums[y, x, 1] * scale
            flow[y, x, 0], flow[y, x, 1] = u, v
            total, area = total + mask[y, x] * (abs(u) + abs(v)), area + mask[y, x]
    return flow, float(total / area)
