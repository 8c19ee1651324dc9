"""Compares the object relative to the background at its rim: ink against paper, or a part against its table.

Dividing each image by its own background cancels the illuminant. Local correlation cannot see what this
measures: a flat fill, or the colour of a surface whose highlights have moved.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.linalg import solve_positive_definite
from service.numeric.types import Array, Floats
from service.recognition.robust.registration.template import Template
from service.recognition.robust.verification.aligned_pair import AlignedPair
from service.recognition.robust.verification.colour import DARK_OFFSET, compute_chroma, compute_log_chroma

SUBJECT_RIM_DEPTH, IMAGE_RIM_DEPTH = -3.5, 6.0  # pixels of level 0; the background lies below this depth
EDGE_WINDOW = np.ones((5, 5), np.uint8)  # pixels of level 1
FLAT_RANGE = 0.3  # of an image's largest contrast, within that window
CONTRAST_FLOOR = 0.03  # relative to the background


class FigureMetrics(NamedTuple):
    template_rim_std: float  # relative; the other metrics mean little unless both rims are uniform
    query_rim_std: float
    rim_colour_change: float
    figure_colour_change: float  # as photographed, which is evidence if the rim's has not changed
    ink_angle_change: float  # between the two RGB contrasts of the figure against the rim
    ink_hue_change: float  # the same in chroma alone
    ink_contrast_change: float  # their absolute log ratio
    fill_residual: float  # the root mean square difference of contrast in flat areas
    fill_change: float  # the same, over the sum of the two


def compare_figure(pair: AlignedPair, template: Template) -> FigureMetrics:
    images: list[Array] = [
        cv2.merge([grey[1]] * 3) if colour is None else colour
        for colour, grey in ((pair.template_colour, pair.template), (pair.query_colour, pair.query))
    ]
    rim_depth = IMAGE_RIM_DEPTH if template.is_full_image else SUBJECT_RIM_DEPTH
    first, second = (_divide_by_rim(each, template.hull_depth, rim_depth) for each in images)
    ranges = [cv2.morphologyEx(each[1], cv2.MORPH_GRADIENT, EDGE_WINDOW) for each in (first, second)]
    return FigureMetrics(
        first[3],
        second[3],
        *_compare_ink(first[0], second[0], first[2], second[2], pair.valid_masks[1]),
        *_compare_fill(first[1], second[1], ranges[0], ranges[1], pair.valid_masks[1]),
    )


@jit_compile
def _divide_by_rim(image: Array, depth: Floats, rim_depth: float) -> tuple[Floats, Floats, Floats, float]:
    """Fit the rim's colour, times a plane of illumination.

    Return the contrast against it in RGB and in grey, the colour, and the rim's relative deviation.
    """
    height, width, _ = image.shape
    normal, moments, colour, energy = np.eye(3) * 1e-2, np.zeros(3), np.zeros(3), 0.0
    for y in range(height):
        for x in range(width):
            if depth[2 * y, 2 * x] < rim_depth:
                terms = 1.0, x / width - 0.5, y / height - 0.5
                value = (image[y, x, 0] + image[y, x, 1] + image[y, x, 2]) / 3 + DARK_OFFSET
                energy += value * value
                for row in range(3):
                    colour[row] += image[y, x, row]
                    moments[row] += terms[row] * value
                    for column in range(row, 3):
                        normal[row, column] += terms[row] * terms[column]
    plane, scales = solve_positive_definite(normal, moments), np.empty(3, np.float32)
    for channel in range(3):
        colour[channel] /= normal[0, 0]
        energy -= plane[channel] * moments[channel]
    mean = colour.mean() + DARK_OFFSET
    for channel in range(3):
        scales[channel] = mean / (colour[channel] + DARK_OFFSET)
    contrast, grey = np.empty((height, width, 3), np.float32), np.empty((height, width), np.float32)
    offset, slope, min_light = np.float32(DARK_OFFSET), np.float32(plane[1] / width), np.float32(mean / 2)
    red_scale, green_scale, blue_scale = scales
    for y in range(height):
        start = np.float32(plane[0] - plane[1] / 2 + plane[2] * (y / height - 0.5))
        for x in range(width):
            light = max(start + slope * np.float32(x), min_light)
            red = _compute_contrast(light, (image[y, x, 0] + offset) * red_scale)
            green = _compute_contrast(light, (image[y, x, 1] + offset) * green_scale)
            blue = _compute_contrast(light, (image[y, x, 2] + offset) * blue_scale)
            contrast[y, x, 0], contrast[y, x, 1], contrast[y, x, 2] = red, green, blue
            grey[y, x] = (red + green + blue) / np.float32(3)
    return contrast, grey, colour, math.sqrt(max(energy, 0.0) / normal[0, 0]) / mean


@jit_compile
def _compute_contrast(light: np.float32, value: np.float32) -> np.float32:
    return np.float32(2) * (light - value) / (light + value)


@jit_compile
def _compare_ink(
    template: Floats, query: Floats, template_rim: Floats, query_rim: Floats, mask: Array
) -> tuple[float, float, float, float, float]:
    """The figure is where the template departs from its rim."""
    a, b, mass = np.zeros(3), np.zeros(3), 1e-9
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            if mask[y, x]:
                weight = template[y, x, 0] ** 2 + template[y, x, 1] ** 2 + template[y, x, 2] ** 2
                mass += weight
                for channel in range(3):
                    a[channel] += weight * template[y, x, channel]
                    b[channel] += weight * query[y, x, channel]
    aa = bb = CONTRAST_FLOOR**2
    ab, figures = aa, np.empty((2, 3))
    for channel in range(3):
        first, second = a[channel] / mass, b[channel] / mass
        aa, bb, ab = aa + first * first, bb + second * second, ab + first * second
        figures[0, channel] = template_rim[channel] * (2 - first) / (2 + first)
        figures[1, channel] = query_rim[channel] * (2 - second) / (2 + second)
    (au, av), (bu, bv) = compute_chroma(a[0], a[1], a[2]), compute_chroma(b[0], b[1], b[2])
    norm = math.hypot(au, av) * math.hypot(bu, bv)
    (tu, tv), (qu, qv) = compute_log_chroma(template_rim), compute_log_chroma(query_rim)
    (fu, fv), (gu, gv) = compute_log_chroma(figures[0]), compute_log_chroma(figures[1])
    return (
        math.hypot(tu - qu, tv - qv),
        math.hypot(fu - gu, fv - gv),
        math.sqrt(max(1 - ab / math.sqrt(aa * bb), 0.0)),
        math.sqrt(max(norm - au * bu - av * bv, 0.0) / (norm + (mass * CONTRAST_FLOOR) ** 2)),
        abs(math.log(aa / bb)) / 2,
    )


@jit_compile
def _compare_fill(
    template: Floats, query: Floats, template_range: Array, query_range: Array, mask: Array
) -> tuple[float, float]:
    template_limit, query_limit = FLAT_RANGE * template_range.max(), FLAT_RANGE * query_range.max()
    mass = 5.0
    difference = total = 0.0
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            if mask[y, x]:
                edge = max(
                    template_range[y, x] / (template_limit + 1e-6), query_range[y, x] / (query_limit + 1e-6)
                )
                weight = max(1 - edge * edge, 0.0)
                mass += weight
                difference += weight * (template[y, x] - query[y, x]) ** 2
                total += weight * (abs(template[y, x]) + abs(query[y, x])) ** 2
    return math.sqrt(difference / mass), math.sqrt(difference / (total + mass * CONTRAST_FLOOR**2))
