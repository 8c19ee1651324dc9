"""The stored grey copy of an example's first region, from which families of near-duplicates are indexed."""

from collections.abc import Buffer

import cv2
import numpy as np

from service.numeric.geometry import invert_transform
from service.numeric.types import Array, Floats
from service.recognition.robust.global_features.records import get_outline
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.template import build_grid

JPEG_QUALITY = 70


def encode_thumbnail(pyramid: ImagePyramid, record: Array) -> bytes:
    patch = pyramid.warp_patch(*build_record_grid(record), colour=False)
    options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", cv2.convertScaleAbs(patch, alpha=255), options)[1].tobytes()


def decode_thumbnail(thumbnail: Buffer, record: Array) -> tuple[Array, Floats]:
    """Return the (height, width) bytes, and the 3×3 map from the example's pixels to them."""
    pixels = cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_GRAYSCALE)
    return np.asarray(pixels), invert_transform(build_record_grid(record)[0])


def build_record_grid(record: Array) -> tuple[Floats, tuple[int, int]]:
    return build_grid(get_outline(record), is_full_image=bool(record["descriptor"]["is_full_image"]))
