import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.ume.moments import compute_moments
from service.ume.subspace_index import SubspaceIndex
from service.ume.subspaces import (
    compute_column_space,
    compute_distance,
    compute_extrinsic_mean,
    compute_projection,
    find_nearest_subspaces,
)


def sample_basis(rng, rank=3):
    return np.linalg.qr(rng.standard_normal((12, rank)))[0]


@pytest.mark.parametrize(
    ("row", "rank"),
    [([0, 0, 0], 0), ([0, 90, 90], 1), ([30, 120, 250, 120, 30], 1), ([30, 120, 250], 2)],
    ids=["black", "one grey level", "symmetric", "stripes"],
)
def test_rank_is_never_padded(row, rank):
    assert compute_column_space(compute_moments(np.array([row] * 4, np.uint8), 50)).shape == (50, rank)


def test_the_nearest_subspaces_are_those_of_the_least_distance(rng):
    queries, candidates = ([sample_basis(rng, rank) for rank in (1, 2, 3, 3) * count] for count in (9, 3))
    expected = [np.argmin([compute_distance(query, each) for each in candidates]) for query in queries]
    assert find_nearest_subspaces(queries, candidates).tolist() == expected


def test_a_projection_is_symmetric_idempotent_and_keeps_the_columns(rng):
    matrix = rng.standard_normal((12, 3))
    onto = compute_projection(compute_column_space(matrix))
    np.testing.assert_allclose(onto @ onto.T, onto, atol=1e-12)
    np.testing.assert_allclose(onto @ matrix, matrix)


@pytest.mark.parametrize("angle", [1e-9, 0.3, np.pi / 2])
def test_distance_is_root_two_times_the_sine_of_the_angle(angle):
    rotated = np.array([[np.cos(angle)], [np.sin(angle)]])
    assert compute_distance(np.eye(2, 1), rotated) == pytest.approx(
        np.sqrt(2) * np.sin(angle), rel=1e-6, abs=0
    )


@given(st.integers(1, 9), st.integers(0, 99))
def test_the_mean_spans_the_top_eigenvectors_of_the_mean_projection(count, seed):
    rng = np.random.default_rng(seed)
    bases = [sample_basis(rng) for _ in range(count)]
    leading = np.linalg.eigh(np.mean([compute_projection(basis) for basis in bases], axis=0))[1][:, -3:]
    assert compute_distance(compute_extrinsic_mean(bases), leading) < 1e-8


def test_the_mean_of_lines_is_a_line(rng):
    assert compute_extrinsic_mean([sample_basis(rng, 1) for _ in range(5)]).shape == (12, 1)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3)), min_size=30, max_size=90))
def test_a_stack_gives_each_distance_after_any_changes(changes):
    rng, stack, bases = np.random.default_rng(0), SubspaceIndex(12), {}
    for key, rank in changes:
        if rank:
            bases[str(key)] = sample_basis(rng, rank)
            stack.put(str(key), bases[str(key)])
        else:
            bases.pop(str(key), None)
            stack.remove(str(key))
    query = sample_basis(rng, 2)
    expected = {key: compute_distance(query, basis) for key, basis in bases.items()}
    assert dict(zip(stack.keys, stack.compute_distances(query), strict=True)) == pytest.approx(
        expected, abs=1e-3
    )
