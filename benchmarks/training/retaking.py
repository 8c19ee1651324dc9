"""Real photographs as another camera would have taken them, so that the fit learns no set's own camera."""

import math

import cv2
import numpy as np

from benchmarks.common.manifest import ImageSet, Query
from benchmarks.training.nuisances import simulate_camera
from service.imaging.decoding import decode_image
from service.imaging.limits import Limits
from service.numeric.types import Array
from service.recognition.robust.method import QUERY_SIDE
from service.samples.primitives import Rng

QUERY_SEVERITY, EXAMPLE_SEVERITY = 0.5, 0.2
MIN_SCALE, MIN_SIDE = 0.55, 300  # a small image is not reduced further; pixels
CORNER_JITTER = 0.05  # of each side, inward


def retake_photographs(image_set: ImageSet, seed: int) -> ImageSet:
    """Vary the resolution and colours of every image, and the viewpoint of the queries."""
    rng = np.random.default_rng(seed)
    examples = [
        (label, simulate_camera(_decode_and_reduce(file, rng), rng, EXAMPLE_SEVERITY))
        for label, file in image_set.examples
    ]
    queries = [
        Query(labels, simulate_camera(_move_camera(_decode_and_reduce(file, rng), rng), rng, QUERY_SEVERITY))
        for labels, file in image_set.queries
    ]
    return ImageSet(image_set.name, examples, queries)


def _decode_and_reduce(file: bytes, rng: Rng) -> Array:
    pixels = decode_image(file, Limits(), QUERY_SIDE).to_uint8()
    scale = min(max(rng.uniform(MIN_SCALE, 1), MIN_SIDE / math.sqrt(pixels[..., 0].size)), 1)
    colour = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy()
    return cv2.resize(colour, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _move_camera(pixels: Array, rng: Rng) -> Array:
    height, width = pixels.shape[:2]
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    inner = corners + (np.array([width, height]) - 2 * corners) * rng.uniform(0, CORNER_JITTER, (4, 2))
    homography = cv2.getPerspectiveTransform(inner.astype(np.float32), corners)
    warped = cv2.warpPerspective(pixels, homography, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return np.rot90(warped, int(rng.integers(4))).copy()
