from itertools import product

import cv2
import numpy as np
import pytest
from skimage.feature import hog as skimage_hog
from skimage.feature import local_binary_pattern

from service.imaging.image import DecodedImage
from service.recognition.embedded.descriptors import LENGTHS, compute_descriptors, compute_ume
from service.recognition.embedded.descriptors.binary import (
    LBP_RADII,
    compute_brisk,
    compute_lbp,
    compute_lbp_codes,
)
from service.recognition.embedded.descriptors.gradient import compute_eoh, compute_hog, compute_surf
from service.samples.objects import generate_artwork, generate_logo, generate_tile


def build_image(pixels, mask=None):
    return DecodedImage(pixels.reshape(*pixels.shape[:2], -1), mask, pixels.shape[1::-1])


def generate_grey_tile(seed):
    return cv2.cvtColor(generate_tile(seed), cv2.COLOR_RGB2GRAY)


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 900, 3), (128, 128, 1), (700, 500, 3)])
@pytest.mark.parametrize("kind", ["noise", "black", "floats"])
def test_any_image_gives_finite_vectors_of_the_stated_lengths(shape, kind, rng):
    pixels = rng.integers(0, 256, shape, np.uint8) * np.uint8(kind != "black")
    vectors = compute_descriptors(
        build_image(pixels / np.float32(255) if kind == "floats" else pixels), LENGTHS
    )
    assert [len(vector) for vector in vectors] == list(LENGTHS.values())
    assert np.isfinite(np.concatenate(vectors)).all()


@pytest.mark.parametrize("part", LENGTHS)
def test_a_resized_image_stays_nearest_to_its_original(part):
    images = [generate_artwork(seed) for seed in range(4)]
    originals = np.array([compute_descriptors(build_image(image), [part])[0] for image in images], float)
    query = compute_descriptors(build_image(cv2.resize(images[2], (620, 410))), [part])[0]
    assert np.linalg.norm(originals - query, axis=1).argmin() == 2


def test_a_mask_selects_the_object():
    frame, mask = generate_artwork(0), np.zeros((300, 400), np.uint8)
    frame[50:178, 90:218], mask[50:178, 90:218] = generate_tile(1), 255
    np.testing.assert_array_equal(
        compute_descriptors(build_image(frame, mask), ["hog"]),
        compute_descriptors(build_image(generate_tile(1)), ["hog"]),
    )


@pytest.mark.parametrize("radius", LBP_RADII)
def test_lbp_patterns_agree_with_scikit_image(radius):
    image, inside = generate_grey_tile(0), np.s_[radius + 1 : -radius - 1, radius + 1 : -radius - 1]
    agreement = compute_lbp_codes(image, radius)[inside] == local_binary_pattern(image, 8, radius)[inside]
    assert agreement.mean() > 0.99  # the rest are ties, which it leaves to rounding


def test_lbp_counts_every_pixel_and_ignores_an_offset():
    image = generate_grey_tile(0) // 2
    np.testing.assert_allclose((compute_lbp(image) ** 2).reshape(16, 59).sum(1), 64 * 64, rtol=1e-5)
    np.testing.assert_allclose(compute_lbp(image), compute_lbp(image + 60), atol=0.3)


def test_hog_agrees_with_scikit_image():
    image = generate_grey_tile(0)
    expected = skimage_hog(image, 9, (16, 16), (2, 2), transform_sqrt=True, feature_vector=False)
    # OpenCV runs down the columns, and interpolates its votes where scikit-image does not.
    assert np.corrcoef(compute_hog(image), expected.transpose(1, 0, 3, 2, 4).ravel())[0, 1] > 0.7


@pytest.mark.parametrize("orientation", range(8))
def test_eoh_puts_stripes_in_the_bin_of_their_orientation(orientation):
    y, x = np.mgrid[:128, :128]
    phase = x * np.cos(orientation * np.pi / 8) + y * np.sin(orientation * np.pi / 8)
    cells = compute_eoh((128 + 100 * np.sin(phase / 3)).astype(np.uint8)).reshape(16, 8)
    assert (cells.argmax(1) == orientation).all()


def test_surf_agrees_with_its_definition():
    image = generate_grey_tile(0).astype(float)
    row, column = 2, 3
    sums = np.zeros((4, 4, 4))
    for sample_y, sample_x in product(range(20), repeat=2):
        y, x = 2 * (9 * row + sample_y) - 1, 2 * (9 * column + sample_x) - 1
        wavelet = image[y - 2 : y + 2, x - 2 : x + 2]
        dx, dy = wavelet[:, 2:].sum() - wavelet[:, :2].sum(), wavelet[2:].sum() - wavelet[:2].sum()
        weight = np.exp(-((sample_y - 9.5) ** 2 + (sample_x - 9.5) ** 2) / (2 * 3.3**2))
        sums[sample_y // 5, sample_x // 5] += weight * np.array([dx, dy, abs(dx), abs(dy)])
    actual = compute_surf(generate_grey_tile(0)).reshape(6, 6, 64)[row, column]
    np.testing.assert_allclose(actual, sums.ravel() / np.linalg.norm(sums), atol=1e-5)


def test_brisk_is_bits_that_survive_a_change_of_contrast():
    bits = compute_brisk(generate_grey_tile(0))
    assert set(bits) == {0, 1}
    assert (
        np.mean(bits != compute_brisk(generate_grey_tile(0) // 2 + 20))
        < 0.05
        < 0.3
        < np.mean(bits != compute_brisk(generate_grey_tile(1)))
    )


def test_the_ume_descriptor_ignores_rotation():
    np.testing.assert_allclose(
        compute_ume(generate_grey_tile(0)), compute_ume(np.rot90(generate_grey_tile(0))), atol=1e-6
    )


def test_a_black_logo_on_a_transparent_background_keeps_its_shape():
    masks = [(generate_logo(seed).min(axis=2) < 200) * np.uint8(255) for seed in range(2)]
    first, second = (
        compute_descriptors(build_image(np.zeros_like(mask), mask), ["hog"])[0] for mask in masks
    )
    assert np.linalg.norm(first - second) > 0.5
