"""Cluster compactness and separation metrics of an embedding."""

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.neighbours import compute_squared_distances
from service.numeric.types import Array, Floats
from ume_client.schemas.jobs import Separation

CHARTED_CLASSES = 100
MATRIX_FIELDS = ("distances", "class_indices")  # of a Separation; its other fields are scalar metrics
MIN_RADIUS = 1e-6  # keeps the Dunn index of a class that is a single point finite


def scale_to_unit_range(points: Floats) -> Floats:
    """Min-max scale each axis of (n, k) `points` to [0, 1]."""
    shifted = points.astype(np.float64) - points.min(axis=0)
    scaled: Floats = shifted / np.maximum(shifted.max(axis=0), 1e-30)
    return scaled


def compute_separation(points: Floats, labels: Array) -> Separation:
    """Return the radius, separation and Dunn index of min-max scaled (n, k) `points`.

    `labels` is (n,). The separations of a single class are 0.
    """
    classes, labels = np.unique(labels, return_inverse=True)
    points = scale_to_unit_range(points)
    counts = np.bincount(labels)
    centroids = np.column_stack([np.bincount(labels, axis) for axis in points.T]) / counts[:, None]
    radii = np.zeros(len(counts))
    np.maximum.at(radii, labels, np.linalg.norm(points - centroids[labels], axis=1))
    closest: Floats = np.zeros(1)
    closest_centroid = closest
    if len(classes) > 1:
        closest = compute_min_interclass_distances(points, labels)
        closest_centroid = compute_min_interclass_distances(centroids, np.arange(len(counts)))
    is_charted = classes < CHARTED_CLASSES
    charted_centroids = centroids[is_charted]
    return Separation(
        radius=radii.mean(),
        closest_sample=closest.mean(),
        closest_centroid=closest_centroid.mean(),
        dunn=(closest / np.maximum(radii, MIN_RADIUS)).mean(),
        distances=np.sqrt(compute_squared_distances(charted_centroids, charted_centroids)).round(4).tolist(),
        class_indices=classes[is_charted].tolist(),
    )


def compute_min_interclass_distances(points: Floats, labels: Array) -> Floats:
    """Return the (C,) single-linkage distances from each class of (n, k) `points` to the other classes."""
    order = np.argsort(points[:, 0])
    return np.sqrt(_sweep_sorted_axis(points[order], labels[order]))


@jit_compile
def _sweep_sorted_axis(points: Floats, labels: Array) -> Floats:
    """Sweep-line closest-pair search over `points` sorted by axis 0. Returns (C,) squared distances."""
    min_squared_distances = np.full(labels.max() + 1, 1e30)
    for index in range(len(points)):
        label = labels[index]
        for step in (-1, 1):
            other = index + step
            while (
                0 <= other < len(points)
                and (points[other, 0] - points[index, 0]) ** 2 < min_squared_distances[label]
            ):
                if labels[other] != label:
                    squared_distance = 0.0
                    for axis in range(points.shape[1]):
                        squared_distance += (points[other, axis] - points[index, axis]) ** 2
                    min_squared_distances[label] = min(min_squared_distances[label], squared_distance)
                other += step
    return min_squared_distances
