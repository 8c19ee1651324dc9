import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from service.numeric import neighbours
from service.studies.cluster_metrics import compute_min_interclass_distances, compute_separation


def test_the_measures_of_two_small_clusters():
    points = np.array([[0, 0], [2, 0], [6, 0], [10, 0]]) * (3, 1) + 7.0
    separation = compute_separation(points, np.array([0, 0, 1, 1]))
    assert separation.radius == pytest.approx((0.1 + 0.2) / 2)
    assert separation.closest_sample == pytest.approx(0.4)
    assert separation.closest_centroid == pytest.approx(0.7)
    assert separation.dunn == pytest.approx((4 + 2) / 2)
    assert separation.distances == [[0, 0.7], [0.7, 0]]


def test_collapsed_classes_have_a_finite_dunn_index():
    assert compute_separation(np.zeros((4, 2)), np.array([0, 0, 1, 1])).dunn == 0
    assert compute_separation(np.eye(2), np.arange(2)).dunn == pytest.approx(np.sqrt(2) * 1e6)


@given(seed=st.integers(0, 1000), width=st.integers(1, 5))
def test_the_sweep_finds_what_all_pairs_would(seed, width):
    points, labels = np.random.default_rng(seed).random((60, width)).round(2), np.arange(60) % 7
    expected = [cdist(points[labels == item], points[labels != item]).min() for item in range(7)]
    np.testing.assert_allclose(compute_min_interclass_distances(points, labels), expected, atol=1e-12)


def test_searches_give_the_same_in_small_blocks(rng, monkeypatch):
    points, queries, labels = rng.random((50, 4)), rng.random((30, 4)), np.arange(50) % 3
    monkeypatch.setattr(neighbours, "_MAX_BLOCK_SIZE", 350)
    np.testing.assert_array_equal(neighbours.find_nearest(queries, points), cdist(queries, points).argmin(1))
    other_class_neighbours = neighbours.find_nearest_pairs(points, labels, 1, same=False)[1]
    np.testing.assert_array_equal(
        other_class_neighbours, (cdist(points, points) + 9 * (labels == labels[:, None])).argmin(1)
    )
