"""The second paper's 30 cells, in this process: their accuracy, their measures and their cost."""

import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist
from skimage.feature import hog, local_binary_pattern

from benchmarks.common.cli import print_header, print_row
from benchmarks.common.datasets import read_rgb
from service.imaging.image import DecodedImage
from service.numeric.types import Array, Bytes, Floats
from service.recognition.embedded import projections
from service.recognition.embedded.descriptors import binary, compute_descriptors, gradient
from service.studies.cluster_metrics import compute_separation
from service.studies.grid_search import Score, average_scores, score_cells
from service.studies.splits import get_natural_sort_key
from ume_client.schemas.jobs import ComparisonRequest, EmbeddingName

_REQUEST = ComparisonRequest(collection="views")
_EMBEDDINGS = _REQUEST.embeddings[:6]


class Views(NamedTuple):
    greys: list[Bytes]
    labels: Array
    view_indices: Array  # each view's position in its class

    def split(self, views: int, start: int = 0) -> tuple[Array, Array]:
        """Evenly spaced training views, and all the others."""
        training = self.view_indices % ((self.view_indices.max() + 1) // views) == start
        return np.flatnonzero(training), np.flatnonzero(~training)

    def describe_images(self) -> dict[str, Floats]:
        images = (DecodedImage(grey[..., None], None, (grey.shape[1], grey.shape[0])) for grey in self.greys)
        columns = zip(*(compute_descriptors(image, _REQUEST.descriptors) for image in images), strict=True)
        return dict(zip(_REQUEST.descriptors, map(np.array, columns), strict=True))

    def score_embeddings(
        self, vectors: Floats, split: tuple[Array, Array], names: list[EmbeddingName]
    ) -> list[Score]:
        return [score for score, _ in score_cells(vectors, self.labels, *split, names, _REQUEST)]


@cache
def read_views(directory: Path) -> Views:
    paths = sorted(directory.glob("*__*"), key=lambda path: get_natural_sort_key(path.name))
    _, firsts, labels = np.unique([path.name.split("__")[0] for path in paths], True, True)
    return Views(
        [read_rgb(path)[..., 0].copy() for path in paths], labels, np.arange(len(paths)) - firsts[labels]
    )


def measure_accuracy(directory: Path) -> None:
    """Validation accuracy over every starting view, at k = classes − 1: no k is selected after the fact."""
    views = read_views(directory)
    described, k = views.describe_images(), int(views.labels.max())
    print_header("8 views / 4 views", *map(str.upper, described))
    table: dict[tuple[str, str], list[str]] = {}
    for count in (8, 4):
        starts = range((views.view_indices.max() + 1) // count)
        for descriptor, vectors in described.items():
            scores = [
                views.score_embeddings(vectors, views.split(count, start), _REQUEST.embeddings)
                for start in starts
            ]
            for over_starts in zip(*scores, strict=True):
                cell = average_scores(descriptor, over_starts)
                value = next((point.accuracy for point in cell.curve if point.dimensions == k), cell.accuracy)
                table.setdefault((cell.embedding, descriptor), []).append(f"{100 * value:.1f}")
    for name in _REQUEST.embeddings:
        print_row([name.upper(), *(" / ".join(table[name, descriptor]) for descriptor in described)])


def print_tables(directory: Path) -> None:
    """The paper's three tables, from every second view, and what the ridge does to the third."""
    views = read_views(directory)
    described, split = views.describe_images(), views.split((views.view_indices.max() + 1) // 2)
    scores = [views.score_embeddings(vectors, split, _EMBEDDINGS) for vectors in described.values()]
    for measure, digits in (("radius", 3), ("closest_sample", 3), ("dunn", 2)):
        print_header(f"{measure}: training / validation", *map(str.upper, described))
        for row in zip(*scores, strict=True):
            pairs = ([getattr(side, measure) for side in (item.training, item.held_out)] for item in row)
            print_row([row[0].embedding.upper(), *(f"{a:.{digits}f} / {b:.{digits}f}" for a, b in pairs)])
        print()
    training, validation = split
    points = projections.compute_principal_components(described["hog"][training]).project(described["hog"])
    shuffled = np.random.default_rng(0).permutation(views.labels)
    print_header(
        "FDA with HOG: ridge", "Radius", "Closest", "Dunn", "Dunn, validation", "Dunn, shuffled labels"
    )
    for ridge in (0.1, 1e-2, 1e-3, 1e-4, 1e-8):
        true, false = (
            _project_fda_2d(points, labels, training, ridge) for labels in (views.labels, shuffled)
        )
        fitted = compute_separation(true[training], views.labels[training])
        others = (
            compute_separation(true[validation], views.labels[validation]),
            compute_separation(false[training], shuffled[training]),
        )
        values = fitted.radius, fitted.closest_sample, fitted.dunn, *(item.dunn for item in others)
        print_row([f"{ridge:g}", *(f"{value:.3g}" for value in values)])


def _project_fda_2d(points: Floats, labels: Array, training: Array, ridge: float) -> Floats:
    fitted = projections.TrainingSet(points[training], labels[training], _REQUEST.neighbours)
    return points @ projections.compute_projection_axes("fda", fitted, ridge)[:, :2]


def measure_speed(directory: Path) -> None:
    """Describing every image and scoring the 30 cells on one split, against a naive reference."""
    views = read_views(directory)
    _run_service_implementation(views, 2)  # loads the compiled kernels
    print_header("Training views", "CPU s", "Reference CPU s", "Ratio", "Best accuracy", "Reference accuracy")
    for count in (8, 36):
        (service_seconds, best), (reference_seconds, reference_best) = (
            _time_implementation(implementation, views, count)
            for implementation in (_run_service_implementation, _run_reference_implementation)
        )
        print_row(
            [
                count,
                f"{service_seconds:.1f}",
                f"{reference_seconds:.1f}",
                f"{service_seconds / reference_seconds:.2f}",
                f"{best:.1%}",
                f"{reference_best:.1%}",
            ]
        )


def _time_implementation(
    implementation: Callable[[Views, int], list[float]], views: Views, count: int
) -> tuple[float, float]:
    started = time.process_time()
    best = max(implementation(views, count))
    return time.process_time() - started, best


def _run_service_implementation(views: Views, count: int) -> list[float]:
    cells = (
        views.score_embeddings(vectors, views.split(count), _EMBEDDINGS)
        for vectors in views.describe_images().values()
    )
    return [max(score.accuracy.values()) for scores in cells for score in scores]


def _run_reference_implementation(views: Views, count: int) -> list[float]:
    """scikit-image's descriptors, then d×d scatter matrices and a d×d eigenproblem in each cell.

    It is spared the measures and all but one k, and borrows what no library has: EOH, SURF and the scatters.
    """
    (training, validation), labels, accuracies = views.split(count), views.labels, []
    for descriptor in (
        _compute_skimage_hog,
        gradient.compute_eoh,
        _compute_skimage_lbp,
        binary.compute_brisk,
        gradient.compute_surf,
    ):
        vectors = np.array([descriptor(grey) for grey in views.greys], np.float64)
        length = vectors.shape[1]
        for name in _EMBEDDINGS:
            fitted = projections.TrainingSet(vectors[training], labels[training], _REQUEST.neighbours)
            within, between = projections.SCATTERS[name](fitted)
            ridge = projections.RIDGE * np.trace(within) / min(length, len(training)) * np.eye(length)
            problem = (between, within + ridge) if name in projections.RATIOS else (between - within,)
            points = (
                vectors @ scipy.linalg.eigh(*problem, subset_by_index=[length - labels.max(), length - 1])[1]
            )
            found = cdist(points[validation], points[training]).argmin(axis=1)
            accuracies.append(float(np.mean(labels[training][found] == labels[validation])))
    return accuracies


def _compute_skimage_hog(grey: Bytes) -> Floats:
    return np.asarray(hog(grey, 9, (16, 16), (2, 2), transform_sqrt=True))


def _compute_skimage_lbp(grey: Bytes) -> Floats:
    codes = [local_binary_pattern(grey, 8, radius, "nri_uniform") for radius in binary.LBP_RADII]
    cells = np.array(codes, int).reshape(-1, 2, 64, 2, 64).swapaxes(2, 3).reshape(-1, 64 * 64)
    return np.sqrt(np.array([np.bincount(cell, minlength=59) for cell in cells], np.float64)).ravel()
