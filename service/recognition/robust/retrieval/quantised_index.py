"""A linear scan over UME subspaces, quantised to int8 because the scan is bound by memory bandwidth.

Among many rows, hundreds are nearer than the right one by chance. So a large index also compares the
magnitudes of the circular harmonics, which are invariant to rotation too. Restored from a snapshot, it scans
a sketch of both, and then only the best rows of that.
"""

import numpy as np

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.arrays import ensure_capacity
from service.numeric.jit import jit_compile
from service.numeric.linalg import find_smallest_indices
from service.numeric.types import Array, Floats
from service.recognition.robust.global_features.descriptor import HARMONIC_COUNT, RADIUS_COUNT
from service.recognition.robust.local_matching.intrinsics import prefetch_row
from service.recognition.robust.retrieval.sketch import Sketch, build_sketch, estimate_distances
from service.ume.rank_moments import BASIS_LENGTH

CHROMA_WEIGHT = 2.0
QUANTISATION_SCALE = 127 / 0.75  # no component of a basis comes near 0.75
EXCLUDED_DISTANCE = 1e6
MIN_LARGE_ROW_COUNT = 2000
MAGNITUDE_WEIGHT, MAGNITUDE_SCALE, MAGNITUDE_COUNT = 10.0, 255, RADIUS_COUNT * HARMONIC_COUNT
MIN_CANDIDATE_COUNT, CANDIDATES_PER_RESULT, ROWS_PER_CANDIDATE = 800, 8, 120
THRESHOLD_SAMPLE_STEP = 16  # rows
PREFETCH_DISTANCE = 8  # rows
_NORM, _CHROMA_U, _CHROMA_V, _HAS_COLOUR = range(4)


class QuantisedSubspaceIndex:
    """The caller numbers the rows.

    Directions are scaled by their weights, so ill-determined ones count less.
    """

    def __init__(self) -> None:
        self._bases: Array = np.zeros((0, 3, BASIS_LENGTH), np.int8)
        self._row_metadata: Array = np.zeros((0, 4), np.float32)
        self._magnitudes: Array = np.zeros((0, MAGNITUDE_COUNT), np.uint8)
        self._row_count = 0
        self._sketch: Sketch | None = None  # of the rows that the snapshot had

    @property
    def is_large(self) -> bool:
        return self._row_count >= MIN_LARGE_ROW_COUNT

    def save(self, writer: ArrayWriter, name: str) -> None:
        writer.write_array(f"{name}.bases", self._bases[: self._row_count])
        writer.write_array(f"{name}.magnitudes", self._magnitudes[: self._row_count])
        writer.write_array(f"{name}.metadata", self._row_metadata[: self._row_count])
        if self.is_large:
            for field, array in build_sketch(self._compute_row_vectors, self._row_count)._asdict().items():
                writer.write_array(f"{name}.{field}", array)

    def restore(self, snapshot: ArrayReader, name: str) -> None:
        self._bases = snapshot.get_padded_array(f"{name}.bases")
        self._row_metadata = snapshot.get_padded_array(f"{name}.metadata")
        self._magnitudes = snapshot.get_padded_array(f"{name}.magnitudes")
        self._row_count = len(snapshot.get_array(f"{name}.bases"))
        if f"{name}.codes" in snapshot:
            self._sketch = Sketch(*(snapshot.get_array(f"{name}.{each}") for each in Sketch._fields))

    def put(
        self,
        rows: Array,
        bases: Floats,
        weights: Floats,
        mean_chromas: Floats,
        has_colour: Array,
        spectra: Array | None = None,
    ) -> None:
        self._row_count = max(self._row_count, int(rows.max()) + 1)
        self._bases = ensure_capacity(self._bases, self._row_count)
        self._row_metadata = ensure_capacity(self._row_metadata, self._row_count)
        self._bases[rows] = (bases * (weights * QUANTISATION_SCALE)[..., None]).round().clip(-127, 127)
        self._row_metadata[rows] = np.column_stack([(weights**4).sum(1), mean_chromas, has_colour])
        self._magnitudes = ensure_capacity(self._magnitudes, self._row_count)
        self._magnitudes[rows] = 0 if spectra is None else _compute_magnitudes(spectra)
        if self._sketch:  # a rewritten row is always compared exactly
            self._sketch.offsets[rows[rows < len(self._sketch.offsets)]] = -EXCLUDED_DISTANCE

    def remove(self, row: int) -> None:
        """Free `row`, which need not be in use."""
        if row < self._row_count:
            self._bases[row] = self._row_metadata[row] = self._magnitudes[row] = 0

    def compute_distances(self, descriptor: Array) -> Floats:
        """Return each row's squared distance from `descriptor`, or EXCLUDED_DISTANCE for a free row."""
        return self._compare_rows(descriptor, np.arange(self._row_count))

    def find_nearest(self, descriptor: Array, count: int, allowed: Array | None = None) -> list[int]:
        """`allowed` is a mask over the rows."""
        if not self._row_count:
            return []
        magnitudes = _compute_magnitudes(descriptor["spectra"][None]) if self.is_large else None
        rows = self._select_candidates(descriptor, magnitudes, count, allowed)
        distances = self._compare_rows(descriptor, rows)
        if magnitudes is not None:
            _add_magnitude_distances(distances, magnitudes[0], self._magnitudes, rows)
        order = find_smallest_indices(distances, count)
        nearest: list[int] = rows[order[distances[order] < EXCLUDED_DISTANCE]].tolist()
        return nearest

    def _compute_row_vectors(self, rows: Array) -> Floats:
        return _compute_vectors(self._bases[rows] / np.float32(QUANTISATION_SCALE), self._magnitudes[rows])

    def _select_candidates(
        self, descriptor: Array, magnitudes: Array | None, count: int, allowed: Array | None
    ) -> Array:
        is_candidate = np.ones(self._row_count, bool)
        if allowed is not None:
            is_candidate[: len(allowed)] = allowed[: self._row_count]
        if self._sketch and magnitudes is not None:
            basis = descriptor["basis"] * descriptor["basis_weights"][:, None]
            estimates = estimate_distances(self._sketch, _compute_vectors(basis[None], magnitudes)[0])
            if descriptor["has_colour"]:
                _add_chroma_distances(estimates, descriptor["mean_chroma"].copy(), self._row_metadata)
            is_sketch_candidate = is_candidate[: len(estimates)]
            sample = estimates[::THRESHOLD_SAMPLE_STEP][is_sketch_candidate[::THRESHOLD_SAMPLE_STEP]]
            sample = sample[sample > -EXCLUDED_DISTANCE / 2]
            candidate_count = max(
                MIN_CANDIDATE_COUNT, CANDIDATES_PER_RESULT * count, len(estimates) // ROWS_PER_CANDIDATE
            )
            if (rank := candidate_count // THRESHOLD_SAMPLE_STEP) < len(sample):
                is_sketch_candidate &= estimates <= np.partition(sample, rank)[rank]
        return np.flatnonzero(is_candidate)

    def _compare_rows(self, descriptor: Array, rows: Array) -> Floats:
        basis, weights, chroma = (
            descriptor[name].copy() for name in ("basis", "basis_weights", "mean_chroma")
        )
        chroma_weight = CHROMA_WEIGHT if descriptor["has_colour"] else 0.0
        return _scan_rows(basis, weights, chroma, chroma_weight, self._bases, self._row_metadata, rows)


def _compute_magnitudes(spectra: Array) -> Array:
    """Return (n, MAGNITUDE_COUNT) bytes of the brightness plane, with a norm of MAGNITUDE_SCALE."""
    parts = spectra[:, 0].astype(np.float32)
    energies = (parts * parts).sum(axis=2).reshape(len(spectra), -1)
    magnitudes: Array = np.rint(
        MAGNITUDE_SCALE * np.sqrt(energies / (energies.sum(axis=1, keepdims=True) + 1e-9))
    )
    return magnitudes.astype(np.uint8)


def _compute_vectors(bases: Floats, magnitudes: Array) -> Floats:
    """Return vectors whose squared distances are those of `find_nearest`, without the chroma."""
    projections = (bases.transpose(0, 2, 1).copy() @ bases).reshape(len(bases), -1)
    return np.hstack([projections, magnitudes * np.float32(MAGNITUDE_WEIGHT**0.5 / MAGNITUDE_SCALE)])


@jit_compile
def _add_magnitude_distances(distances: Floats, query: Array, magnitudes: Array, rows: Array) -> None:
    for position in range(len(rows)):
        prefetch_row(magnitudes, rows[min(position + PREFETCH_DISTANCE, len(rows) - 1)])
        row, total = magnitudes[rows[position]], np.int32(0)
        for index in range(MAGNITUDE_COUNT):
            difference = np.int32(np.int32(row[index]) - np.int32(query[index]))
            total = np.int32(total + difference * difference)
        distances[position] += total * (MAGNITUDE_WEIGHT / MAGNITUDE_SCALE**2)


@jit_compile
def _compute_chroma_distance(chroma: Floats, metadata: Floats, row: int) -> float:
    u, v = metadata[row, _CHROMA_U] - chroma[0], metadata[row, _CHROMA_V] - chroma[1]
    distance: float = metadata[row, _HAS_COLOUR] * (u * u + v * v)
    return distance


@jit_compile
def _add_chroma_distances(distances: Floats, chroma: Floats, metadata: Floats) -> None:
    for row in range(len(distances)):
        distances[row] += np.float32(CHROMA_WEIGHT) * _compute_chroma_distance(chroma, metadata, row)


@jit_compile
def _scan_rows(
    basis: Floats,
    weights: Floats,
    chroma: Floats,
    chroma_weight: float,
    bases: Array,
    metadata: Floats,
    rows: Array,
) -> Floats:
    """‖P − Q‖² = ‖P‖² + ‖Q‖² − 2‖UᵀV‖², plus the weighted squared difference of the mean chromas."""
    query_norm = np.float32(0)
    for direction in range(3):
        query_norm += weights[direction] ** 4
        for index in range(BASIS_LENGTH):
            basis[direction, index] *= weights[direction] / QUANTISATION_SCALE
    distances = np.empty(len(rows), np.float32)
    directions = bases.reshape(-1, BASIS_LENGTH)
    for position in range(len(rows)):
        row, overlap = rows[position], np.float32(0)
        for direction in range(3):
            prefetch_row(directions, 3 * rows[min(position + PREFETCH_DISTANCE, len(rows) - 1)] + direction)
            first = second = third = np.float32(0)
            for index in range(BASIS_LENGTH):
                value = np.float32(bases[row, direction, index])
                first += value * basis[0, index]
                second += value * basis[1, index]
                third += value * basis[2, index]
            overlap += first * first + second * second + third * third
        distance = query_norm + metadata[row, _NORM] - 2 * overlap
        distance += chroma_weight * _compute_chroma_distance(chroma, metadata, row)
        distances[position] = distance if metadata[row, _NORM] > 0 else EXCLUDED_DISTANCE
    return distances
