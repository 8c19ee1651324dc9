"""A fitted embedding, with its rejection threshold, and its serialisation.

Format 1 is a little-endian header (version: 1 byte; d: 4; k: 4; threshold and median distance: float32),
then the d×k projection as floats of 4 bytes. With no embedding, k is 0.
"""

import struct
from typing import NamedTuple, Self

import numpy as np

from service.errors import InvalidInputError
from service.numeric.neighbours import compute_squared_distances
from service.numeric.types import Array, Floats
from service.recognition.embedded.projections import (
    TrainingSet,
    compute_principal_components,
    compute_projection_axes,
)
from ume_client.schemas.jobs import Neighbours

VERSION = 1
_HEADER = struct.Struct("<BIIff")
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.45, 0.8
_FALSE_ACCEPT_RATE = 0.01
MIN_DISTANCE = 0.01  # descriptors this close differ by rounding alone


class EmbeddingModel(NamedTuple):
    projection: Floats  # (d, k)
    threshold: float  # on the ratio of a query's distances to its class and to the next class
    median_interclass_distance: float  # from an example to the nearest example of another class

    def to_bytes(self) -> bytes:
        header = _HEADER.pack(
            VERSION, *self.projection.shape, self.threshold, self.median_interclass_distance
        )
        return header + self.projection.astype("<f4").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes, length: int) -> Self:
        """The bytes may come from an imported archive; `length` is the descriptor's."""
        header, body = data[: _HEADER.size].ljust(_HEADER.size, b"\0"), data[_HEADER.size :]
        version, rows, columns, threshold, median_distance = _HEADER.unpack(header)
        if version != VERSION:
            raise InvalidInputError(
                f"The fitted embedding has format {version}, and this release reads {VERSION}."
            )
        if (
            rows == length
            and len(body) == 4 * rows * columns
            and 0 < threshold < 1
            and 0 < median_distance < 10
        ):
            projection = np.frombuffer(body, "<f4").reshape(rows, columns)
            if (np.abs(projection) < 1e6).all():
                return cls(projection, threshold, median_distance)
        raise InvalidInputError("The fitted embedding is damaged, or belongs to another descriptor.")


def fit_model(
    vectors: Floats, labels: Array, embedding: str, k: int, neighbours: Neighbours
) -> EmbeddingModel:
    """Fit to (n, d) `vectors` from at least two classes. The data may limit the dimension to below `k`."""
    vectors = vectors.astype(np.float32)
    projection: Floats = np.empty((vectors.shape[1], 0), np.float32)
    if embedding != "none":
        components = compute_principal_components(vectors)
        training = TrainingSet(components.project(vectors), labels, neighbours)
        projection = components.axes @ compute_projection_axes(embedding, training)[:, :k]
    return EmbeddingModel(projection, *_calibrate_threshold(vectors, labels))


def _calibrate_threshold(vectors: Floats, labels: Array) -> tuple[float, float]:
    """Return the ratio threshold and the median interclass distance of (n, d) `vectors`.

    Leave-one-class-out ratios model unknown objects, and leave-one-example-out ratios model known ones.
    """
    own_class, nearest_class, second_class = _compute_class_distances(vectors, labels)
    classes = len(np.unique(labels))
    unknown_ratio = np.quantile(nearest_class / second_class, _FALSE_ACCEPT_RATE) if classes > 2 else 0.9
    # With few classes the quantile is unreliable, so the threshold is lowered.
    threshold = unknown_ratio * (1 - 1.25 / classes)
    # If the two distributions are well separated, the threshold need not reject known objects.
    known_ratios = (own_class / nearest_class)[np.isfinite(own_class)]
    known_ratio = 1.1 * np.quantile(known_ratios, 0.95) if len(known_ratios) else 0
    if known_ratio < 0.9 * unknown_ratio:
        threshold = max(threshold, known_ratio)
    return float(np.clip(threshold, _MIN_THRESHOLD, _MAX_THRESHOLD)), float(np.median(nearest_class))


def _compute_class_distances(vectors: Floats, labels: Array) -> Floats:
    """(3, n): from each example to the rest of its class, to the nearest other class, and to the next."""
    order = np.argsort(labels, kind="stable")
    _, starts, classes = np.unique(labels[order], return_index=True, return_inverse=True)
    squared_distances = compute_squared_distances(vectors[order], vectors[order])
    np.fill_diagonal(squared_distances, np.inf)
    by_class = np.minimum.reduceat(squared_distances, starts, axis=1)
    own_class = by_class[np.arange(len(classes)), classes]
    by_class[np.arange(len(classes)), classes] = np.inf
    distances: Floats = np.sqrt(np.vstack([own_class, np.sort(by_class, axis=1)[:, :2].T]))
    return distances.clip(MIN_DISTANCE)
