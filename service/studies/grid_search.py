"""Grid search over descriptors, embeddings and dimensions, scored by 1-NN validation accuracy."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import BaseModel

from service.numeric.neighbours import find_nearest
from service.numeric.types import Array, Floats
from service.recognition.embedded.projections import (
    TrainingSet,
    compute_principal_components,
    compute_projection_axes,
    select_fitting_sample,
)
from service.studies.cluster_metrics import MATRIX_FIELDS, compute_separation
from ume_client.schemas.jobs import Cell, ComparisonRequest, CurvePoint, EmbeddingName, Separation

_DIMENSION_GRID = (2, 3, 5, 8, 12, 20, 32, 50, 80, 128)


class Score(BaseModel):
    """One cell on one split."""

    embedding: EmbeddingName
    accuracy: dict[int, float]  # by k
    accuracy_2d: float
    training: Separation
    held_out: Separation


def score_cells(
    vectors: Floats,
    labels: Array,
    training: Array,
    validation: Array,
    embeddings: Sequence[EmbeddingName],
    request: ComparisonRequest,
) -> Iterator[tuple[Score, Floats]]:
    """Yield each embedding's score for (n, d) `vectors` on one split, with its first (n, 2) coordinates."""
    fitted = training[select_fitting_sample(labels[training])]
    principal = compute_principal_components(vectors[fitted]).project(vectors)
    training_set = TrainingSet(principal[fitted], labels[fitted], request.neighbours)
    classes = int(labels.max()) + 1

    def compute_accuracy(points: Floats) -> float:
        nearest = find_nearest(points[validation], points[training])
        return float(np.mean(labels[training][nearest] == labels[validation]))

    for embedding in embeddings:
        dimension_grid = _build_dimension_grid(request.dimensions, classes, embedding)
        points = (
            principal
            @ compute_projection_axes(embedding, training_set)[
                :, : max(*dimension_grid, 2, request.metric_dimensions)
            ]
        )
        curve = (
            {vectors.shape[1]: vectors} if embedding == "none" else {k: points[:, :k] for k in dimension_grid}
        )
        measured = points[:, : request.metric_dimensions]
        score = Score(
            embedding=embedding,
            accuracy={k: compute_accuracy(space) for k, space in curve.items()},
            accuracy_2d=compute_accuracy(points[:, :2]),
            training=compute_separation(measured[training], labels[training]),
            held_out=compute_separation(measured[validation], labels[validation]),
        )
        yield score, np.pad(points[:, :2], [(0, 0), (0, 1)])[:, :2]


def _build_dimension_grid(requested: list[int] | None, classes: int, embedding: str) -> list[int]:
    """The values of k to try. FDA has no more than one axis for each class but one."""
    dimension_grid = requested or [
        k for k in (*_DIMENSION_GRID, classes - 1) if k <= min(max(2 * classes, 12), 256)
    ]
    return sorted({min(k, classes - 1) if embedding == "fda" else k for k in dimension_grid})


def average_scores(descriptor: str, scores: Sequence[Score]) -> Cell:
    """One cell over all splits. Of equally accurate values of k, the smallest is the best."""
    accuracies_by_k = {k: [score.accuracy[k] for score in scores] for k in scores[0].accuracy}
    curve = [
        CurvePoint(dimensions=k, accuracy=round(float(np.mean(values)), 6))
        for k, values in accuracies_by_k.items()
    ]
    best = max(curve, key=lambda point: point.accuracy)
    accuracies_2d = [score.accuracy_2d for score in scores]
    return Cell(
        descriptor=descriptor,
        embedding=scores[0].embedding,
        accuracy=best.accuracy,
        accuracy_spread=float(np.std(accuracies_by_k[best.dimensions])),
        dimensions=best.dimensions,
        accuracy_2d=float(np.mean(accuracies_2d)),
        accuracy_2d_spread=float(np.std(accuracies_2d)),
        curve=curve,
        training=_average_separations([score.training for score in scores]),
        held_out=_average_separations([score.held_out for score in scores]),
    )


def _average_separations(splits: Sequence[Separation]) -> Separation:
    metric_names = (name for name in Separation.model_fields if name not in MATRIX_FIELDS)
    return splits[0].model_copy(
        update={name: float(np.mean([getattr(split, name) for split in splits])) for name in metric_names}
    )


def select_shortlist(cells: Sequence[Cell], count: int) -> list[Cell]:
    """The best cell of each of the best descriptors, best first."""
    best: dict[str, Cell] = {}
    for cell in sorted(cells, key=lambda cell: (-cell.accuracy, cell.dimensions)):
        best.setdefault(cell.descriptor, cell)
    return list(best.values())[:count]
