"""Ways of photographing an object. A camera takes an RGB image and gives a file, with the true outline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.common.datasets import Dataset
from service.imaging.luma import convert_to_grey
from service.numeric.geometry import transform_points
from service.numeric.types import Array, Bytes, Floats
from service.samples import primitives
from service.samples.augmentation import (
    add_noise,
    composite_image,
    encode_image,
    get_corners,
    get_size,
    render_view,
    sample_pose,
)
from service.samples.primitives import Rng, Size


class Sample(NamedTuple):
    file: bytes
    outline: Floats | None = None  # the corners of the object's image


Camera = Callable[[Bytes, Dataset], Sample]
BackgroundFactory = Callable[[Size, Dataset], Bytes]

_FRAMES = ((480, 360), (360, 480), (512, 384), (440, 440), (560, 360))


def render_scan(image: Bytes, dataset: Dataset) -> Sample:
    """The artwork itself, filling its frame."""
    return Sample(encode_image(image), get_corners(image))


def render_grey_scan(image: Bytes, dataset: Dataset) -> Sample:
    return render_scan(convert_to_grey(image), dataset)


def build_noisy_grey_camera(sigma: float, frame: Size = (400, 400)) -> Camera:
    """The paper's setting: a grey object under an affine map, on black, with noise over the whole frame."""

    def camera(image: Bytes, dataset: Dataset) -> Sample:
        view = render_view(convert_to_grey(image), dataset.rng, frame=frame, sigma=sigma, fill=(0.68, 0.96))
        return Sample(encode_image(view.pixels), view.outline)

    return camera


def render_table_background(size: Size, dataset: Dataset) -> Bytes:
    return primitives.create_canvas(
        size, primitives.hsv_to_rgb(dataset.rng.random(), *dataset.rng.uniform((0, 0.15), (0.7, 0.95)))
    )


def render_paper_background(size: Size, dataset: Dataset) -> Bytes:
    return primitives.create_canvas(size, (255, 255, 255))


def render_cluttered_background(size: Size, dataset: Dataset) -> Bytes:
    return dataset.load_background(size)


def render_speckled_background(size: Size, dataset: Dataset) -> Bytes:
    """A table with crumbs and dust on it."""
    background = render_table_background(size, dataset)
    primitives.scatter_shapes(background, dataset.rng, int(dataset.rng.integers(5, 30)), (0.002, 0.012))
    return background


@dataclass(frozen=True)
class Snapshot:
    """A hand-held JPEG: perspective, uneven light, another exposure and sensor noise."""

    background: BackgroundFactory = render_table_background
    frame: Size | None = None  # assorted by default
    fill: tuple[float, float] = (0.62, 0.94)
    stretch: float = 1.9
    tilt: float = 0.08
    hidden: float = 0  # the fraction of the object that something covers
    shadow: bool = False

    def __call__(self, image: Bytes, dataset: Dataset) -> Sample:
        rng = dataset.rng
        frame = self.frame or _FRAMES[rng.integers(len(_FRAMES))]
        pose = sample_pose(rng, get_size(image), frame, fill=self.fill, stretch=self.stretch, tilt=self.tilt)
        outline = transform_points(pose, get_corners(image))
        background = self.background(frame, dataset)
        pixels = composite_image(
            image, pose, _add_shadow(background, outline, rng) if self.shadow else background
        )
        if self.hidden:
            pixels = _add_occluder(pixels, outline, self.hidden, dataset)
        return Sample(simulate_camera_jpeg(pixels, rng), outline)


def simulate_camera_jpeg(pixels: Array, rng: Rng) -> bytes:
    """The JPEG that a camera would make of these pixels."""
    curve = rng.uniform(170, 255) * np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.4)
    gain = rng.uniform(0.85, 1.05, (2, 2)).astype(np.float32)  # at the frame's corners
    slope = cv2.warpAffine(gain, np.diag(np.subtract(get_size(pixels), 1.0)) @ np.eye(2, 3), get_size(pixels))
    exposed = (curve.astype(np.float32)[pixels] * slope[..., None]).clip(0, 255).astype(np.uint8)
    return encode_image(add_noise(exposed, rng.uniform(0.008, 0.03), rng), ".jpg", int(rng.integers(78, 94)))


def _fill_polygon(corners: Floats, like: Array) -> Bytes:
    mask = np.zeros(like.shape[:2], np.uint8)
    cv2.fillPoly(mask, [np.rint(corners).astype(np.int32)], (1,))
    return mask


def _add_shadow(background: Bytes, outline: Floats, rng: Rng) -> Bytes:
    """The soft shadow that an object casts to one side."""
    max_offset = 0.05 * np.ptp(outline, axis=0).max()
    shape = _fill_polygon(outline + rng.uniform(-max_offset, max_offset, 2), background).astype(np.float32)
    shadow = cv2.GaussianBlur(shape, (0, 0), float(rng.uniform(0.2, 0.6) * max_offset))
    return np.asarray(background * (1 - rng.uniform(0.25, 0.55) * shadow[..., None]), np.uint8)


def _add_occluder(pixels: Array, outline: Floats, fraction: float, dataset: Dataset) -> Array:
    """A disc of another image, centred on the object's edge and just large enough to occlude `fraction`."""
    corner, along = dataset.rng.integers(4), dataset.rng.random()
    x, y = along * outline[corner] + (1 - along) * outline[corner - 1]
    rows, columns = np.indices(pixels.shape[:2])
    distances = np.hypot(columns - x, rows - y)
    radius = np.quantile(distances[_fill_polygon(outline, pixels) > 0], fraction)
    return np.where(distances[..., None] < radius, dataset.load_background(get_size(pixels)), pixels)
