"""Region proposals in a cluttered image: convex level sets that a step edge surrounds."""

import math
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.geometry import compute_area, compute_overlap_area
from service.numeric.jit import jit_compile
from service.numeric.types import Array, Bytes
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.region import Region, scale_hull

WORKING_SIDE = 230  # pixels
THRESHOLD_FRACTIONS = (0.07, 0.16, 0.28, 0.42, 0.56, 0.7, 0.84)  # of a plane's range
MIN_THRESHOLD_STEP = 5  # grey levels
MIN_AREA_FRACTION, MAX_AREA_FRACTION = 0.004, 0.92
MIN_SOLIDITY = 0.8
CONTOUR_SAMPLE_STEP = 10  # the hull of a sample rules out most contours at a fraction of the cost
MIN_EDGE_SUPPORT = 0.6
AREA_PREFERENCE = 0.1  # of log area, beside edge support and solidity, in choosing among duplicates
MAX_DUPLICATE_OVERLAP = 0.7  # intersection over the larger area
BORDER_WIDTH = 4  # pixels
COLOUR_VARIANCE_FLOOR = 6.0  # squared grey levels
DISTANCE_SCALE, MAX_DISTANCE = 20, 9  # grey levels for one standard deviation; standard deviations
SAMPLE_COUNT = 64  # along a hull
EDGE_RADIUS = 1.75  # pixels on each side of the hull
FULL_EDGE_CONTRAST = 8.0  # grey levels, plus a fraction of the brightness
FULL_EDGE_BRIGHTNESS_FRACTION = 0.1


class ContourRegion(NamedTuple):
    region: Region
    edge_support: float  # the fraction of the hull that lies on a step edge
    area_fraction: float  # of the image


def find_contour_regions(pyramid: ImagePyramid, *, is_thorough: bool = False) -> list[ContourRegion]:
    """Return the regions, largest first. They may be nested.

    `is_thorough` adds the level sets of the distance from the border's colours.
    """
    level = pyramid.select_level_by_side(WORKING_SIDE)
    pixels = np.atleast_3d(pyramid.get_level(level, colour=pyramid.has_colour))
    image_area = pixels.shape[0] * pixels.shape[1]
    candidates = []
    planes = [_get_darkest_channel(pixels), *([_compute_border_distance(pixels)] if is_thorough else [])]
    for contour in (each for plane in planes for each in _find_level_sets(plane)):
        if (area := cv2.contourArea(contour)) < MIN_AREA_FRACTION * image_area:
            continue
        if area < MIN_SOLIDITY * cv2.contourArea(cv2.convexHull(contour[::CONTOUR_SAMPLE_STEP].copy())):
            continue
        corners = cv2.convexHull(contour)[:, 0]
        hull_area = cv2.contourArea(corners)
        if area < MIN_SOLIDITY * hull_area or hull_area > MAX_AREA_FRACTION * image_area:
            continue
        if (support := compute_edge_support(pixels, corners)) >= MIN_EDGE_SUPPORT:
            region = Region(scale_hull(corners, 2**level, 0, 0))
            candidates.append(
                (
                    support + area / hull_area + AREA_PREFERENCE * math.log(hull_area),
                    ContourRegion(region, support, hull_area / image_area),
                )
            )
    kept: list[ContourRegion] = []
    for _, candidate in sorted(candidates, key=lambda each: -each[0]):
        if not any(_is_duplicate(candidate, other) for other in kept):
            kept.append(candidate)
    return sorted(kept, key=lambda each: -each.area_fraction)


def _get_darkest_channel(pixels: Bytes) -> Array:
    """It separates both dark and saturated colours from light ones."""
    return reduce(cv2.min, cv2.split(pixels))


def _compute_border_distance(pixels: Bytes) -> Array:
    """Return the Mahalanobis distance from the border's colours, which is small for a table's texture."""
    channels, width = pixels.shape[2], BORDER_WIDTH
    strips = pixels[:width], pixels[-width:], pixels[:, :width], pixels[:, -width:]
    border = np.concatenate([each.reshape(-1, channels) for each in strips])
    covariance = np.atleast_2d(np.cov(border.T)) + COLOUR_VARIANCE_FLOOR * np.eye(channels)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    whitened = cv2.transform(
        pixels.astype(np.float32), np.column_stack([whitening, -whitening @ border.mean(0)])
    )
    distance = np.sqrt(cv2.transform(whitened * whitened, np.ones((1, channels))))
    return cv2.convertScaleAbs(np.minimum(distance, MAX_DISTANCE), alpha=DISTANCE_SCALE)


def _find_level_sets(plane: Array) -> list[Array]:
    plane = cv2.medianBlur(plane, 3)  # tracing the specks of a texture would take a third of the time
    low, high = cv2.minMaxLoc(plane)[:2]
    thresholds = {round((low + each * (high - low)) / MIN_THRESHOLD_STEP) for each in THRESHOLD_FRACTIONS}
    min_length = 3 * math.sqrt(MIN_AREA_FRACTION * plane.size)
    contours = []
    for threshold in sorted(thresholds):
        mask = cv2.threshold(plane, threshold * MIN_THRESHOLD_STEP, 1, cv2.THRESH_BINARY)[1]
        found = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        contours += [contour for contour in found if len(contour) > min_length]
    return contours


def _is_duplicate(first: ContourRegion, second: ContourRegion) -> bool:
    smaller, larger = sorted((first.area_fraction, second.area_fraction))
    if smaller < MAX_DUPLICATE_OVERLAP * larger:
        return False
    hulls = first.region.hull, second.region.hull
    return compute_overlap_area(*hulls) > MAX_DUPLICATE_OVERLAP * max(map(compute_area, hulls))


@jit_compile
def compute_edge_support(pixels: Bytes, corners: Array) -> float:
    """Return the fraction of the hull across which the colour changes by more than it does further out."""
    height, width, channels = pixels.shape
    perimeter = 0.0
    for index in range(len(corners)):
        perimeter += math.hypot(
            corners[index, 0] - corners[index - 1, 0], corners[index, 1] - corners[index - 1, 1]
        )
    support, position, centre_x, centre_y = 0.0, 0.0, corners[:, 0].mean(), corners[:, 1].mean()
    samples = np.empty((3, channels))
    for index in range(len(corners)):
        x0, y0 = corners[index - 1, 0], corners[index - 1, 1]
        length = math.hypot(corners[index, 0] - x0, corners[index, 1] - y0) + 1e-9
        tangent_x, tangent_y = (corners[index, 0] - x0) / length, (corners[index, 1] - y0) / length
        outward = math.copysign(EDGE_RADIUS, tangent_y * (x0 - centre_x) - tangent_x * (y0 - centre_y))
        while position < length:
            for sample in range(3):  # inside, outside, and further outside
                x = round(x0 + position * tangent_x + (2 * sample - 1) * outward * tangent_y)
                y = round(y0 + position * tangent_y - (2 * sample - 1) * outward * tangent_x)
                for channel in range(channels):
                    samples[sample, channel] = pixels[
                        min(max(y, 0), height - 1), min(max(x, 0), width - 1), channel
                    ]
            step = outer_step = brightness = 0.0
            for channel in range(channels):
                step = max(step, abs(samples[0, channel] - samples[1, channel]))
                outer_step = max(outer_step, abs(samples[2, channel] - samples[1, channel]))
                brightness = max(brightness, min(samples[0, channel], samples[1, channel]))
            full_contrast = FULL_EDGE_CONTRAST + FULL_EDGE_BRIGHTNESS_FRACTION * brightness + outer_step
            support += min(step / full_contrast, 1.0) ** 2
            position += perimeter / SAMPLE_COUNT
        position -= length
    return min(support / SAMPLE_COUNT, 1.0)
