"""Brute-force nearest-neighbour search, in blocks of bounded memory."""

from collections.abc import Iterator

import numpy as np

from service.numeric.types import Array, Floats

_MAX_BLOCK_SIZE = 2**21  # array elements


def compute_squared_distances(queries: Floats, points: Floats) -> Floats:
    """Return the (m, n) squared Euclidean distances from (m, d) `queries` to (n, d) `points`."""
    squared_distances: Floats = queries @ (-2 * points.T)
    squared_distances += np.einsum("ij,ij->i", queries, queries)[:, None]
    squared_distances += np.einsum("ij,ij->i", points, points)
    return np.maximum(squared_distances, 0, out=squared_distances)


def iterate_blocks(count: int, width: int) -> Iterator[slice]:
    """Yield row slices of a (count, width) array, each of about `_MAX_BLOCK_SIZE` elements at most."""
    step = max(_MAX_BLOCK_SIZE // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def find_nearest(queries: Floats, points: Floats) -> Array:
    """Return the (m,) indices of the nearest of (n, d) `points` to each of (m, d) `queries`."""
    points = points.astype(np.float32)
    half_squared_norms = (
        np.einsum("ij,ij->i", points, points) / 2
    )  # the query's norm does not affect the ranking
    blocks = iterate_blocks(len(queries), max(points.shape))
    return np.concatenate(
        [(queries[block].astype(np.float32) @ points.T - half_squared_norms).argmax(1) for block in blocks]
    )


def find_nearest_pairs(
    points: Floats, labels: Array, count: int, *, same: bool
) -> tuple[Array, Array, Floats]:
    """Return the k-nearest-neighbour graph of (n, d) `points` as (sources, targets, squared distances).

    Each point has up to `count` neighbours: of its own class if `same`, else of other classes.
    """
    count = min(count, len(points))
    pairs = []
    for block in iterate_blocks(len(points), len(points)):
        indices = np.arange(len(points))[block]
        squared_distances = compute_squared_distances(points[block], points)
        squared_distances[(labels[block, None] == labels) != same] = np.inf
        squared_distances[np.arange(len(indices)), indices] = np.inf
        closest = np.argpartition(squared_distances, count - 1, axis=1)[:, :count]
        pairs.append(
            (
                np.repeat(indices, count),
                closest.ravel(),
                np.take_along_axis(squared_distances, closest, 1).ravel(),
            )
        )
    sources, targets, distances = (np.concatenate(column) for column in zip(*pairs, strict=True))
    is_valid = np.isfinite(distances)
    return sources[is_valid], targets[is_valid], distances[is_valid]
