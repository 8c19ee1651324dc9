"""Each embedding against its definition, written out in plain loops and solved by SciPy."""

from itertools import combinations, product

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from service.recognition.embedded import projections
from service.recognition.embedded.projections import (
    TrainingSet,
    compute_principal_components,
    compute_projection_axes,
    select_fitting_sample,
)
from ume_client.schemas.jobs import Neighbours

EMBEDDINGS = ["fda", "lfda", "mfa", "mmc", "dla", "dne"]
K1, K2 = 2, 3
NEIGHBOURS = Neighbours(same=K1, other=K2)


def generate_clusters(seed, sizes=(9, 6, 12, 7), width=7):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = 2 * rng.normal(size=(len(sizes), width))
    return centres[labels] + rng.normal(size=(len(labels), width)) * rng.uniform(0.3, 2, width), labels


def compute_scatter(x, weights):
    return sum(weight * np.outer(x[i] - x[j], x[i] - x[j]) for (i, j), weight in weights.items())


def find_neighbours(x, y, i, count, same):
    candidates = [j for j in range(len(x)) if j != i and (y[j] == y[i]) == same]
    return sorted(candidates, key=lambda j: np.linalg.norm(x[i] - x[j]))[:count]


def build_graph(x, y, count, same):
    return {tuple(sorted((i, j))): 1 for i in range(len(x)) for j in find_neighbours(x, y, i, count, same)}


def compute_fisher_scatters(x, y):
    within = sum(np.outer(*[x[i] - x[y == y[i]].mean(0)] * 2) for i in range(len(x)))
    between = sum(np.outer(*[x[y == y[i]].mean(0) - x.mean(0)] * 2) for i in range(len(x)))
    return within, between


def maximise_ratio(within, between):
    ridge = projections.RIDGE * np.trace(within) / len(within)
    return scipy.linalg.eigh(between, within + ridge * np.eye(len(within)))[1][:, ::-1]


def fda(x, y):
    return maximise_ratio(*compute_fisher_scatters(x, y))


def lfda(x, y):
    local_scale = [np.linalg.norm(x[i] - x[find_neighbours(x, y, i, K1, True)[-1]]) for i in range(len(x))]
    within, between = {}, {}
    for i, j in combinations(range(len(x)), 2):
        between[i, j] = 1 / len(x)
        if y[i] == y[j]:
            affinity, size = (
                np.exp(-np.sum((x[i] - x[j]) ** 2) / (local_scale[i] * local_scale[j])),
                np.sum(y == y[i]),
            )
            within[i, j], between[i, j] = affinity / size, affinity * (1 / len(x) - 1 / size)
    return maximise_ratio(compute_scatter(x, within), compute_scatter(x, between))


def mfa(x, y):
    margin = {}
    for label in set(y):
        pairs = product(np.flatnonzero(y == label), np.flatnonzero(y != label))
        shortest = sorted(pairs, key=lambda pair: np.linalg.norm(x[pair[0]] - x[pair[1]]))
        margin |= {tuple(sorted(pair)): 1 for pair in shortest[: K2 * np.sum(y == label)]}
    return maximise_ratio(compute_scatter(x, build_graph(x, y, K1, True)), compute_scatter(x, margin))


def mmc(x, y):
    within, between = compute_fisher_scatters(x, y)
    return scipy.linalg.eigh(between - within)[1][:, ::-1]


def dla(x, y):
    """Zhang, Tao and Yang's alignment matrix, summed patch by patch."""
    alignment = np.zeros((len(x), len(x)))
    for i in range(len(x)):
        patch = [i, *find_neighbours(x, y, i, K1, True), *find_neighbours(x, y, i, K2, False)]
        weights = np.array([1] * K1 + [-projections.DLA_BALANCE] * K2)
        local = np.block(
            [[np.array([[weights.sum()]]), -weights[None]], [-weights[:, None], np.diag(weights)]]
        )
        alignment[np.ix_(patch, patch)] += local
    return scipy.linalg.eigh(x.T @ alignment @ x)[1]


def dne(x, y):
    weights = np.zeros((len(x), len(x)))
    for sign, edges in ((1, build_graph(x, y, K1, True)), (-1, build_graph(x, y, K2, False))):
        for i, j in edges:
            weights[i, j] = weights[j, i] = sign
    return scipy.linalg.eigh(x.T @ (np.diag(weights.sum(1)) - weights) @ x)[1]


def compute_relative_distances(points):
    """What the signs of the axes and a common scale leave unchanged."""
    distances = pdist(points)
    return distances / distances.mean()


@pytest.mark.parametrize("oracle", [fda, lfda, mfa, mmc, dla, dne])
@pytest.mark.parametrize("seed", range(3))
def test_each_embedding_agrees_with_its_definition(oracle, seed):
    x, y = generate_clusters(seed)
    actual, expected = compute_projection_axes(oracle.__name__, TrainingSet(x, y, NEIGHBOURS)), oracle(x, y)
    for k in (1, 2, 3):
        np.testing.assert_allclose(
            compute_relative_distances(x @ actual[:, :k]),
            compute_relative_distances(x @ expected[:, :k]),
            atol=1e-4,
        )


def test_fda_agrees_with_scikit_learn():
    x, y = generate_clusters(0)
    actual = compute_projection_axes("fda", TrainingSet(x, y, NEIGHBOURS), ridge=0)
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(x, y).transform(x)
    assert actual.shape == (7, 3)
    np.testing.assert_allclose(
        compute_relative_distances(x @ actual), compute_relative_distances(expected), atol=1e-4
    )


@pytest.mark.parametrize("count", [5, 40])
def test_principal_components_agree_with_scikit_learn_on_either_side_of_the_width(rng, count):
    x = rng.normal(size=(count, 12)) * np.arange(1, 13)
    actual = compute_principal_components(x).project(x)
    assert actual.shape[1] == min(count - 1, 12)
    np.testing.assert_allclose(abs(actual), abs(PCA(actual.shape[1]).fit_transform(x)), atol=1e-3)


@pytest.mark.parametrize("name", EMBEDDINGS)
@given(seed=st.integers(0, 1000))
def test_embeddings_ignore_row_order_and_rigid_motion(name, seed):
    x, y = generate_clusters(seed)
    rng = np.random.default_rng(seed)
    order, moved = rng.permutation(len(x)), x @ np.linalg.qr(rng.normal(size=(7, 7)))[0] + 5
    before = x @ compute_projection_axes(name, TrainingSet(x, y, NEIGHBOURS))[:, :3]
    after = moved @ compute_projection_axes(name, TrainingSet(moved[order], y[order], NEIGHBOURS))[:, :3]
    np.testing.assert_allclose(
        compute_relative_distances(before), compute_relative_distances(after), atol=1e-3
    )


@pytest.mark.parametrize("name", EMBEDDINGS)
@pytest.mark.parametrize("case", ["wide", "one view", "duplicates", "all alike"])
def test_no_embedding_is_singular(name, case, rng):
    labels = np.arange(3) if case == "one view" else np.repeat(np.arange(3), 4)
    x = rng.normal(size=(len(labels), 500))
    x = {"duplicates": x[labels], "all alike": np.ones_like(x)}.get(case, x)
    points = compute_principal_components(x).project(x)
    embedded = points @ compute_projection_axes(
        name, TrainingSet(points, labels, Neighbours(same=50, other=50))
    )
    assert np.isfinite(embedded).all()
    assert (np.ptp(embedded[:, 0]) > 0) == (case != "all alike")


def test_a_large_set_is_fitted_on_a_bounded_sample_of_each_class():
    labels = np.repeat(np.arange(20), 720)
    assert np.bincount(labels[select_fitting_sample(labels)]).tolist() == [150] * 20
