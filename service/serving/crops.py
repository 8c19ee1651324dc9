"""The `crop` of accepted matches."""

import base64
import math
from collections.abc import Callable, Sequence

import numpy as np

from service.imaging.drawing import create_thumbnail, encode_jpeg
from service.imaging.image import DecodedImage
from service.imaging.rectification import MAX_CROP_SIDE, CropGeometry, compute_crop_geometry, warp_crop
from service.imaging.resize import MIN_SIDE_FRACTION
from service.numeric.geometry import build_rectangle
from ume_client.schemas.recognition import Match

_JPEG_QUALITY = 92
_MAX_DECIMATION = 1.5  # source pixels per crop pixel; beyond this, interpolation aliases


def add_crops(matches: Sequence[Match], query: DecodedImage, decode: Callable[[int], DecodedImage]) -> None:
    """Set each match's `crop`. `decode(side)` is called if `query` has too low a resolution."""
    if not matches:
        return
    geometries = [_compute_geometry(match, query) for match in matches]
    required_side = math.ceil(max(query.size) * min(1, max(each.scale for each in geometries)))
    if max(query.pixels.shape[:2]) < required_side:
        query = decode(math.ceil(required_side / MIN_SIDE_FRACTION))
    for match, geometry in zip(matches, geometries, strict=True):
        side = max(MAX_CROP_SIDE, round(max(query.size) * geometry.scale * _MAX_DECIMATION))
        content = encode_jpeg(warp_crop(create_thumbnail(query, side), geometry), _JPEG_QUALITY)
        match.crop = "data:image/jpeg;base64," + base64.b64encode(content).decode()


def _compute_geometry(match: Match, query: DecodedImage) -> CropGeometry:
    if match.transform is None or match.outline is None:  # the method classifies the full image
        return compute_crop_geometry(np.eye(3), build_rectangle(*query.size))
    return compute_crop_geometry(np.array(match.transform), np.array(match.outline))
