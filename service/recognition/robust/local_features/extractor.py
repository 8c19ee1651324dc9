"""Extraction of an image's local features, and their stored format.

The format is the working image's geometry (GEOMETRY_DTYPE), and then one RECORD_DTYPE for each feature.
"""

from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.geometry import build_scaling, invert_transform, transform_points
from service.numeric.types import Array, Bytes, Floats
from service.recognition.robust.local_features.codebook import load_codebook
from service.recognition.robust.local_features.compression import (
    RECORD_DTYPE,
    compress_features,
    decompress_descriptors,
    decompress_frames,
)
from service.recognition.robust.local_features.descriptor import describe_keypoints
from service.recognition.robust.local_features.detector import detect_keypoints
from service.recognition.robust.local_features.scale_space import MIN_OCTAVE_SIDE, build_scale_space

EXAMPLE_AREA = 440**2  # pixels of an example's working image
EXAMPLE_FEATURE_COUNT = 640
SURROUND_AREA, SURROUND_FEATURE_COUNT = 300**2, 200  # of those, outside a small subject
MAX_CROP_FRACTION = 0.5  # of the image; a subject with a smaller bounding box is extracted from a crop
CROP_MARGIN = 0.1  # of the bounding box's longer side
PIXELS_PER_FEATURE = 120
MIN_WORKING_AREA, MAX_ZOOM = 320**2, 2.0  # a smaller image is enlarged, to detect its finest keypoints
MAX_WORKING_SIDE = 4000

GEOMETRY_DTYPE = np.dtype(("<f4", (2, 3)))  # the affine map from the example's pixels to the working image's
NO_FEATURES = np.eye(2, 3, dtype="<f4").tobytes()


class LocalFeatures(NamedTuple):
    frames: Floats  # (n, 6) float32 affine frames, in the working image's pixels; see descriptor.py
    descriptors: Array  # (n, DESCRIPTOR_DIMENSION) int8


class Extractor:
    """An image, resized to between `min_area` and `max_area` pixels."""

    def __init__(
        self, grey: Bytes, mask: Bytes | None, max_area: int, min_area: int = MIN_WORKING_AREA
    ) -> None:
        height, width = grey.shape
        target_area = min(max(height * width, min_area), max_area)
        zoom = min((target_area / (height * width)) ** 0.5, MAX_ZOOM, MAX_WORKING_SIDE / max(height, width))
        size = max(round(width * zoom), MIN_OCTAVE_SIDE), max(round(height * zoom), MIN_OCTAVE_SIDE)
        zoom_x, zoom_y = size[0] / width, size[1] / height
        self.to_working = np.array([[zoom_x, 0, (zoom_x - 1) / 2], [0, zoom_y, (zoom_y - 1) / 2], [0, 0, 1]])
        self._max_count = size[0] * size[1] // PIXELS_PER_FEATURE
        self._scale_space = build_scale_space(_resize_image(grey, size))
        self._mask = None if mask is None else _resize_image(mask, size)

    def extract_features(self, count: int) -> LocalFeatures:
        """Describe up to `count` of the best keypoints, without those that lie on an edge."""
        keypoints = detect_keypoints(self._scale_space, self._mask, min(count, self._max_count))
        frames, histograms = describe_keypoints(self._scale_space.values, self._scale_space.layout, keypoints)
        return LocalFeatures(frames, load_codebook().encode(histograms))


def extract_example_features(grey: Bytes, mask: Bytes | None, subject: Floats | None = None) -> bytes:
    """Return an example's stored features, at most 18 kB, or none if it has no texture.

    A small `subject` outline gets most of the features, at its own scale.
    """
    left, top, right, bottom = _find_crop(grey.shape, subject)
    window, is_cropped = np.s_[top:bottom, left:right], (bottom - top, right - left) != grey.shape
    extractor = Extractor(grey[window], None if mask is None else mask[window], EXAMPLE_AREA)
    to_working = extractor.to_working @ build_scaling(1, -left, -top)
    count = EXAMPLE_FEATURE_COUNT - is_cropped * SURROUND_FEATURE_COUNT
    frames, descriptors = extractor.extract_features(count)
    if is_cropped and mask is None:
        outside = np.full(grey.shape, 255, np.uint8)
        outside[window] = 0
        surround = Extractor(grey, outside, SURROUND_AREA)
        extra = surround.extract_features(SURROUND_FEATURE_COUNT)
        frames = np.vstack(
            [frames, _transform_frames(to_working @ invert_transform(surround.to_working), extra.frames)]
        )
        descriptors = np.vstack([descriptors, extra.descriptors])
    records = compress_features(frames, descriptors)
    return to_working[:2].astype("<f4").tobytes() + records.tobytes() if len(records) else b""


def get_working_transform(stored: bytes) -> Floats:
    return np.vstack([np.frombuffer(stored, GEOMETRY_DTYPE, 1)[0], (0, 0, 1)])


def get_stored_records(stored: bytes) -> Array:
    return np.frombuffer(stored, RECORD_DTYPE, offset=GEOMETRY_DTYPE.itemsize)


def unpack_local_features(stored: bytes) -> LocalFeatures:
    records = get_stored_records(stored)
    return LocalFeatures(decompress_frames(records), decompress_descriptors(records))


def _find_crop(shape: tuple[int, ...], subject: Floats | None) -> tuple[int, int, int, int]:
    """Return left, top, right and bottom."""
    height, width = shape
    if subject is not None:
        margin = CROP_MARGIN * np.ptp(subject, axis=0).max() + 1
        corners = np.clip([subject.min(0) - margin, subject.max(0) + margin], 0, (width, height)).astype(int)
        left, top, right, bottom = corners.ravel().tolist()
        if 0 < (right - left) * (bottom - top) < MAX_CROP_FRACTION * width * height:
            return left, top, right, bottom
    return 0, 0, width, height


def _transform_frames(transform: Floats, frames: Floats) -> Floats:
    """`transform` is a uniform scaling with an offset."""
    if not len(frames):
        return frames
    return np.hstack([transform_points(transform, frames[:, :2]), frames[:, 2:] * transform[0, 0]])


def _resize_image(image: Array, size: tuple[int, int]) -> Array:
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:  # halving has a fast path
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(
        image, size, interpolation=cv2.INTER_LINEAR if size[0] <= image.shape[1] else cv2.INTER_CUBIC
    )
