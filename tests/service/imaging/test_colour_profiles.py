import imagecodecs
import numpy as np
import pytest
from PIL import ImageCms

from service.imaging.colour_profiles import convert_to_srgb
from service.imaging.decoding import decode_image
from service.imaging.limits import Limits
from tests.support.image_files import encode_tiff, encode_with_pillow, scale_to_bit_depth

SATURATED = np.full((64, 64, 3), (220, 40, 30), np.uint8)
PROFILES = {
    "display p3": imagecodecs.cms_profile("displayp3"),
    "adobe rgb": imagecodecs.cms_profile("adobergb"),
    "prophoto": imagecodecs.cms_profile(
        "rgb",
        whitepoint=(0.3457, 0.3585),
        primaries=(0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001),
        gamma=1.8,
    ),
}


def convert_from_srgb(profile):
    pixels = imagecodecs.cms_transform(SATURATED, imagecodecs.cms_profile("srgb"), profile)
    assert np.abs(pixels - SATURATED.astype(int)).max() > 15
    return pixels


def compute_max_error(file):
    pixels = decode_image(file, Limits()).pixels
    return np.abs(pixels * (1.0 if pixels.dtype == np.uint8 else 255) - SATURATED).max()


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF"])
def test_a_wide_gamut_image_decodes_like_its_srgb_equivalent(name, kind):
    profile = PROFILES[name]
    assert (
        compute_max_error(
            encode_with_pillow(
                convert_from_srgb(profile),
                kind,
                icc_profile=profile,
                **({} if kind == "TIFF" else {"quality": 95}),
            )
        )
        <= 6
    )


def test_a_profile_applies_to_16_bit_and_alpha_images():
    profile = PROFILES["display p3"]
    pixels = convert_from_srgb(profile)
    assert compute_max_error(encode_tiff(scale_to_bit_depth(pixels, 16), iccprofile=profile)) <= 2
    assert compute_max_error(encode_with_pillow(pixels, "PNG", "RGBA", icc_profile=profile)) <= 2


def test_heic_primaries_apply_without_an_icc_profile():
    pixels = convert_from_srgb(PROFILES["display p3"])
    nclx = {
        "color_primaries": 12,
        "transfer_characteristics": 13,
        "matrix_coefficients": 6,
        "full_range_flag": 1,
    }
    assert compute_max_error(encode_with_pillow(pixels, "HEIF", quality=95, **nclx)) <= 6


@pytest.mark.parametrize(
    "profile",
    [
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        imagecodecs.cms_profile("sgray"),
        b"damaged",
    ],
    ids=["srgb", "grey", "damaged"],
)
def test_an_srgb_or_unusable_profile_costs_no_transform(profile):
    assert convert_to_srgb(SATURATED, profile) is SATURATED
