"""Six supervised linear embeddings, on one shared PCA step.

Each defines two scatter matrices: a within-class scatter to minimise and a between-class scatter to maximise.
FDA, LFDA and MFA maximise their ratio; MMC, DLA and DNE maximise their difference with orthonormal axes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from service.numeric.arrays import sample_evenly
from service.numeric.neighbours import compute_squared_distances, find_nearest_pairs, iterate_blocks
from service.numeric.types import Array, Floats
from ume_client.schemas.jobs import Neighbours

RIDGE = 0.1  # times the mean eigenvalue of the scatter that is inverted
DLA_BALANCE = 0.5  # β, the weight of a neighbour from another class
MAX_RANK = 1024
MAX_FITTED = 3000  # views; the time to fit grows with their cube

Scatters = tuple[Floats, Floats]  # (within, between), each (d, d)
Pairs = tuple[Array, Array, Floats]


@dataclass(frozen=True)
class PrincipalComponents:
    mean: Floats  # (d,)
    axes: Floats  # (d, rank), orthonormal, by falling variance

    def project(self, vectors: Floats) -> Floats:
        blocks = iterate_blocks(*vectors.shape)
        return np.vstack([(vectors[block] - self.mean) @ self.axes for block in blocks])


def select_fitting_sample(labels: Array) -> Array:
    """Return at most `MAX_FITTED` indices into (n,) `labels`, stratified with a quota of 4 or more."""
    if len(labels) <= MAX_FITTED:
        return np.arange(len(labels))
    classes = sample_evenly(np.unique(labels), MAX_FITTED // 4)
    return np.concatenate(
        [sample_evenly(np.flatnonzero(labels == label), MAX_FITTED // len(classes)) for label in classes]
    )


def compute_principal_components(vectors: Floats) -> PrincipalComponents:
    """PCA of (n, d) `vectors` up to `MAX_RANK`, from the smaller of the Gram and scatter matrices."""
    mean = vectors.mean(axis=0, dtype=np.float64)
    centred = vectors - mean
    uses_gram_matrix = len(centred) < centred.shape[1]
    variances, axes = _compute_descending_eigenvectors(
        centred @ centred.T if uses_gram_matrix else centred.T @ centred
    )
    rank = min(int(np.count_nonzero(variances > 1e-9 * variances[0] + 1e-18)), MAX_RANK)
    if rank == 0:  # identical images
        return PrincipalComponents(mean.astype(np.float32), np.eye(len(mean), 1, dtype=np.float32))
    axes = centred.T @ (axes[:, :rank] / np.sqrt(variances[:rank])) if uses_gram_matrix else axes[:, :rank]
    return PrincipalComponents(mean.astype(np.float32), axes.astype(np.float32))


class TrainingSet:
    """Centred (n, d) points with (n,) labels, and cached statistics that the embeddings share."""

    def __init__(self, points: Floats, labels: Array, neighbours: Neighbours) -> None:
        self.points = points - points.mean(axis=0, dtype=np.float64)
        self.labels = labels
        self.neighbours = neighbours

    @cached_property
    def classes(self) -> list[Floats]:
        return [self.points[self.labels == label] for label in np.unique(self.labels)]

    @cached_property
    def total(self) -> Floats:
        return np.asarray(self.points.T @ self.points)

    @cached_property
    def within(self) -> Floats:
        residuals = np.vstack([points - points.mean(axis=0) for points in self.classes])
        return np.asarray(residuals.T @ residuals)

    @cached_property
    def same_class_pairs(self) -> Pairs:
        return find_nearest_pairs(self.points, self.labels, self.neighbours.same, same=True)

    @cached_property
    def other_class_pairs(self) -> Pairs:
        return find_nearest_pairs(self.points, self.labels, self.neighbours.other, same=False)

    def compute_scatter(self, sources: Array, targets: Array) -> Floats:
        """Σ (xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ over the listed pairs."""
        total = np.zeros((self.points.shape[1],) * 2)
        for block in iterate_blocks(len(sources), len(total)):
            differences = self.points[sources[block]] - self.points[targets[block]]
            total += differences.T @ differences
        return total

    def compute_graph_scatter(self, sources: Array, targets: Array) -> Floats:
        """The same over an undirected graph, where a pair listed from both ends counts once."""
        edges = np.unique(np.sort([sources, targets], axis=0), axis=1)
        return self.compute_scatter(edges[0], edges[1])


def _compute_fda_scatters(training: TrainingSet) -> Scatters:
    return training.within, training.total - training.within


def _compute_lfda_scatters(training: TrainingSet) -> Scatters:
    """Sugiyama's weights: pairs of one class count by their affinity, pairs of two classes by 1/n."""
    within_terms, corrections = [], []
    for points in training.classes:
        affinity = _compute_affinity(points, training.neighbours.same)
        local = affinity.sum(axis=1)[:, None] * points - affinity @ points
        uniform = len(points) * points - points.sum(axis=0)
        within_terms.append(local / len(points))
        corrections.append((local - uniform) / len(training.points))
    stacked = np.vstack(training.classes)
    within = stacked.T @ np.vstack(within_terms)
    return within, training.total + stacked.T @ np.vstack(corrections) - within


def _compute_affinity(points: Floats, neighbours: int) -> Floats:
    """Zelnik-Manor and Perona's local scaling, by the distance to each point's K-th neighbour."""
    squared_distances = compute_squared_distances(points, points)
    last = min(neighbours, len(points) - 1)
    local_scale = np.sqrt(np.partition(squared_distances, last, axis=1)[:, last])
    affinity: Floats = np.exp(-squared_distances / np.maximum(np.outer(local_scale, local_scale), 1e-12))
    return affinity


def _compute_mfa_scatters(training: TrainingSet) -> Scatters:
    """Yan's penalty graph: each class's shortest pairs with other classes, K2 for each of its views."""
    sources, targets = [], []
    for label in np.unique(training.labels):
        members, others = np.flatnonzero(training.labels == label), np.flatnonzero(training.labels != label)
        squared_distances = compute_squared_distances(
            training.points[members], training.points[others]
        ).ravel()
        count = min(training.neighbours.other * len(members), len(squared_distances))
        rows, columns = np.divmod(np.argpartition(squared_distances, count - 1)[:count], len(others))
        sources.append(members[rows])
        targets.append(others[columns])
    penalty_scatter = training.compute_graph_scatter(np.concatenate(sources), np.concatenate(targets))
    return training.compute_graph_scatter(*training.same_class_pairs[:2]), penalty_scatter


def _compute_dla_scatters(training: TrainingSet) -> Scatters:
    within = training.compute_scatter(*training.same_class_pairs[:2])
    return within, DLA_BALANCE * training.compute_scatter(*training.other_class_pairs[:2])


def _compute_dne_scatters(training: TrainingSet) -> Scatters:
    within = training.compute_graph_scatter(*training.same_class_pairs[:2])
    return within, training.compute_graph_scatter(*training.other_class_pairs[:2])


def _solve_generalised_eigenproblem(within: Floats, between: Floats, ridge: float) -> Floats:
    """Return the (d, d) eigenvectors of `between` against the regularised `within`, largest first."""
    # With one view per class `within` is zero, so the ridge is scaled by `between`.
    scale = max(np.trace(within), 1e-6 * np.trace(between), 1e-12) / len(within)
    return np.asarray(scipy.linalg.eigh(between, within / scale + ridge * np.eye(len(within)))[1][:, ::-1])


def _compute_descending_eigenvectors(symmetric: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1])


SCATTERS: dict[str, Callable[[TrainingSet], Scatters]] = {
    "fda": _compute_fda_scatters,
    "lfda": _compute_lfda_scatters,
    "mfa": _compute_mfa_scatters,
    "mmc": _compute_fda_scatters,
    "dla": _compute_dla_scatters,
    "dne": _compute_dne_scatters,
}
RATIOS = ("fda", "lfda", "mfa")


def compute_projection_axes(embedding: str, training: TrainingSet, ridge: float = RIDGE) -> Floats:
    """Return the embedding's (d, rank) axes, best first: the first k columns are its P for any k."""
    if embedding == "none":
        return np.eye(training.points.shape[1], dtype=np.float32)
    within, between = SCATTERS[embedding](training)
    axes = (
        _solve_generalised_eigenproblem(within, between, ridge)
        if embedding in RATIOS
        else _compute_descending_eigenvectors(between - within)[1]
    )
    if embedding == "fda":  # past the rank of the between-class scatter, eigenvectors are arbitrary
        axes = axes[:, : max(len(training.classes) - 1, 1)]
    return axes.astype(np.float32)
