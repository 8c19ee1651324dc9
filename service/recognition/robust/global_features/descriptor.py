"""The global descriptor of a normalised region.

Its UME subspace is invariant to rotation, and ranks a gallery. Its circular harmonics are not, so they
re-rank the shortlist and give the angle.
"""

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.linalg import compute_jacobi_svd, multiply_matrices
from service.numeric.types import Array, Floats
from service.recognition.robust.global_features.normalisation import (
    PATCH_TO_FRAME,
    PLANE_COUNT,
    normalise_planes,
    warp_whitened_patch,
)
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.region import Region
from service.ume.rank_moments import BASIS_LENGTH, PATCH_RADIUS, compute_rank_moments

RADIUS_COUNT, ANGLE_COUNT, HARMONIC_COUNT = 10, 48, 14
NOISE_SINGULAR_VALUE = 0.04  # relative to the largest; a weaker direction of the subspace is mostly noise
MIN_BASIS_WEIGHT = 0.1
MIN_CONTRAST = 1 / 255
# A shape has one colour if few of its pixels lie between these fractions of its full contrast.
INTERMEDIATE_RANGE = (0.15, 0.8)
MAX_INTERMEDIATE_PER_FULL, MAX_INTERMEDIATE_FRACTION = 1.5, 0.45

GLOBAL_DESCRIPTOR_DTYPE = np.dtype(
    [
        ("frame", "<f8", (3, 3)),  # from whitened coordinates to the image
        ("basis", "<f4", (3, BASIS_LENGTH)),
        ("basis_weights", "<f4", 3),  # from 0 to 1
        ("mean_chroma", "<f4", 2),
        ("spectra", "i1", (PLANE_COUNT, RADIUS_COUNT, 2, HARMONIC_COUNT)),
        ("has_colour", "?"),
        ("is_full_image", "?"),
        ("is_blank", "?"),
    ]
)

_RADII = (np.arange(RADIUS_COUNT) + 0.8) * 2.2 / RADIUS_COUNT
_ANGLES = np.arange(ANGLE_COUNT) * 2 * np.pi / ANGLE_COUNT
_POLAR_GRID = (np.multiply.outer(_RADII, [np.cos(_ANGLES), np.sin(_ANGLES)]) + PATCH_RADIUS) / PATCH_TO_FRAME[
    0, 0
]
_PHASES = np.outer(_ANGLES, np.arange(HARMONIC_COUNT))
_FOURIER = np.hstack([np.cos(_PHASES), -np.sin(_PHASES)]).astype(np.float32)
# Outer rings cover more area. High harmonics weigh more, since most images have a bright and a dark side.
_HARMONIC_WEIGHTS = np.outer(
    np.sqrt(_RADII), np.tile([0.6, *np.arange(1, HARMONIC_COUNT) ** 0.35], 2)
).astype(np.float32)


def compute_global_descriptor(pyramid: ImagePyramid, region: Region) -> Array:
    """Return a scalar of GLOBAL_DESCRIPTOR_DTYPE."""
    return _describe_patch(region, *warp_whitened_patch(pyramid, region))


def compute_rectified_descriptor(pyramid: ImagePyramid, region: Region, transform: Floats) -> Array:
    """Describe what the image shows where the homography `transform` puts an example's `region`."""
    descriptor = _describe_patch(region, *warp_whitened_patch(pyramid, region, transform))
    descriptor["frame"] = transform @ region.frame
    return descriptor


def compute_silhouette_descriptors(
    pyramid: ImagePyramid, region: Region, background_colour: Floats
) -> list[Array]:
    """Describe a one-colour shape as dark on light and as light on dark, whatever its background."""
    patch, depth = warp_whitened_patch(pyramid, region)
    contrast = np.abs(patch - background_colour.astype(np.float32)).max(2, keepdims=True)
    inside = contrast[depth > 1]
    if not (peak := inside.max(initial=0)):
        return []
    nonzero_count, full_count = (np.count_nonzero(inside >= each * peak) for each in INTERMEDIATE_RANGE)
    if nonzero_count - full_count > min(
        MAX_INTERMEDIATE_PER_FULL * full_count, MAX_INTERMEDIATE_FRACTION * inside.size
    ):
        return []
    return [_describe_patch(region, each, depth) for each in (1 - contrast / peak, contrast / peak)]


def get_basis(descriptor: Array) -> Floats:
    """Return the (BASIS_LENGTH, rank) subspace, without the directions that a symmetry leaves free."""
    basis: Floats = descriptor["basis"][descriptor["basis_weights"] > MIN_BASIS_WEIGHT].T.astype(np.float64)
    return basis


def _describe_patch(region: Region, patch: Floats, depth: Floats) -> Array:
    planes, weights, mean_chroma, contrast = normalise_planes(patch, depth)
    features = *_compute_subspace(planes[0], weights), mean_chroma, _compute_spectra(planes)
    flags = patch.shape[2] == 3, region.is_full_image, region.is_full_image and contrast < MIN_CONTRAST
    return np.array((region.frame, *features, *flags), GLOBAL_DESCRIPTOR_DTYPE)


@jit_compile
def _compute_subspace(brightness: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the (3, BASIS_LENGTH) basis, and the weight of each of its directions."""
    values, basis = compute_jacobi_svd(compute_rank_moments(brightness, weights))
    return basis, values / np.hypot(values, NOISE_SINGULAR_VALUE * values[0] + 1e-9)


@jit_compile
def _compute_spectra(planes: Floats) -> Array:
    """Return the weighted Fourier series of each plane's rings, scaled to int8."""
    rings = np.empty((PLANE_COUNT * RADIUS_COUNT, ANGLE_COUNT), np.float32)
    for ring in range(RADIUS_COUNT):
        for angle in range(ANGLE_COUNT):
            x, y = int(_POLAR_GRID[ring, 0, angle]), int(_POLAR_GRID[ring, 1, angle])
            fraction_x, fraction_y = _POLAR_GRID[ring, 0, angle] - x, _POLAR_GRID[ring, 1, angle] - y
            for plane in range(PLANE_COUNT):
                upper = planes[plane, y, x] * (1 - fraction_x) + planes[plane, y, x + 1] * fraction_x
                lower = planes[plane, y + 1, x] * (1 - fraction_x) + planes[plane, y + 1, x + 1] * fraction_x
                rings[plane * RADIUS_COUNT + ring, angle] = upper * (1 - fraction_y) + lower * fraction_y
    values, largest = multiply_matrices(rings, _FOURIER), 1e-9
    for row in range(len(values)):
        for column in range(2 * HARMONIC_COUNT):
            values[row, column] *= _HARMONIC_WEIGHTS[row % RADIUS_COUNT, column]
            largest = max(largest, abs(values[row, column]))
    result = np.empty(values.shape, np.int8)
    for row in range(len(values)):
        for column in range(2 * HARMONIC_COUNT):
            result[row, column] = round(values[row, column] * 127 / largest)
    return result.reshape(PLANE_COUNT, RADIUS_COUNT, 2, HARMONIC_COUNT)
