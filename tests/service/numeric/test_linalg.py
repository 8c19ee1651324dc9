import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from service.numeric.linalg import compute_jacobi_svd, find_smallest_indices


@given(st.integers(0, 999), st.integers(1, 3))
def test_singular_values_and_vectors_are_numpy_s_at_any_rank(seed, rank):
    rng = np.random.default_rng(seed)
    matrix = (rng.normal(size=(3, rank)) * 10 ** rng.uniform(-2, 2, rank)) @ rng.normal(size=(rank, 48))
    values, vectors = compute_jacobi_svd(matrix)
    _, expected_values, expected_vectors = np.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(values, expected_values, atol=1e-9)
    np.testing.assert_allclose(np.abs(vectors @ expected_vectors.T)[:rank, :rank], np.eye(rank), atol=1e-6)


@given(st.lists(st.integers(-9, 9), max_size=40), st.integers(1, 50))
def test_the_smallest_come_in_order(numbers, count):
    values = np.array(numbers, np.float32)
    np.testing.assert_array_equal(
        find_smallest_indices(values, count), np.argsort(values, kind="stable")[:count]
    )
