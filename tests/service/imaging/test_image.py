"""Regions, working copies and drawing."""

import cv2
import numpy as np
import pytest

from service.errors import InvalidInputError, ServiceError
from service.imaging.decoding import decode_image
from service.imaging.drawing import create_thumbnail, draw_outlines, encode_jpeg, encode_png
from service.imaging.image import DecodedImage
from service.imaging.limits import Limits
from service.imaging.roi import apply_roi
from service.imaging.working_copy import BASE_BYTES, MAX_BYTES, pack_working_copy, unpack_working_copy
from service.samples.augmentation import add_noise
from service.samples.objects import generate_artwork, generate_label, generate_tile


def build_image(pixels, mask=None):
    return DecodedImage(np.atleast_3d(pixels), mask, pixels.shape[1::-1])


HALVED = DecodedImage(np.zeros((50, 100, 1), np.uint8), None, (200, 100))
MARKED = np.pad(np.ones((40, 60), np.uint8), ((20, 40), (10, 130)))


@pytest.mark.parametrize(
    "region",
    [
        {"box": (10, 20, 60, 40)},
        {"polygon": [(10.5, 20.5), (68.5, 20.5), (68.5, 58.5), (10.5, 58.5)]},
        {"mask": build_image(MARKED)},
        {"mask": build_image(np.zeros_like(MARKED), MARKED * 255)},
        {"box": (10, 20, 1e12, 1e12), "mask": build_image(MARKED)},
    ],
)
def test_a_region_in_uploaded_pixels_becomes_the_mask(region):
    np.testing.assert_array_equal(apply_roi(HALVED, **region).mask, MARKED[::2, ::2] * 255)


@pytest.mark.parametrize(
    "region",
    [
        {"box": (300, 0, 10, 10)},
        {"box": (0, 0, -5, 10)},
        {"box": (0.2, 0.2, 0.8, 0.8)},
        {"polygon": [(0.1, 0.1), (0.9, 0.1), (0.9, 0.9)]},
        {"box": (0, 0, np.nan, 10)},
        {"polygon": [(0, 0), (5, 5)]},
        {"polygon": [(0, 0), (5, 5), (1e30, np.nan)]},
        {"mask": build_image(MARKED[:50])},
        {"mask": build_image(MARKED * 0)},
    ],
)
def test_an_unusable_region_is_rejected(region):
    with pytest.raises(InvalidInputError):
        apply_roi(HALVED, **region)


def test_a_small_image_and_its_mask_are_kept_exactly(rng):
    pixels = rng.integers(0, 256, (*MARKED.shape, 1), np.uint8)
    copy = unpack_working_copy(pack_working_copy(build_image(pixels, MARKED * 255)))
    np.testing.assert_array_equal(copy.pixels, pixels)
    np.testing.assert_array_equal(copy.mask, MARKED * 255)


def test_a_small_colour_image_stays_small_even_with_noise(rng):
    assert len(pack_working_copy(build_image(add_noise(generate_tile(0), 0.1, rng)))) < 28_000


def test_the_budget_of_a_photograph_follows_its_pixel_count(rng):
    small, large = (add_noise(generate_artwork(0, (side, side)), 0.02, rng) for side in (400, 800))
    small_size, large_size = (len(pack_working_copy(build_image(each))) for each in (small, large))
    assert 0.7 * BASE_BYTES < small_size <= BASE_BYTES + 13
    assert 4 * BASE_BYTES < large_size <= MAX_BYTES + 13


def test_flat_artwork_is_kept_exactly():
    pixels = np.kron(generate_tile(0)[::16, ::16], np.ones((50, 50, 1), np.uint8))
    np.testing.assert_array_equal(unpack_working_copy(pack_working_copy(build_image(pixels))).pixels, pixels)


def test_a_photograph_is_bounded_and_keeps_its_uploaded_size(rng):
    photograph = add_noise(cv2.resize(generate_artwork(0), (1600, 1200)), 0.1, rng)
    data = pack_working_copy(build_image(photograph))
    copy = unpack_working_copy(data)
    assert len(data) <= MAX_BYTES + 13
    assert copy.size == (1600, 1200)
    assert (
        np.abs(copy.pixels - cv2.resize(generate_artwork(0), copy.pixels.shape[1::-1]).astype(int)).mean()
        < 12
    )


def test_a_small_masked_object_in_a_large_frame_keeps_its_detail():
    frame = np.full((1200, 1600, 3), 90, np.uint8)
    frame[300:580, 500:980] = generate_label(0)
    copy = unpack_working_copy(pack_working_copy(apply_roi(build_image(frame), box=(500, 300, 480, 280))))
    np.testing.assert_array_equal(copy.pixels[300:580, 500:980], generate_label(0))


@pytest.mark.parametrize(
    "damage", [lambda data: b"\2" + data[1:], lambda data: data[:200], lambda data: b"\1"]
)
def test_a_damaged_or_later_copy_is_rejected(damage):
    with pytest.raises(ServiceError):
        unpack_working_copy(damage(pack_working_copy(build_image(generate_tile(0)))))


@pytest.mark.parametrize("text", ["queen", "", "Привет 日本語 🙂\n\0", "x" * 256])
def test_an_outline_is_drawn_where_it_lies_under_any_label(text):
    drawn = draw_outlines(HALVED, [(text, np.array([[20, 60], [180, 60], [180, 90], [20, 90]]))]).pixels
    assert drawn[45, 50].max() > 200
    assert not drawn[38, 50].any()
    assert not HALVED.pixels.any()


def test_files_for_people_carry_the_image():
    decoded = build_image(MARKED * 200, MARKED * 255)
    np.testing.assert_array_equal(decode_image(encode_png(decoded), Limits()).mask, decoded.mask)
    assert decode_image(encode_jpeg(create_thumbnail(decoded, 50)), Limits()).size == (50, 25)
