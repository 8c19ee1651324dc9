"""A template and a query on one grid, with equal blur."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.pyramid import ImagePyramid, compute_grid_step
from service.recognition.robust.registration.alignment import MIN_NOISY_STD, Alignment
from service.recognition.robust.registration.optical_flow import estimate_flow, warp_by_flow
from service.recognition.robust.registration.template import build_levels, warp_colour

MIN_RIGID_CORRELATION = 0.93  # above which a flow has nothing to correct
BORDER_DEPTH = 1.2  # pixels of a level that its filters mix with what lies outside
MIN_GRADIENT_COSINE = 0.9
MAX_EROSION_STEP = 2.0  # source pixels to a grid pixel
PATCH_SIGMA = 1.0  # the blur of a sharp patch, in pixels of level 0
MIN_BLUR_SIGMA, MAX_BLUR_SIGMA = 0.5, 3.0
# The squared central differences of white noise on each level, over its variance on level 0.
GRADIENT_NOISE_GAINS = (3.6, 0.85, 0.22)


class AlignedPair(NamedTuple):
    """Lists hold levels 0 to 2. Colour is level 1, and None unless both images have it."""

    template: list[Floats]
    query: list[Floats]
    valid_masks: list[Array]
    template_colour: Floats | None
    query_colour: Floats | None
    template_noise_std: float  # on level 0
    query_noise_std: float
    depth: Floats  # on level 0: the signed distance into the compared area
    in_frame_fraction: float
    flow_magnitude: float  # the mean, in pixels of level 1
    relative_blur: float  # σ in pixels of level 0; negative if the template is the blurrier
    is_inverted: bool  # `template` is the negative of the example, which `template_colour` is not
    has_margin: bool  # the compared area includes the background around a subject


def build_aligned_pair(alignment: Alignment, pyramid: ImagePyramid) -> AlignedPair:
    template, to_image = alignment.template, alignment.to_image
    template_levels = [1 - level for level in template.grey] if alignment.is_inverted else template.grey
    query_levels = build_levels(pyramid.warp_patch(to_image, template.shape, colour=False))
    has_colour = template.colour is not None and pyramid.has_colour
    template_colour = template.colour if has_colour else None
    query_colour = warp_colour(pyramid, to_image, template.shape) if has_colour else None

    # Large source pixels smear the background further into the object.
    step = min(compute_grid_step(to_image, template.shape), template.step, MAX_EROSION_STEP)
    depth, in_frame_fraction = _clip_to_frame(
        alignment.depth, 1 / step, to_image, pyramid.width, pyramid.height
    )
    masks = [depth[:: 2**level, :: 2**level] > BORDER_DEPTH * 2**level for level in range(len(query_levels))]

    flow_magnitude, noise_stds = 0.0, [template.noise_std, alignment.noise_std]
    if alignment.correlation < MIN_RIGID_CORRELATION and max(noise_stds) < MIN_NOISY_STD:
        flow, flow_magnitude = estimate_flow(template_levels[1], query_levels[1], masks[1])
        query_levels = build_levels(warp_by_flow(query_levels[0], flow))
        query_colour = None if query_colour is None else warp_by_flow(query_colour, flow)

    levels, colours = [template_levels, query_levels], [template_colour, query_colour]
    relative_blur = _estimate_relative_blur(template_levels, query_levels, masks, *noise_stds)
    if (sigma := abs(relative_blur)) > MIN_BLUR_SIGMA:
        sharper = int(relative_blur < 0)
        levels[sharper] = build_levels(cv2.GaussianBlur(levels[sharper][0], (0, 0), sigma))
        noise_stds[sharper] /= 1 + sigma**2
        if (colour := colours[sharper]) is not None:
            colours[sharper] = np.asarray(cv2.GaussianBlur(colour, (0, 0), sigma / 2), np.float32)
    return AlignedPair(
        levels[0],
        levels[1],
        masks,
        colours[0],
        colours[1],
        noise_stds[0],
        noise_stds[1],
        depth,
        in_frame_fraction,
        flow_magnitude,
        relative_blur,
        alignment.is_inverted,
        alignment.depth is not template.depth,
    )


def _estimate_relative_blur(
    template: list[Floats],
    query: list[Floats],
    masks: list[Array],
    template_noise_std: float,
    query_noise_std: float,
) -> float:
    """Gradient energy falls about as the blur's variance grows, on level 0 but hardly on level 2."""
    if max(template_noise_std, query_noise_std) > MIN_NOISY_STD:
        return 0.0
    ratio = _compute_sharpness_ratio(template[0], query[0], template[2], query[2], masks[2])
    sigma = PATCH_SIGMA * math.sqrt(max(ratio, 1 / ratio) - 1)
    return math.copysign(min(sigma, MAX_BLUR_SIGMA), 1 - ratio)


@jit_compile
def _compute_sharpness_ratio(
    template: Floats, query: Floats, coarse_template: Floats, coarse_query: Floats, coarse_mask: Array
) -> float:
    """Return the query's fine-to-coarse gradient energy over the template's, where coarse gradients agree."""
    fine_a = fine_b = coarse_a = coarse_b = 1e-6
    for row in range(1, coarse_mask.shape[0] - 1):
        for column in range(1, coarse_mask.shape[1] - 1):
            ax = coarse_template[row, column + 1] - coarse_template[row, column - 1]
            ay = coarse_template[row + 1, column] - coarse_template[row - 1, column]
            bx = coarse_query[row, column + 1] - coarse_query[row, column - 1]
            by = coarse_query[row + 1, column] - coarse_query[row - 1, column]
            aa, bb = ax * ax + ay * ay, bx * bx + by * by
            if coarse_mask[row, column] and ax * bx + ay * by > MIN_GRADIENT_COSINE * math.sqrt(aa * bb):
                coarse_a, coarse_b = coarse_a + aa, coarse_b + bb
                for y in range(4 * row - 2, 4 * row + 2):
                    for x in range(4 * column - 2, 4 * column + 2):
                        fine_a += (template[y, x + 1] - template[y, x - 1]) ** 2
                        fine_a += (template[y + 1, x] - template[y - 1, x]) ** 2
                        fine_b += (query[y, x + 1] - query[y, x - 1]) ** 2 + (
                            query[y + 1, x] - query[y - 1, x]
                        ) ** 2
    return fine_b * coarse_a / (fine_a * coarse_b)


@jit_compile
def _clip_to_frame(
    depth: Floats, erosion: float, to_image: Floats, width: int, height: int
) -> tuple[Floats, float]:
    """Return `depth` less `erosion`, at most the distance to the query's border, and the part in frame."""
    result, h = np.empty_like(depth), to_image.astype(np.float32)
    centre_depth = to_image[2, 2] + (to_image[2, 0] * depth.shape[1] + to_image[2, 1] * depth.shape[0]) / 2
    determinant = 0.0
    for column in range(3):
        left, right = (column + 1) % 3, (column + 2) % 3
        determinant += to_image[0, column] * (
            to_image[1, left] * to_image[2, right] - to_image[1, right] * to_image[2, left]
        )
    inverse_step = np.float32(math.sqrt(abs(centre_depth**3 / determinant)))
    total = inside = 0
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            grid_x, grid_y = np.float32(x), np.float32(y)
            scale = np.float32(1) / (h[2, 0] * grid_x + h[2, 1] * grid_y + h[2, 2])
            u = (h[0, 0] * grid_x + h[0, 1] * grid_y + h[0, 2]) * scale
            v = (h[1, 0] * grid_x + h[1, 1] * grid_y + h[1, 2]) * scale
            border = min(
                u, v, np.float32(width - 1) - u, np.float32(height - 1) - v
            ) * inverse_step + np.float32(1)
            result[y, x] = min(depth[y, x] - np.float32(erosion), border)
            total += depth[y, x] > 0
            inside += (depth[y, x] > 0) & (border > 0)
    return result, inside / max(total, 1)
