"""A Gaussian scale space in one flat buffer, so that kernels can sample any level."""

from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.types import Array, Floats

LEVELS_PER_DOUBLING = 3  # levels for each doubling of the blur
LEVEL_COUNT = LEVELS_PER_DOUBLING + 2  # an extremum needs a level on either side
FIRST_SIGMA = 1.1  # of each octave's first level, in its own pixels
CAMERA_SIGMA = 0.5
MIN_OCTAVE_SIDE = 10
SIGMAS = FIRST_SIGMA * 2 ** (np.arange(LEVEL_COUNT) / LEVELS_PER_DOUBLING)


class ScaleSpace(NamedTuple):
    octaves: list[Floats]  # (LEVEL_COUNT, h, w) views of `values`; octave n keeps every 2ⁿth pixel
    values: Floats
    layout: Array  # (offset, height, width, stride) of the image, then of each distinct blur in order


def build_scale_space(grey: Array) -> ScaleSpace:
    shapes = [grey.shape]
    while min(shapes[-1]) >= 2 * MIN_OCTAVE_SIDE:
        shapes.append(tuple((side + 1) // 2 for side in shapes[-1]))
    values = np.empty(grey.size + LEVEL_COUNT * sum(h * w for h, w in shapes), np.float32)
    image = values[: grey.size].reshape(grey.shape)
    image[:] = grey
    octaves: list[Floats] = []
    layout, offset = [(0, *grey.shape, 1)], grey.size
    for number, (height, width) in enumerate(shapes):
        octave = values[offset : offset + LEVEL_COUNT * height * width].reshape(LEVEL_COUNT, height, width)
        if octaves:
            octave[0] = octaves[-1][LEVELS_PER_DOUBLING, ::2, ::2]
        else:
            _blur_to_sigma(image, CAMERA_SIGMA, FIRST_SIGMA, octave[0])
        for level in range(1, LEVEL_COUNT):
            _blur_to_sigma(octave[level - 1], SIGMAS[level - 1], SIGMAS[level], octave[level])
        layout += [
            (offset + level * height * width, height, width, 2**number)
            for level in range(LEVELS_PER_DOUBLING)
        ]
        octaves.append(octave)
        offset += octave.size
    return ScaleSpace(octaves, values, np.array(layout, np.int64))


def _blur_to_sigma(source: Floats, current_sigma: float, target_sigma: float, target: Floats) -> None:
    sigma = (target_sigma**2 - current_sigma**2) ** 0.5
    taps = 2 * round(2.6 * sigma) + 1
    cv2.GaussianBlur(source, (taps, taps), sigma, dst=target, borderType=cv2.BORDER_REPLICATE)
