import contextlib
import gc
import tracemalloc

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from service.errors import InvalidInputError, ServiceError, TooLargeError, UnsupportedFormatError
from service.imaging.decoding import decode_image
from service.imaging.limits import Limits
from service.imaging.luma import convert_to_grey
from service.samples.objects import generate_tile
from tests.support import image_files
from tests.support.image_files import (
    BAD_FILES,
    COLOUR_FILES,
    GREY_FILES,
    TWELVE_BIT_FILES,
    encode_npy,
    encode_with_pillow,
)

IMAGE = cv2.GaussianBlur(generate_tile(0)[:96], (0, 0), 1.5)
LIMITS = Limits()


def compute_mean_error(decoded, expected):
    """The mean difference in 8-bit levels."""
    expected = np.atleast_3d(expected)
    assert decoded.pixels.shape == expected.shape
    assert decoded.pixels.flags.carray  # contiguous and writable
    assert decoded.size == expected.shape[1::-1]
    return np.abs(decoded.pixels * (1.0 if decoded.pixels.dtype == np.uint8 else 255) - expected).mean()


@pytest.mark.parametrize("name", [*COLOUR_FILES, *GREY_FILES])
def test_every_format_gives_the_same_image(name):
    decoded = decode_image((COLOUR_FILES | GREY_FILES)[name](IMAGE), LIMITS)
    lossy = any(word in name for word in ("jpeg", "mpo", "heic", "avif", "webp", "gif"))
    assert compute_mean_error(decoded, convert_to_grey(IMAGE) if name in GREY_FILES else IMAGE) < (
        4 if lossy else 0.001
    )
    assert decoded.mask is None


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", image_files.TRANSPOSE_BY_ORIENTATION)
def test_an_image_is_turned_upright(kind, orientation):
    corner = IMAGE[32:, 32:].copy()
    assert (
        compute_mean_error(
            decode_image(image_files.encode_with_orientation(corner, orientation, kind), LIMITS), corner
        )
        < 5
    )


def test_a_deep_tiff_is_turned_upright():
    file = image_files.encode_tiff(
        image_files.scale_to_bit_depth(np.rot90(IMAGE), 16), extratags=[(274, "H", 1, 6)]
    )
    assert compute_mean_error(decode_image(file, LIMITS), IMAGE) < 0.001


@pytest.mark.parametrize("name", TWELVE_BIT_FILES)
def test_twelve_bits_in_sixteen_keep_their_levels(name):
    image = IMAGE.copy()
    image[0, 0] = 255
    expected = np.atleast_3d(convert_to_grey(image) if "grey" in name else image)
    np.testing.assert_array_equal(decode_image(TWELVE_BIT_FILES[name](image), LIMITS).to_uint8(), expected)


def test_unclipped_noise_survives(rng):
    noisy = (convert_to_grey(IMAGE) / 255 + rng.normal(0, 0.5, IMAGE.shape[:2])).astype(np.float32)
    for file in (encode_npy(noisy), image_files.encode_tiff(noisy)):
        np.testing.assert_array_equal(decode_image(file, LIMITS).pixels[..., 0], noisy)


def test_black_foreground_in_cmyk_is_not_alpha():
    cmyk = np.zeros((16, 32, 4), np.uint8)
    cmyk[:, 16:, 3] = 255
    decoded = decode_image(
        image_files.capture_bytes(Image.frombytes("CMYK", (32, 16), cmyk.tobytes()).save, "JPEG"), LIMITS
    )
    assert decoded.mask is None
    assert decoded.pixels[8, [4, 28]].tolist() == [[255] * 3, [0] * 3]


@pytest.mark.parametrize(
    "save",
    [
        lambda rgba: encode_with_pillow(rgba, "PNG"),
        lambda rgba: encode_with_pillow(rgba, "PNG", "LA"),
        lambda rgba: encode_with_pillow(rgba, "WEBP", lossless=True, exact=True),
        lambda rgba: encode_with_pillow(rgba, "TIFF"),
        lambda rgba: image_files.encode_tiff(image_files.scale_to_bit_depth(rgba, 16)),
        lambda rgba: encode_npy(rgba / 255),
    ],
)
def test_alpha_is_the_mask_whatever_hides_under_it(save):
    alpha = np.pad(np.full((56, 88), 255, np.uint8), 20)
    first, second = (
        decode_image(save(np.dstack([np.where(alpha[..., None], IMAGE, np.uint8(hidden)), alpha])), LIMITS)
        for hidden in (0, 200)
    )
    np.testing.assert_array_equal(first.mask, alpha)
    np.testing.assert_array_equal(first.pixels, second.pixels)


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "P"), ("GIF", "P"), ("PNG", "L")])
def test_a_transparent_palette_entry_or_grey_is_outside_the_mask(kind, mode):
    values = np.pad(np.full((10, 20), 200, np.uint8), 5, constant_values=7)
    decoded = decode_image(encode_with_pillow(values, kind, mode, transparency=7), LIMITS)
    np.testing.assert_array_equal(decoded.mask, (values == 200) * 255)


def test_an_image_that_is_all_transparent_is_blank():
    decoded = decode_image(
        encode_with_pillow(np.dstack([IMAGE, np.zeros(IMAGE.shape[:2], np.uint8)]), "PNG"), LIMITS
    )
    assert decoded.mask is None
    assert not decoded.pixels.any()


@pytest.mark.parametrize(
    "save",
    [
        lambda pixels: image_files.encode_with_orientation(pixels, 6),
        lambda pixels: encode_with_pillow(pixels, "BMP"),
    ],
)
def test_a_large_image_is_reduced_and_keeps_its_coordinates(save):
    large = np.zeros((1501, 2003, 3), np.uint8)
    cv2.circle(large, (1700, 400), 60, (255, 255, 255), cv2.FILLED)
    decoded = decode_image(save(large), LIMITS, side=200)
    assert decoded.size == (2003, 1501)
    assert 150 <= decoded.pixels.shape[1] <= 300
    spot = cv2.moments(decoded.pixels[..., 0].copy())
    assert decoded.to_upload @ [spot["m10"], spot["m01"], spot["m00"]] / spot["m00"] == pytest.approx(
        [1700, 400, 1], abs=6
    )


@pytest.mark.parametrize("shape", [(280, 290), (20, 3000), (1, 1)])
def test_a_moderate_or_thin_image_is_not_reduced(shape):
    assert decode_image(
        encode_with_pillow(np.zeros(shape, np.uint8), "JPEG"), LIMITS, side=200
    ).pixels.shape == (*shape, 1)


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_rejected_with_its_cause(name):
    file, status, cause = BAD_FILES[name]
    with pytest.raises(
        {413: TooLargeError, 415: UnsupportedFormatError, 422: InvalidInputError}[status], match=cause
    ):
        decode_image(file, LIMITS)


@pytest.mark.parametrize("name", COLOUR_FILES)
def test_every_format_obeys_the_limits_and_rejects_truncation(name):
    file = COLOUR_FILES[name](IMAGE)
    with pytest.raises(TooLargeError, match="12,287"):
        decode_image(file, Limits(max_pixels=96 * 128 - 1))
    with pytest.raises(TooLargeError, match="limit is 100"):
        decode_image(file, Limits(max_image_bytes=100))
    # libavif validates the container's length while Pillow identifies the format.
    with pytest.raises(UnsupportedFormatError if name == "avif" else InvalidInputError):
        decode_image(file[: len(file) // 3], LIMITS)


@pytest.mark.parametrize("name", ["png", "jpeg", "webp", "gif, animated", "tiff, 16-bit", "npy, floats to 1"])
@given(st.integers(0, 400), st.binary(min_size=1, max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_a_corrupt_file_never_causes_an_internal_error_or_nan(name, position, damage):
    file = COLOUR_FILES[name](IMAGE[:32, :32].copy())
    with contextlib.suppress(ServiceError):
        decoded = decode_image(
            file[:position] + damage + file[position + len(damage) :], Limits(max_pixels=10**6)
        )
        assert np.isfinite(decoded.pixels).all()


@pytest.mark.parametrize("name", ["png", "png, 16-bit"])
def test_an_editor_s_large_private_chunk_does_not_matter(name):
    file = COLOUR_FILES[name](IMAGE)
    layered = file[:33] + image_files.build_png_chunk(b"mkTS", bytes(9 << 20)) + file[33:]
    assert np.array_equal(decode_image(layered, LIMITS).pixels, decode_image(file, LIMITS).pixels)


def test_rejecting_a_truncated_png_keeps_no_memory():
    file = encode_with_pillow(np.zeros((1000, 1000, 3), np.uint8), "PNG")[:-200]
    tracemalloc.start()
    with pytest.raises(InvalidInputError):
        decode_image(file, LIMITS)
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 10**6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_unreadable_metadata_does_not_matter(kind):
    assert (
        compute_mean_error(
            decode_image(encode_with_pillow(IMAGE, kind, exif=b"Exif\0\0 nonsense here"), LIMITS), IMAGE
        )
        < 4
    )


def test_cmyk_with_its_original_s_rgb_profile_is_read():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert (
        compute_mean_error(
            decode_image(encode_with_pillow(IMAGE, "JPEG", "CMYK", icc_profile=profile), LIMITS), IMAGE
        )
        < 4
    )


@pytest.mark.parametrize(
    "encode",
    [
        lambda grey: image_files.capture_bytes(
            pillow_heif.from_bytes(
                "I;16", grey.shape[::-1], image_files.scale_to_bit_depth(grey, 16).tobytes()
            ).save,
            quality=90,
        ),
        lambda grey: imagecodecs.jpegxl_encode(
            image_files.scale_to_bit_depth(grey, 10), lossless=True, bitspersample=10
        ),
        lambda grey: imagecodecs.jpeg2k_encode(image_files.scale_to_bit_depth(grey, 10), bitspersample=10),
    ],
    ids=["heic", "jpeg xl", "jpeg 2000"],
)
def test_ten_bit_samples_are_scaled_by_their_depth(encode):
    grey = convert_to_grey(IMAGE)
    assert compute_mean_error(decode_image(encode(grey), LIMITS), grey) < 1


@pytest.mark.parametrize("side", [None, 60])
@pytest.mark.parametrize(
    "name", ["jpeg", "jpeg, progressive", "jpeg, cmyk", "grey jpeg", "png", "png, 16-bit"]
)
def test_a_missing_end_marker_is_accepted_and_missing_pixels_are_not(name, side):
    file = (COLOUR_FILES | GREY_FILES)[name](IMAGE)
    unterminated = file[: -2 if "jpeg" in name else -12]
    np.testing.assert_array_equal(
        decode_image(unterminated, LIMITS, side).pixels, decode_image(file, LIMITS, side).pixels
    )
    with pytest.raises(InvalidInputError, match="truncated"):
        decode_image(unterminated[:-40], LIMITS, side)


def test_a_jpeg_with_extraneous_bytes_and_a_trailer_is_decoded():
    file = COLOUR_FILES["jpeg"](IMAGE)
    assert (
        compute_mean_error(decode_image(file[:-2] + b"padding" * 9 + file[-2:] + b"trailer", LIMITS), IMAGE)
        < 4
    )


@pytest.mark.parametrize("name", ["png", "png, 16-bit"])
@pytest.mark.parametrize("chunk_type", [b"iCCP", b"tEXt", b"mkTS"])
def test_a_wrong_checksum_on_an_ancillary_chunk_is_ignored(name, chunk_type):
    file = COLOUR_FILES[name](IMAGE)
    chunk = image_files.build_png_chunk(chunk_type, b"name\0\0text")[:-4] + bytes(4)
    assert compute_mean_error(decode_image(file[:33] + chunk + file[33:], LIMITS), IMAGE) < 0.001
