"""The universal manifold embedding T(f), with indicator functions of the grey level as its w functions.

Row l of T(f) sums (1, x, y, ...) over the pixels of level l. Coordinates follow the array's axes in
reverse, so an image's x runs along its rows. An affine map of the image multiplies T(f) from the right
by an invertible matrix, and so preserves its column space.
"""

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Bytes, Floats

GREY_VALUE_COUNT = 256
_TILE_SIDE = 256  # the largest square whose three sums fit into the 64 bits of one word
_COUNT_BITS, _SUM_BITS = 17, 23
_TABLE_COUNT = 8  # interleaved accumulators avoid a store-to-load dependency in uniform regions
_ROUNDING_TOLERANCE = 1e-4  # keeps k / 255 in single precision at grey value k


def compute_moments(image: Array, levels: int) -> Floats:
    """T(f) of an n-dimensional image, as a (levels, n + 1) matrix, for up to 255 levels.

    A byte v has level ⌈v·levels/255⌉ and a float ⌈v·levels⌉. Zero, and floats outside (0, 1], have none.
    """
    if image.dtype == np.uint8:
        return compute_level_moments(compute_grey_moments(image), levels)
    return _sum_moments_by_value(_quantise_image(image, levels))[1 : levels + 1]


def compute_grey_moments(image: Array) -> Floats:
    """The (256, n + 1) moments of each 8-bit grey value. Row 0 holds the pixels that have no level."""
    return _sum_moments_by_value(
        image if image.dtype == np.uint8 else _quantise_image(image, GREY_VALUE_COUNT - 1)
    )


def compute_level_moments(grey_moments: Floats, levels: int) -> Floats:
    """T(f) for any number of levels, from the result of `compute_grey_moments` or a stack of them."""
    first_greys = np.arange(levels) * (GREY_VALUE_COUNT - 1) // levels + 1
    return np.add.reduceat(grey_moments, first_greys, axis=-2)


def estimate_affine_transform(source: Floats, target: Floats) -> Floats | None:
    """Fit the (n + 1, n + 1) affine map between two (M, n + 1) moment matrices by weighted least squares.

    The paper's equation 3 says that the map takes each level's centroid to its counterpart, and that all
    volumes change by its determinant. The map is None when either rank is too low to determine it.
    """
    shared = (source[:, 0] > 0) & (target[:, 0] > 0)
    if min(np.linalg.matrix_rank(moments[shared]) for moments in (source, target)) < source.shape[1]:
        return None
    (source_centre, source_offsets), (target_centre, target_offsets) = map(
        _compute_centroids, (source, target)
    )
    weights = np.minimum(*(moments[:, :1] / moments[:, 0].sum() for moments in (source, target)))
    linear = np.linalg.lstsq(weights * source_offsets, weights * target_offsets)[0].T
    if not (determinant := abs(np.linalg.det(linear))):
        return None
    # Resampling and noise move pixels between levels, which biases the fitted scale more than the volume.
    linear *= (target[:, 0].sum() / source[:, 0].sum() / determinant) ** (1 / len(linear))
    affine = np.eye(source.shape[1])
    affine[:-1] = np.column_stack([linear, target_centre - linear @ source_centre])
    return affine


def _compute_centroids(moments: Floats) -> tuple[Floats, Floats]:
    """Return the (n,) centroid of (M, n + 1) `moments`, and the (M, n) level centroids relative to it."""
    centre = moments[:, 1:].sum(axis=0) / moments[:, 0].sum()
    return centre, moments[:, 1:] / np.where(moments[:, :1] > 0, moments[:, :1], 1) - centre


def _quantise_image(image: Floats, levels: int) -> Bytes:
    values = np.empty(image.shape, np.uint8)
    _quantise_into(np.ascontiguousarray(image).reshape(-1), levels, values.reshape(-1))
    return values


@jit_compile
def _quantise_into(image: Floats, levels: int, values: Bytes) -> None:
    for index in range(len(image)):
        value = image[index]
        level = max(np.ceil(value * levels - _ROUNDING_TOLERANCE), 1.0)
        values[index] = np.uint8(level if (value > 0) & (value <= 1) else 0.0)


def _sum_moments_by_value(values: Bytes) -> Floats:
    if values.ndim == 1:
        return _sum_moments_by_value(values[None])[:, :2]
    if values.ndim == 2:
        return _sum_plane_moments(np.ascontiguousarray(values))
    slices = np.array([_sum_moments_by_value(part) for part in values])
    return np.column_stack([slices.sum(0), np.arange(len(values)) @ slices[:, :, 0]])


@jit_compile
def _sum_plane_moments(values: Bytes) -> Floats:
    sums = np.zeros((GREY_VALUE_COUNT, 3))
    for top in range(0, values.shape[0], _TILE_SIDE):
        for left in range(0, values.shape[1], _TILE_SIDE):
            packed = _sum_packed_tile_moments(values, top, left)
            for grey in range(GREY_VALUE_COUNT):
                count = packed[grey] & (2**_COUNT_BITS - 1)
                sums[grey, 0] += count
                sums[grey, 1] += count * left + ((packed[grey] >> _COUNT_BITS) & (2**_SUM_BITS - 1))
                sums[grey, 2] += count * top + (packed[grey] >> (_COUNT_BITS + _SUM_BITS))
    return sums


@jit_compile
def _sum_packed_tile_moments(values: Bytes, top: int, left: int) -> Array:
    """Return each grey value's count, Σx and Σy packed in one int64, for one addition per pixel."""
    # The padding avoids cache-set conflicts between the tables.
    tables = np.zeros((_TABLE_COUNT, GREY_VALUE_COUNT + 8), np.int64)
    step = 1 << _COUNT_BITS
    for y in range(min(_TILE_SIDE, values.shape[0] - top)):
        row = values[top + y, left : left + _TILE_SIDE]
        word = 1 + (y << (_COUNT_BITS + _SUM_BITS))
        for group in range(len(row) // _TABLE_COUNT):
            for table in range(_TABLE_COUNT):
                tables[table, row[_TABLE_COUNT * group + table]] += word
                word += step
        for x in range(len(row) // _TABLE_COUNT * _TABLE_COUNT, len(row)):
            tables[0, row[x]] += word
            word += step
    for table in range(1, _TABLE_COUNT):
        for grey in range(GREY_VALUE_COUNT):
            tables[0, grey] += tables[table, grey]
    total: Array = tables[0]
    return total
