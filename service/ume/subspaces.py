"""Subspaces, held as (M, rank) orthonormal bases: their projections, distances and mean."""

import math
from collections.abc import Sequence

import numpy as np

from service.numeric.neighbours import iterate_blocks
from service.numeric.types import Array, Floats


def compute_column_space(matrix: Floats) -> Floats:
    """Return an (M, rank) orthonormal basis of an (M, n) `matrix` by SVD. The rank may be 0."""
    return compute_column_spaces(matrix[None])[0]


def compute_column_spaces(matrices: Floats) -> list[Floats]:
    """As `compute_column_space`, for each matrix of an (N, M, n) stack."""
    left_vectors, singular_values, _ = np.linalg.svd(matrices, full_matrices=False)
    tolerance = max(matrices.shape[1:]) * np.finfo(singular_values.dtype).eps  # rounding errors alone
    ranks = (singular_values > tolerance * singular_values[:, :1]).sum(axis=1).tolist()
    return [vectors[:, :rank] for vectors, rank in zip(left_vectors, ranks, strict=True)]


def compute_projection(basis: Floats) -> Floats:
    """The (M, M) orthogonal projection onto the subspace. It is the same for every choice of basis."""
    return basis @ basis.T


def compute_distance(first: Floats, second: Floats) -> float:
    """The Frobenius distance between two subspaces' projections, precise near zero."""
    residual = (second - first @ (first.T @ second)).ravel()
    return math.sqrt(max(2 * residual @ residual + (first.shape[1] - second.shape[1]), 0))


def pad_basis(basis: Floats, width: int = 3) -> Floats:
    """Return an (M, rank) `basis` as zero-padded (width, M) float32 rows, for `compute_distances`."""
    rows = np.zeros((width, len(basis)), np.float32)
    rows[: basis.shape[1]] = basis.T
    return rows


def compute_distances(basis: Floats, stack: Floats, ranks: Array) -> Floats:
    """Return the (N,) distances from `basis` to an (N, width, M) `stack` of padded bases, to about 0.001.

    ‖P − Q‖² = rank P + rank Q − 2‖UᵀV‖², so one matrix product serves the whole stack.
    """
    count, width, rows = stack.shape
    cosines = (stack.reshape(-1, rows) @ basis.astype(stack.dtype)).reshape(count, width * basis.shape[1])
    overlap = np.einsum("ij,ij->i", cosines, cosines)
    squared_distances: Floats = np.maximum(ranks.astype(stack.dtype) + basis.shape[1] - 2 * overlap, 0)
    return np.sqrt(squared_distances)


def find_nearest_subspaces(queries: Sequence[Floats], candidates: Sequence[Floats]) -> Array:
    """Return the index of the nearest of `candidates` to each of `queries`. All are (M, rank <= 3) bases."""
    query_stack, stack = (np.array(list(map(pad_basis, bases))) for bases in (queries, candidates))
    ranks = np.array([basis.shape[1] for basis in candidates], np.float32)
    count, width, rows = stack.shape
    nearest = []
    for block in iterate_blocks(len(queries), count * width**2):
        cosines = query_stack[block].reshape(-1, rows) @ stack.reshape(-1, rows).T
        overlaps = np.square(cosines).reshape(-1, width, count * width).sum(axis=1).reshape(-1, count, width)
        nearest.append((ranks - 2 * np.einsum("ijk->ij", overlaps)).argmin(axis=1))  # as `compute_distances`
    return np.concatenate(nearest)


def compute_extrinsic_mean(bases: Sequence[Floats]) -> Floats:
    """Return the extrinsic Grassmann mean of (M, rank) `bases`, as an (M, rounded mean rank) basis.

    It consists of the leading eigenvectors of the mean projection matrix.
    """
    if len(bases) == 1:
        return bases[0]
    stacked = np.hstack(bases, dtype=np.float64)
    rank = int(stacked.shape[1] / len(bases) + 0.5)
    if stacked.shape[1] < len(stacked):  # the same eigenvectors from a smaller problem
        return np.linalg.svd(stacked, full_matrices=False)[0][:, :rank]
    return np.linalg.eigh(stacked @ stacked.T)[1][:, ::-1][:, :rank]
