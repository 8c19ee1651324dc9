"""Affine and photometric normalisation of a region, which leaves only a rotation or a reflection."""

import math

import numpy as np

from service.imaging.luma import LUMA_WEIGHTS
from service.numeric.geometry import (
    build_scaling,
    compute_signed_distance,
    invert_transform,
    transform_points,
)
from service.numeric.jit import jit_compile
from service.numeric.types import Floats
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.region import Region
from service.ume.rank_moments import PATCH_RADIUS, PATCH_SIDE

PLANE_COUNT = 4  # brightness, two of chroma, and the outline
ILLUMINATION_STD = 0.12  # of the mean brightness: a ramp up to this size is taken for illumination
BORDER_DEPTH, BORDER_RAMP = 0.4, 1.2  # pixels over which the weights rise from the outline
OUTLINE_WEIGHT, OUTLINE_MEAN = 0.5, 0.65
MEAN_CHROMA_REMOVAL = 0.7
CONTRAST_FLOOR, BRIGHTNESS_FLOOR = 0.01, 0.15

PATCH_TO_FRAME = build_scaling(2 * PATCH_RADIUS / (PATCH_SIDE - 1), -PATCH_RADIUS, -PATCH_RADIUS)


def warp_whitened_patch(
    pyramid: ImagePyramid, region: Region, transform: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the (side, side, channels) patch, and each pixel's signed distance into the hull.

    `transform` maps the region's coordinates to the image's, if they differ.
    """
    to_region, shape = region.frame @ PATCH_TO_FRAME, (PATCH_SIDE, PATCH_SIDE)
    patch = pyramid.warp_patch(
        to_region if transform is None else transform @ to_region, shape, colour=pyramid.has_colour
    )
    hull = transform_points(invert_transform(to_region), region.hull)
    return np.atleast_3d(patch), compute_signed_distance(hull, *shape)


@jit_compile
def normalise_planes(patch: Floats, depth: Floats) -> tuple[Floats, Floats, Floats, float]:
    """Return the (PLANE_COUNT, side, side) planes, their weights, the (2,) mean chroma and the contrast."""
    side, _, channels = patch.shape
    planes, weights = np.zeros((PLANE_COUNT, side, side), np.float32), np.empty((side, side), np.float32)
    mass = mean = mean_square = 0.0
    chroma_sums = np.zeros(2)
    for y in range(side):
        for x in range(side):
            weight = weights[y, x] = min(max((depth[y, x] - BORDER_DEPTH) / BORDER_RAMP, 0.0), 1.0)
            red, green, blue = patch[y, x, 0], patch[y, x, channels // 2], patch[y, x, channels - 1]
            grey = planes[0, y, x] = LUMA_WEIGHTS[0] * red + LUMA_WEIGHTS[1] * green + LUMA_WEIGHTS[2] * blue
            planes[1, y, x], planes[2, y, x] = weight * (red - green), weight * (blue - (red + green) / 2)
            planes[3, y, x] = OUTLINE_WEIGHT * (min(max(depth[y, x] / 2 + 0.5, 0.0), 1.0) - OUTLINE_MEAN)
            mass, mean, mean_square = mass + weight, mean + weight * grey, mean_square + weight * grey * grey
            chroma_sums[0] += planes[1, y, x]
            chroma_sums[1] += planes[2, y, x]
    mass += 1e-9
    mean /= mass
    variance = mean_square / mass - mean * mean - _remove_illumination_gradient(planes[0], weights, mean)
    contrast = math.sqrt(max(variance, 0.0))
    gain, chroma_variance = 1 / (contrast + CONTRAST_FLOOR), 0.0
    for y in range(side):
        for x in range(side):
            planes[0, y, x] = (planes[0, y, x] - mean) * gain * weights[y, x]
            for plane in (1, 2):
                chroma = (
                    planes[plane, y, x] - MEAN_CHROMA_REMOVAL * weights[y, x] * chroma_sums[plane - 1] / mass
                )
                planes[plane, y, x] = chroma * gain
                chroma_variance += chroma * chroma / mass
    return (
        planes,
        weights,
        chroma_sums / (mass * (mean + BRIGHTNESS_FLOOR)),
        contrast + math.sqrt(chroma_variance),
    )


@jit_compile
def _remove_illumination_gradient(grey: Floats, weights: Floats, mean: float) -> float:
    """Subtract a slight linear ramp in place, and return the variance removed.

    A steep one is the image's own.
    """
    side = len(grey)
    centre = (side - 1) / 2
    moment_x = moment_y = inertia = mass = 1e-9
    for y in range(side):
        for x in range(side):
            u, v, weight = x - centre, y - centre, weights[y, x]
            moment_x += weight * u * (grey[y, x] - mean)
            moment_y += weight * v * (grey[y, x] - mean)
            inertia, mass = inertia + weight * (u * u + v * v) / 2, mass + weight
    variance = (moment_x**2 + moment_y**2) / (inertia * mass)
    fraction = 1 / (1 + variance / (ILLUMINATION_STD * mean + 1e-3) ** 2)
    for y in range(side):
        for x in range(side):
            grey[y, x] -= fraction * (moment_x * (x - centre) + moment_y * (y - centre)) / inertia
    return variance * (1 - (1 - fraction) ** 2)
