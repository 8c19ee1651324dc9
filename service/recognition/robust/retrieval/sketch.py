"""Principal components of a vector for each row of an index, which select the rows to compare exactly."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.numeric.arrays import sample_evenly
from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats

COMPONENT_COUNT = 48
SAMPLE_COUNT, POWER_ITERATION_COUNT, BATCH_SIZE = 3000, 4, 1000
RESIDUAL_WEIGHT = 0.25  # of a row's energy outside the components; a near neighbour shares part of it
# These bound the Euclidean norms of a row and of a query, so that their dot product fits in 16 bits.
CODE_NORM, QUERY_NORM = 127, 240
TILE_LENGTH = 2048  # rows


class Sketch(NamedTuple):
    mean: Floats  # (M,)
    components: Floats  # (COMPONENT_COUNT, M), each multiplied by the step of the codes
    codes: Array  # (COMPONENT_COUNT, n) int8
    offsets: Floats  # (n,): the part of a row's distance that does not depend on the query


def build_sketch(compute_vectors: Callable[[Array], Floats], row_count: int) -> Sketch:
    """`compute_vectors` returns the (n, M) vectors of n rows."""
    rows = np.arange(row_count)
    sample = compute_vectors(sample_evenly(rows, SAMPLE_COUNT))
    mean = sample.mean(axis=0)
    sample -= mean
    components: Array = np.random.default_rng(0).standard_normal((len(mean), COMPONENT_COUNT), np.float32)
    for _ in range(POWER_ITERATION_COUNT):
        components = np.linalg.qr(sample.T @ (sample @ components))[0]
    coordinates, energies = (
        np.empty((row_count, COMPONENT_COUNT), np.float32),
        np.empty(row_count, np.float32),
    )
    for start in range(0, row_count, BATCH_SIZE):
        batch = np.s_[start : start + BATCH_SIZE]
        centred = compute_vectors(rows[batch]) - mean
        coordinates[batch], energies[batch] = centred @ components, np.einsum("ij,ij->i", centred, centred)
    kept = np.einsum("ij,ij->i", coordinates, coordinates)
    step = np.sqrt(kept.max() + np.float32(1e-9)) / CODE_NORM
    codes = np.ascontiguousarray(np.rint(coordinates.T / step), np.int8)
    return Sketch(
        mean, np.ascontiguousarray(components.T * step), codes, kept + RESIDUAL_WEIGHT * (energies - kept)
    )


def estimate_distances(sketch: Sketch, vector: Floats) -> Floats:
    """Return each row's squared distance from `vector`, less a constant."""
    query = sketch.components @ (vector - sketch.mean)
    step = (float(np.linalg.norm(query)) + 1e-9) / QUERY_NORM
    return _scan_codes(sketch.codes, sketch.offsets, np.rint(query / step).astype(np.int16), 2 * step)


@jit_compile
def _scan_codes(codes: Array, offsets: Floats, query: Array, weight: float) -> Floats:
    distances, dots = np.empty(len(offsets), np.float32), np.empty(TILE_LENGTH, np.int16)
    for start in range(0, len(offsets), TILE_LENGTH):
        dots[:] = 0
        for component in range(0, COMPONENT_COUNT, 4):  # four at once, for fewer stores
            a, b, c, d = query[component], query[component + 1], query[component + 2], query[component + 3]
            first, second = codes[component, start:], codes[component + 1, start:]
            third, fourth = codes[component + 2, start:], codes[component + 3, start:]
            for row in range(min(TILE_LENGTH, len(first))):
                dots[row] += a * first[row] + b * second[row] + c * third[row] + d * fourth[row]
        target, source = distances[start:], offsets[start:]
        for row in range(min(TILE_LENGTH, len(target))):
            target[row] = source[row] - np.float32(weight) * np.float32(dots[row])
    return distances
