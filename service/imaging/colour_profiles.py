"""Conversion of RGB and CMYK pixels to sRGB, by Little CMS."""

from functools import lru_cache

import imagecodecs
import numpy as np
from PIL import Image

from service.numeric.types import Array

_SRGB_PROFILE = imagecodecs.cms_profile("srgb")
_PROFILES_BY_PRIMARIES = {9: imagecodecs.cms_profile("rec2020"), 12: imagecodecs.cms_profile("displayp3")}
_MAX_CACHED_PROFILE_BYTES = 4 << 20
_MAX_SRGB_DEVIATION = 1  # in 8-bit levels: vendors' sRGB profiles differ by rounding
_PROBE_LEVELS = np.array([0, 16, 64, 128, 192, 255], np.uint8)


def get_profile_for_primaries(primaries: int | None) -> bytes | None:
    """Return the ICC profile of an ITU-T H.273 primaries code, as in HEIC's nclx and PNG's cICP."""
    return _PROFILES_BY_PRIMARIES.get(primaries or 0)


def convert_to_srgb(pixels: Array, profile: bytes | None) -> Array:
    """Convert (height, width, 3) RGB or (height, width, 4) CMYK to sRGB of the same dtype.

    Grey pixels are returned unchanged. A profile that is damaged, or is for another colour space, is
    ignored, as it is by image viewers.
    """
    channel_count = pixels.shape[2]
    if profile and channel_count > 1:
        is_cacheable = len(profile) <= _MAX_CACHED_PROFILE_BYTES
        if (_needs_transform if is_cacheable else _needs_transform.__wrapped__)(profile, channel_count):
            return _transform_pixels(pixels, profile)
    if channel_count == 4:
        return np.array(Image.frombuffer("CMYK", pixels.shape[1::-1], pixels).convert("RGB"))
    return pixels


@lru_cache(maxsize=8)
def _needs_transform(profile: bytes, channel_count: int) -> bool:
    """Return whether `profile` is usable and differs from sRGB: a transform takes as long as a query."""
    probe = np.stack(np.meshgrid(*[_PROBE_LEVELS] * channel_count), axis=-1).reshape(1, -1, channel_count)
    try:
        converted = _transform_pixels(probe, profile)
    except imagecodecs.CmsError, ValueError:
        return False
    return channel_count == 4 or bool(np.abs(converted - probe.astype(int)).max() > _MAX_SRGB_DEVIATION)


def _transform_pixels(pixels: Array, profile: bytes) -> Array:
    colour_space = "cmyk" if pixels.shape[2] == 4 else "rgb"
    return imagecodecs.cms_transform(
        pixels, profile, _SRGB_PROFILE, colorspace=colour_space, outcolorspace="rgb", planar=False
    )
