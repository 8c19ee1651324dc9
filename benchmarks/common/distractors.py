"""Any number of distinct 400×400 photographs, as collages of a few hundred."""

from pathlib import Path

import cv2
import numpy as np

from benchmarks.common.datasets import read_rgb
from service.numeric.types import Bytes
from service.samples.objects import generate_artwork

SIDE = 400
MIN_ZOOM, MAX_ZOOM, MAX_STRETCH = 0.9, 1.8, 1.35
PADDING = 160  # pixels of reflection around a photograph, for the corners of a rotated view
JPEG_QUALITY = 90
ARTWORK_COUNT = 50


class DistractorGenerator:
    """A collage is a photograph with two insets, each rotated, scaled, stretched and recoloured at random."""

    def __init__(self, photos_directory: Path | None) -> None:
        """Without a directory, the photographs are synthetic artwork."""
        paths = sorted(photos_directory.glob("*.jpg")) if photos_directory else []
        photos = map(read_rgb, paths) if paths else map(generate_artwork, range(ARTWORK_COUNT))
        self._photos = [np.pad(each, [(PADDING, PADDING)] * 2 + [(0, 0)], "reflect") for each in photos]

    def generate_examples(self, seeds: range) -> list[tuple[str, bytes]]:
        return [(f"distractor-{seed}", self._generate_file(seed)) for seed in seeds]

    def _generate_file(self, seed: int) -> bytes:
        rng = np.random.default_rng(seed)
        canvas = self._generate_view(rng, SIDE, SIDE)
        for width, height in rng.integers(SIDE // 4, 2 * SIDE // 3, (2, 2)).tolist():
            left, top = rng.integers(SIDE - width), rng.integers(SIDE - height)
            canvas[top : top + height, left : left + width] = self._generate_view(rng, width, height)
        return cv2.imencode(".jpg", canvas[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()

    def _generate_view(self, rng: np.random.Generator, width: int, height: int) -> Bytes:
        photo = self._photos[rng.integers(len(self._photos))]
        linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1 / rng.uniform(MIN_ZOOM, MAX_ZOOM))[
            :, :2
        ]
        linear[0] *= MAX_STRETCH ** rng.uniform(-1, 1) * rng.choice([-1, 1])
        centre = rng.uniform(0.4, 0.6, 2) * photo.shape[1::-1]
        to_photo = np.c_[linear, centre - linear @ (width / 2, height / 2)]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        view = cv2.warpAffine(photo, to_photo, (width, height), flags=flags)
        mixing = np.eye(3)[rng.permutation(3)] * rng.uniform(0.7, 1.2, 3)
        return np.asarray(cv2.transform(view, mixing), np.uint8)
