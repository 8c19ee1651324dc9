"""What to change when retaking a photograph."""

import math

import cv2
import numpy as np

from service.numeric.geometry import compute_area, transform_points
from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid, compute_grid_step
from service.recognition.robust.verification.result import VerificationResult
from service.recognition.robust.verification.structure import CONFLICT
from ume_client.schemas.recognition import Hint

MIN_OBJECT_SIDE = 64  # pixels of the upload
MIN_BRIGHTNESS = 0.2  # of the brightest part
MAX_BLUR = 1.4  # σ in grid pixels
MIN_SHARP_STEP = 0.8  # query pixels to a grid pixel; a smaller object is blurred by its size
MIN_VISIBLE_FRACTION = 0.85
MAX_DARK_LEVEL = 0.4  # of the template's range
MIN_VEIL, MAX_VEILED_FRACTION = 0.25, 0.12  # of the query's range; of the template's dark pixels
MAX_BLACK_LEVEL_RISE = 0.35  # of the white level
IMAGE_SIDE = 400  # pixels, at which an image without a located object is examined
MIN_EDGE_STEEPNESS = 0.2  # the largest step between neighbours, over the image's range


def find_object_hints(
    result: VerificationResult, pyramid: ImagePyramid, visible_fraction: float
) -> list[Hint]:
    comparison = result.comparison
    pair, alignment = comparison.pair, comparison.alignment
    brightness, veiled_fraction, black_level_rise = _measure_veil(
        pair.template[2], pair.query[2], pair.valid_masks[2], comparison.structures[1].maps[CONFLICT]
    )
    has_glare = veiled_fraction > MAX_VEILED_FRACTION or black_level_rise > MAX_BLACK_LEVEL_RISE
    is_resolved = compute_grid_step(alignment.to_image, alignment.template.shape) > MIN_SHARP_STEP
    conditions: dict[Hint, bool] = {
        "glare": has_glare,
        "blur": is_resolved and pair.relative_blur > MAX_BLUR,
        "too_small": math.sqrt(compute_area(transform_points(pyramid.to_upload, result.outline)))
        < MIN_OBJECT_SIDE,
        "too_dark": brightness < MIN_BRIGHTNESS,
        "occluded": visible_fraction < MIN_VISIBLE_FRACTION and not has_glare,
    }
    return [hint for hint, holds in conditions.items() if holds]


def find_image_hints(pyramid: ImagePyramid) -> list[Hint]:
    """For a query in which no object was located."""
    grey = pyramid.get_level(pyramid.select_level_by_side(IMAGE_SIDE), colour=False)
    low, high = cv2.minMaxLoc(grey)[:2]
    steepest = cv2.minMaxLoc(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)))[1]
    conditions: dict[Hint, bool] = {
        "blur": steepest < MIN_EDGE_STEEPNESS * (high - low),
        "too_small": math.sqrt(pyramid.width * pyramid.height) * pyramid.to_upload[0, 0] < MIN_OBJECT_SIDE,
        "too_dark": high < 255 * MIN_BRIGHTNESS,
    }
    return [hint for hint, holds in conditions.items() if holds]


@jit_compile
def _measure_veil(
    template: Floats, query: Floats, mask: Array, conflict: Floats
) -> tuple[float, float, float]:
    """Glare brightens dark print without replacing it.

    Return the query's white level, the fraction of dark pixels that are brightened, and the rise of
    the black level.
    """
    template_low = query_low = 1.0
    template_high = query_high = 1e-3
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            if mask[y, x]:
                template_low, template_high = (
                    min(template_low, template[y, x]),
                    max(template_high, template[y, x]),
                )
                query_low, query_high = min(query_low, query[y, x]), max(query_high, query[y, x])
    dark_count = veiled_count = 0.0
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            expected = (template[y, x] - template_low) / (template_high - template_low + 1e-3)
            if mask[y, x] and expected < MAX_DARK_LEVEL and conflict[y, x] < 0.5:
                dark_count += 1
                veiled_count += (query[y, x] - query_low) / (
                    query_high - query_low + 1e-3
                ) > expected + MIN_VEIL
    return query_high, veiled_count / (dark_count + 1), query_low / query_high - template_low / template_high
