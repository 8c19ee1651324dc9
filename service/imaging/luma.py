"""Conversion of RGB to grey by the ITU-R BT.601 luma weights."""

import cv2
import numpy as np

from service.numeric.types import Array

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # those of cv2.COLOR_RGB2GRAY


def convert_to_grey(pixels: Array) -> Array:
    """Convert (height, width, 1 or 3) pixels to (height, width) of the same dtype."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]
