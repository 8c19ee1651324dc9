import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from service.numeric.geometry import transform_points
from service.samples.augmentation import render_view
from service.samples.objects import generate_artwork
from service.ume.moments import (
    compute_grey_moments,
    compute_level_moments,
    compute_moments,
    estimate_affine_transform,
)
from service.ume.subspaces import compute_column_space, compute_distance


def compute_reference_moments(level, levels):
    coordinates = np.stack([np.ones(level.shape), *np.indices(level.shape)[::-1]], axis=-1)
    return np.array([coordinates[level == each].sum(axis=0) for each in range(1, levels + 1)])


@given(arrays(np.uint8, array_shapes(max_dims=4, max_side=7)), st.integers(1, 255))
def test_bytes_follow_the_definition_in_any_dimension(image, levels):
    expected = compute_reference_moments(-(-image.astype(int) * levels // 255), levels)
    np.testing.assert_array_equal(compute_moments(image, levels), expected)


@pytest.mark.parametrize("shape", [(256, 256), (515, 770), (1, 70_000)])
def test_sums_do_not_overflow_on_a_flat_image(shape):
    np.testing.assert_array_equal(
        compute_moments(np.full(shape, 255, np.uint8), 1), compute_reference_moments(np.ones(shape), 1)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_outside_the_unit_interval_have_no_level(dtype):
    image = np.array([[-0.3, 0, 1e-9, 0.25, 0.26, 1, 1.001]], dtype)
    np.testing.assert_array_equal(
        compute_moments(image, 4), compute_reference_moments(np.array([[0, 0, 1, 1, 2, 4, 0]]), 4)
    )


def test_a_float_copy_of_bytes_has_the_same_moments():
    image = np.arange(256, dtype=np.uint8).reshape(16, 16)
    float_image = image / np.float32(255)
    np.testing.assert_array_equal(
        compute_level_moments(compute_grey_moments(float_image), 50), compute_moments(image, 50)
    )
    np.testing.assert_array_equal(compute_moments(float_image, 50), compute_moments(image, 50))


@given(st.permutations(range(3)), st.integers(0, 2), st.integers(0, 5))
def test_exact_affine_maps_of_a_volume_keep_its_subspace(order, flipped, shift):
    volume = np.random.default_rng(0).integers(0, 256, (5, 6, 7), np.uint8)
    other = np.pad(np.flip(volume.transpose(order), flipped).repeat(2, axis=0), (shift, 0))
    first, second = (compute_column_space(compute_moments(each, 20)) for each in (volume, other))
    assert first.shape == (20, 4)
    assert compute_distance(first, second) < 1e-9


def test_equation_three_recovers_the_deformation(rng):
    image = generate_artwork(0)[..., 1].copy()
    view = render_view(image, rng, frame=(700, 700))
    transform = estimate_affine_transform(compute_moments(image, 50), compute_moments(view.pixels, 50))
    corners = np.array([[0, 0], [399, 0], [399, 299], [0, 299]])
    assert np.abs(transform_points(transform, corners) - transform_points(view.transform, corners)).max() < 6


def test_too_low_a_rank_gives_no_transform():
    two_greys = compute_moments(np.array([[40, 40, 200]], np.uint8), 50)
    assert estimate_affine_transform(two_greys, two_greys) is None
