"""A lazy Gaussian pyramid that resamples an image onto any grid and estimates its noise."""

import math
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from service.imaging.image import DecodedImage
from service.numeric.geometry import build_scaling, compute_local_scales
from service.numeric.jit import jit_compile
from service.numeric.linalg import estimate_median
from service.numeric.types import Array, Bytes, Floats

MIN_LEVEL_SIDE = 8  # pixels
MIN_AVERAGED_AREA = 500**2
MIN_BOX_FILL = 0.995  # a mask that fills this fraction of its bounding box is a crop
MAX_GREY_CHROMA = 4  # grey levels between channels, in a grey image that was saved as colour
CHROMA_TEST_SIDE = 100  # pixels
MAX_MEAN_ON_WHITE = 170  # a masked object that is brighter than this is composited on black
MASK_MARGIN_DIVISOR = 12
OVERSAMPLED_STEP = 0.45  # grid pixels to one pixel of the level that is sampled
PATCH_NOISE_GAIN = 0.52  # noise left in a patch, at one image pixel to a grid pixel
NOISE_BLOCK_COUNT, NOISE_BLOCK_SIDE = 7, 8  # blocks along each axis; pixels

_HALF = build_scaling(0.5)


class ImagePyramid:
    """Pixel i of level k lies at 2ᵏ·i. Grey arrays are (height, width), colour arrays (height, width, 3)."""

    def __init__(self, pixels: Array, mask: Bytes | None, to_upload: Floats) -> None:
        self.pixels, self.mask, self.to_upload = pixels, mask, to_upload
        self.height, self.width = pixels.shape[:2]
        self.top_level = max(0, int(math.log2(min(self.height, self.width) / MIN_LEVEL_SIDE)))
        self._levels: dict[bool, list[Array]] = {pixels.ndim == 3: [pixels]}

    @classmethod
    def from_image(cls, image: DecodedImage) -> Self:
        """A box mask crops the image. Any other mask also composites the object on a contrasting colour."""
        pixels: Array = image.to_uint8()
        mask, to_upload = image.mask, image.to_upload
        if pixels.shape[2] == 1:
            pixels = pixels[..., 0]
        if mask is None or not mask.any():
            return cls(pixels, None, to_upload)
        left, top, width, height = cv2.boundingRect(mask)
        window = np.s_[top : top + height, left : left + width]
        pixels, mask, to_upload = pixels[window].copy(), mask[window], to_upload @ build_scaling(1, left, top)
        if cv2.countNonZero(mask) >= MIN_BOX_FILL * mask.size:
            return cls(pixels, None, to_upload)
        fill = 255 if max(cv2.mean(pixels, mask)) < MAX_MEAN_ON_WHITE else 0
        pixels[mask == 0] = fill
        margin = 2 + max(width, height) // MASK_MARGIN_DIVISOR
        pixels = cv2.copyMakeBorder(
            pixels, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=(fill,) * 3
        )
        return cls(pixels, np.pad(mask, margin), to_upload @ build_scaling(1, -margin, -margin))

    @cached_property
    def has_colour(self) -> bool:
        if self.pixels.ndim == 2:
            return False
        pixels = self.get_level(self.select_level_by_side(CHROMA_TEST_SIDE), colour=True)
        return _find_max_chroma(pixels) > MAX_GREY_CHROMA

    def select_level_by_side(self, side: float) -> int:
        """Return the level whose area is nearest to `side` squared."""
        return self.select_level(math.sqrt(self.height * self.width) / side)

    def select_level(self, step: float) -> int:
        """Return the level whose pixel size is nearest to `step`."""
        return min(max(round(math.log2(max(step, 1.0))), 0), self.top_level)

    def get_level(self, level: int, *, colour: bool) -> Bytes:
        if colour not in self._levels:
            self._levels[colour] = [cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)]
        levels = self._levels[colour]
        while len(levels) <= level:
            last = levels[-1]
            if not colour:
                levels.append(cv2.pyrDown(last))
            elif len(levels) == 1 and self.height * self.width > MIN_AVERAGED_AREA:
                # Averaging is the fastest. It shifts the level by half a pixel of level 0.
                levels.append(cv2.resize(last, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            else:  # OpenCV filters planes faster than interleaved channels
                levels.append(cv2.merge([cv2.pyrDown(plane) for plane in cv2.split(last)]))
        return levels[level]

    def warp_patch(self, to_image: Floats, shape: tuple[int, int], *, colour: bool) -> Floats:
        """Resample onto a grid of `shape`, as float32 from 0 to 1: (height, width) or (height, width, 3).

        The last low-pass filter runs on the grid, so that it is the same for every view of an object.
        """
        height, width = shape
        level = self.select_level(OVERSAMPLED_STEP * compute_grid_step(to_image, shape))
        oversampled = cv2.warpPerspective(
            self.get_level(level, colour=colour),
            build_scaling(0.5**level) @ to_image @ _HALF,
            (2 * width, 2 * height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        patch: Floats = np.multiply(cv2.pyrDown(oversampled), np.float32(1 / 255), dtype=np.float32)
        return patch

    def estimate_noise_std(self, to_image: Floats, shape: tuple[int, int]) -> float:
        """Return the standard deviation of white noise in `warp_patch` of this grid, from 0 to 1."""
        pixel_std = _estimate_pixel_noise(self.get_level(0, colour=False), to_image, *shape) / 255
        return pixel_std * PATCH_NOISE_GAIN / max(compute_grid_step(to_image, shape), PATCH_NOISE_GAIN)


def compute_grid_step(to_image: Floats, shape: tuple[int, int]) -> float:
    """Return the image pixels to one grid pixel at the centre, as the geometric mean of both axes."""
    major_scale, minor_scale = compute_local_scales(to_image, shape[1] / 2, shape[0] / 2)
    return math.sqrt(major_scale * abs(minor_scale))


@jit_compile
def _find_max_chroma(pixels: Bytes) -> int:
    max_chroma = 0
    for row in pixels:
        for x in range(len(row)):
            red, green, blue = np.int32(row[x, 0]), np.int32(row[x, 1]), np.int32(row[x, 2])
            max_chroma = max(max_chroma, int(max(abs(red - green), abs(blue - green))))
    return max_chroma


@jit_compile
def _estimate_pixel_noise(grey: Array, to_image: Floats, height: int, width: int) -> float:
    """Median over blocks of the diagonal Haar wavelet's energy, of which natural images hold little."""
    count, side, h = NOISE_BLOCK_COUNT, NOISE_BLOCK_SIDE, to_image
    if min(grey.shape) < side:
        return 0.0
    energies = np.empty(count * count)
    for block in range(count * count):
        x, y = width * (block % count + 1.5) / (count + 2), height * (block // count + 1.5) / (count + 2)
        depth = h[2, 0] * x + h[2, 1] * y + h[2, 2]
        u, v = (h[0, 0] * x + h[0, 1] * y + h[0, 2]) / depth, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) / depth
        left = min(max(int(u - side / 2), 0), grey.shape[1] - side)
        top = min(max(int(v - side / 2), 0), grey.shape[0] - side)
        total = 0.0
        for row in range(top, top + side - 1):
            for column in range(left, left + side - 1):
                upper = np.float32(grey[row, column]) - np.float32(grey[row, column + 1])
                lower = np.float32(grey[row + 1, column]) - np.float32(grey[row + 1, column + 1])
                total += float(upper - lower) ** 2
        energies[block] = total
    return math.sqrt(estimate_median(energies) / (4 * (side - 1) ** 2))
