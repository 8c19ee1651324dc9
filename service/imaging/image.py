"""An upright image and the mask of its object."""

from dataclasses import dataclass

import numpy as np

from service.numeric.types import Array, Bytes, Floats


@dataclass(frozen=True)
class DecodedImage:
    pixels: Array  # C-contiguous (height, width, 1 or 3), RGB; uint8, or float32 with white at 1
    mask: Bytes | None  # (height, width), 255 on the object; None without alpha or a region
    size: tuple[int, int]  # width and height as uploaded; `pixels` may be a reduced copy

    @property
    def to_upload(self) -> Floats:
        """The 3×3 map from `pixels` to the upload. Pixel centres lie on integer coordinates in both."""
        scale_x, scale_y = self.size[0] / self.pixels.shape[1], self.size[1] / self.pixels.shape[0]
        return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])

    def to_uint8(self) -> Bytes:
        """Return uint8 pixels. Float data is scaled from its own range, so that nothing is clipped."""
        if self.pixels.dtype == np.uint8:
            return self.pixels
        low, high = min(float(self.pixels.min()), 0), float(self.pixels.max())
        return np.rint((self.pixels - low) * (255 / (high - low or 1))).astype(np.uint8)
