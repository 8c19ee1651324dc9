"""What the benchmarks' images are made from: a directory of photographs, or the project's own artwork."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from service.numeric.types import Bytes
from service.samples import objects
from service.samples.primitives import Rng, Size

_SUFFIXES = {".jpg", ".jpeg", ".png"}
_BACKGROUND_FRACTION = (
    0.3  # of a directory: never used as objects, so a background is never an enrolled class
)


@dataclass
class Dataset:
    photos: Path | None = None
    views: Path | None = None  # solid objects on a turntable, as files named LABEL__VIEW.png
    classes: int = 100
    seed: int = 0

    @cached_property
    def rng(self) -> Rng:
        return np.random.default_rng(self.seed)

    @property
    def unknown_count(self) -> int:
        return max(2, self.classes // 2)

    def generate_seeds(self, count: int) -> list[int]:
        """Distinct seeds for sample images."""
        return list(range(self.seed * 10**6, self.seed * 10**6 + count))

    def load_images(self, count: int, size: Size | None = None) -> list[Bytes]:
        """Distinct RGB objects, of one size or else of assorted sizes and shapes."""
        sizes = [size or self._sample_size() for _ in range(count)]
        if self.photos is None:
            return [
                objects.generate_artwork(seed, item)
                for seed, item in zip(self.generate_seeds(count), sizes, strict=True)
            ]
        paths = self._paths[self._background_count :]
        if len(paths) < count:
            raise SystemExit(f"{self.photos} has too few photographs: use fewer --classes.")
        return [_crop_photo(path, item) for path, item in zip(paths, sizes, strict=False)]

    def load_background(self, size: Size) -> Bytes:
        """A cluttered background, sampled at random."""
        if self.photos is None:
            return objects.generate_background(int(self.rng.integers(2**31)), size)
        return _crop_photo(self._paths[self.rng.integers(self._background_count)], size)

    @cached_property
    def _paths(self) -> list[Path]:
        assert self.photos is not None
        paths = sorted(path for path in self.photos.iterdir() if path.suffix.lower() in _SUFFIXES)
        return [paths[index] for index in np.random.default_rng([self.seed, 1]).permutation(len(paths))]

    @property
    def _background_count(self) -> int:
        return int(_BACKGROUND_FRACTION * len(self._paths))

    def _sample_size(self) -> Size:
        long = int(self.rng.integers(300, 460))
        short = int(long / self.rng.uniform(1, 1.7))
        return (long, short) if self.rng.random() < 0.6 else (short, long)


def read_rgb(path: Path) -> Bytes:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), np.uint8)


def _crop_photo(path: Path, size: Size) -> Bytes:
    """Centre-crop a photograph, rotated by 90° if that matches the orientation of `size`."""
    photo = read_rgb(path)
    if (photo.shape[1] >= photo.shape[0]) != (size[0] >= size[1]):
        photo = np.rot90(photo)
    scale = min(photo.shape[1] / size[0], photo.shape[0] / size[1])
    width, height = int(size[0] * scale), int(size[1] * scale)
    left, top = (photo.shape[1] - width) // 2, (photo.shape[0] - height) // 2
    crop = np.ascontiguousarray(photo[top : top + height, left : left + width])
    return np.asarray(cv2.resize(crop, size, interpolation=cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC))
