"""Deformed and noisy views of an image, with the true transform. Images are grey or RGB, bytes or floats."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.geometry import build_rectangle, compute_area, transform_points
from service.numeric.types import Array, Bytes, Floats
from service.samples.primitives import Rng, Size

Background = float | Sequence[float] | Array  # a shade, a colour or an image of the frame's size

_MAX_UNFILTERED_DOWNSCALE = 2
_BLUR_PER_DOWNSCALE = 0.35  # the Gaussian's σ, in pixels


class RenderedView(NamedTuple):
    pixels: Array
    transform: Floats  # 3×3, from the object's pixels to the view's
    outline: Floats  # (4, 2): where the object's corners went


def get_size(image: Array) -> Size:
    return image.shape[1], image.shape[0]


def get_corners(image: Array) -> Floats:
    return build_rectangle(*get_size(image))


def sample_pose(
    rng: Rng,
    object_size: Size,
    frame_size: Size,
    *,
    fill: tuple[float, float] = (0.7, 0.95),
    stretch: float = 2.0,
    tilt: float = 0.0,
) -> Floats:
    """A 3×3 map with any rotation and no reflection, which keeps the object in frame while `fill` ≤ 1.

    `fill` bounds the object's size as a fraction of the largest that fits. One direction is squeezed by up to
    `stretch`. With `tilt`, perspective brings a corner up to that fraction nearer than the centre.
    """
    before, after, tilt_direction = (_build_rotation(angle) for angle in rng.uniform(0, 2 * np.pi, 3))
    pose, corners = np.eye(3), build_rectangle(*object_size)
    pose[:2, :2] = after @ np.diag([1, rng.uniform(1 / stretch, 1)]) @ before
    pose[2, :2] = tilt_direction[0] * rng.uniform(0, tilt) * 2 / np.hypot(*object_size)
    pose = pose @ _build_similarity(1, -corners.mean(0))
    outline = transform_points(pose, corners)
    extent, frame = np.ptp(outline, axis=0), np.array(frame_size)
    scale = rng.uniform(*fill) * (frame / extent).min()
    top_left = rng.uniform(0.1, 0.9, 2) * (frame - scale * extent) - 0.5
    pose = _build_similarity(scale, top_left - scale * outline.min(0)) @ pose
    return np.asarray(pose / pose[2, 2])


def composite_image(image: Array, pose: Floats, background: Array, mask: Bytes | None = None) -> Array:
    """Warp `image` by the 3×3 `pose` and alpha-blend it onto a copy of `background`.

    `mask` is the (height, width) opacity. `background` has the dtype and channel count of `image`.
    """
    alpha = np.ones(image.shape[:2], np.float32) if mask is None else mask / np.float32(255)
    image = _prevent_aliasing(image, pose)
    warped = cv2.warpPerspective(image, pose, get_size(background), borderMode=cv2.BORDER_REPLICATE)
    alpha = np.asarray(cv2.warpPerspective(alpha, pose, get_size(background)), np.float32)
    return cv2.blendLinear(warped, background, alpha, 1 - alpha).reshape(background.shape)


def warp_onto_colour(image: Array, pose: Floats, size: Size, colour: Sequence[float]) -> Array:
    """As `composite_image` for an affine `pose` and a uniform background, in one pass over the frame."""
    warped = cv2.warpAffine(_prevent_aliasing(image, pose), pose[:2], size, borderValue=colour)
    return warped.reshape(size[1], size[0], *image.shape[2:])


def add_noise(image: Array, sigma: float, rng: Rng) -> Array:
    """Add Gaussian noise, with `sigma` as a fraction of white. Bytes clip and floats do not."""
    if not sigma:
        return image
    noise = rng.standard_normal(image.shape, np.float32) * np.float32(sigma)
    if image.dtype == np.uint8:
        return np.asarray(np.rint(image + 255 * noise).clip(0, 255), np.uint8)
    return np.asarray(image + noise)


def render_view(
    image: Array,
    rng: Rng,
    *,
    frame: Size = (400, 400),
    background: Background = 0,
    sigma: float = 0.0,
    fill: tuple[float, float] = (0.7, 0.95),
    stretch: float = 2.0,
    tilt: float = 0.0,
) -> RenderedView:
    """The image in a pose from `sample_pose` on `background`, with noise over the whole frame."""
    if isinstance(background, np.ndarray) and background.ndim > 1:
        frame = get_size(background)
    canvas = np.full((frame[1], frame[0], *image.shape[2:]), background, image.dtype)
    pose = sample_pose(rng, get_size(image), frame, fill=fill, stretch=stretch, tilt=tilt)
    return RenderedView(
        add_noise(composite_image(image, pose, canvas), sigma, rng),
        pose,
        transform_points(pose, get_corners(image)),
    )


def render_scene(images: Sequence[Bytes], background: Bytes, rng: Rng) -> tuple[Bytes, list[Floats]]:
    """The images side by side on `background`, each in its own pose, and their outlines."""
    columns = int(np.ceil(np.sqrt(len(images))))
    cell = background.shape[1] // columns, background.shape[0] // -(-len(images) // columns)
    outlines = []
    for position, image in enumerate(images):
        pose = sample_pose(rng, get_size(image), cell, fill=(0.85, 0.98), stretch=1.3, tilt=0.1)
        pose = _build_similarity(1, np.array([position % columns, position // columns]) * cell) @ pose
        background = composite_image(image, pose, background)
        outlines.append(transform_points(pose, get_corners(image)))
    return background, outlines


def encode_image(pixels: Array, suffix: str = ".png", quality: int = 88) -> bytes:
    """The file of a grey, RGB or RGBA byte image: ".png" or ".jpg"."""
    if pixels.ndim == 3 and pixels.shape[2] > 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def _prevent_aliasing(image: Array, pose: Floats) -> Array:
    """Low-pass filter `image` if `pose` downscales it much."""
    area = image.shape[0] * image.shape[1]
    factor = np.sqrt(area / compute_area(transform_points(pose, get_corners(image))))
    if factor <= _MAX_UNFILTERED_DOWNSCALE:
        return image
    return cv2.GaussianBlur(image, (0, 0), _BLUR_PER_DOWNSCALE * factor).reshape(image.shape)


def _build_rotation(angle: float) -> Floats:
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine, -sine], [sine, cosine]])


def _build_similarity(scale: float, shift: Array) -> Floats:
    return np.array([[scale, 0, shift[0]], [0, scale, shift[1]], [0, 0, 1]])
