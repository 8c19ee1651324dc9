"""Small routines for JIT-compiled kernels. Numba's own take seconds to compile or load SciPy at start-up."""

import math

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats


@jit_compile
def estimate_median(values: Floats) -> float:
    """Return the median of non-negative (n,) values by bisection, to a thousandth of their mean."""
    low, high = 0.0, 2 * float(values.mean())
    for _ in range(11):
        middle, below = (low + high) / 2, 0
        for value in values:
            below += value <= middle
        low, high = (low, middle) if 2 * below >= len(values) else (middle, high)
    return (low + high) / 2


@jit_compile
def solve_positive_definite(matrix: Floats, vector: Floats) -> Floats:
    """Solve an (n, n) system by Gaussian elimination. Only the upper triangle is read."""
    upper, result, size = matrix.copy(), vector.copy(), len(vector)
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = upper[pivot, row] / upper[pivot, pivot]
            result[row] -= factor * result[pivot]
            for column in range(row, size):
                upper[row, column] -= factor * upper[pivot, column]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            result[row] -= upper[row, column] * result[column]
        result[row] /= upper[row, row]
    return result


@jit_compile
def find_smallest_indices(values: Floats, count: int) -> Array:
    """Return the indices of the `count` smallest (n,) values in ascending order, by insertion."""
    order, size = np.empty(count + 1, np.intp), 0
    for index in range(len(values)):
        position = size
        while position and values[order[position - 1]] > values[index]:
            order[position] = order[position - 1]
            position -= 1
        order[position] = index
        size = min(size + 1, count)
    return order[:size]


@jit_compile
def compute_jacobi_svd(rows: Floats) -> tuple[Floats, Floats]:
    """Return the descending singular values and right singular vectors of (k, n), by one-sided Jacobi."""
    rows, count = rows.copy(), len(rows)
    for _ in range(6):
        for first in range(count):
            for second in range(first + 1, count):
                upper, lower, cross, excess = rows[first], rows[second], 0.0, 0.0
                for index in range(len(upper)):
                    cross += upper[index] * lower[index]
                    excess += upper[index] ** 2 - lower[index] ** 2
                angle = math.atan2(2 * cross, excess) / 2  # this one leaves the upper row the longer
                cos, sin = math.cos(angle), math.sin(angle)
                for index in range(len(upper)):
                    a, b = upper[index], lower[index]
                    upper[index], lower[index] = cos * a + sin * b, cos * b - sin * a
    values = np.empty(count)
    for row in range(count):
        values[row] = math.sqrt((rows[row] ** 2).sum())
        rows[row] /= values[row] + 1e-30
    return values, rows


@jit_compile
def multiply_matrices(left: Floats, right: Floats) -> Floats:
    """`left @ right`, in single precision."""
    result = np.zeros((len(left), right.shape[1]), np.float32)
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            for column in range(right.shape[1]):
                result[row, column] += factor * right[inner, column]
    return result


@jit_compile
def interpolate_peak(before: float, peak: float, after: float) -> float:
    """Return the offset, from -0.5 to 0.5, of the vertex of the parabola through three samples."""
    curvature = before - 2 * peak + after
    return 0.5 * (before - after) / curvature if abs(curvature) > 1e-12 else 0.0
