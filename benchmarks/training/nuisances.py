"""What happens to an object and its photograph without making it another object."""

import cv2
import numpy as np

from benchmarks.common.datasets import Dataset
from service.numeric.types import Array, Bytes
from service.samples import primitives as paint
from service.samples.augmentation import add_noise, composite_image, encode_image, get_size, sample_pose
from service.samples.primitives import Rng, Size

FRAMES = ((480, 360), (360, 480), (420, 420), (640, 480))
BACKGROUND_KINDS = ("uniform", "uniform", "textured", "cluttered", "cluttered")
SKIN_COLOURS = ((224, 172, 140), (198, 134, 100), (141, 85, 56), (236, 200, 180))


def render_background(size: Size, dataset: Dataset, kind: str) -> Bytes:
    """`kind` is "uniform", "textured" or "cluttered"."""
    rng = dataset.rng
    if kind == "cluttered":
        return dataset.load_background(size)
    canvas = paint.create_canvas(
        size, paint.hsv_to_rgb(rng.random(), rng.uniform(0, 0.6), rng.uniform(0.05, 1))
    )
    if kind == "uniform":
        return canvas
    pattern = paint.generate_fractal_noise(rng, (size[0], size[1] // int(rng.choice([1, 8]))))
    texture = np.atleast_3d(cv2.resize(pattern, size)) * rng.uniform(0.04, 0.16)
    return np.asarray((canvas * (1 + texture)).clip(0, 255), np.uint8)


def add_occluder(image: Bytes, dataset: Dataset) -> Bytes:
    """A finger, a sticker, a die, a signature, a strap, a tag, or another picture across an edge."""
    rng, result, size = dataset.rng, image.copy(), get_size(image)
    side, centre = np.sqrt(size[0] * size[1]), rng.uniform(0.15, 0.85, 2) * size
    edge = np.where(np.arange(2) == rng.integers(2), rng.integers(2) * np.array(size), centre)
    mask, material = np.zeros(image.shape[:2], np.uint8), dataset.load_background(size)
    match rng.integers(7):
        case 0:
            tip = edge + (centre - edge) * rng.uniform(0.3, 0.9)
            cv2.line(
                mask,
                edge.astype(int).tolist(),
                tip.astype(int).tolist(),
                (255,),
                int(side * rng.uniform(0.1, 0.25)),
            )
            shading = 1 + 0.08 * paint.generate_smooth_noise(rng, size, 8)
            material = (np.array(SKIN_COLOURS[rng.integers(4)]) * shading).clip(0, 255).astype(np.uint8)
        case 1:
            cv2.circle(
                mask, centre.astype(int).tolist(), int(side * rng.uniform(0.05, 0.16)), (255,), cv2.FILLED
            )
            material = paint.create_canvas(
                size, paint.hsv_to_rgb(rng.random(), rng.uniform(0.5, 1), rng.uniform(0.6, 1))
            )
            paint.draw_text(
                material,
                str(rng.integers(99)),
                (int(centre[0]) - 16, int(centre[1]) - 12, 32, 24),
                (20, 20, 20),
            )
        case 2:
            cv2.fillPoly(
                mask, [paint.generate_star_polygon(rng, centre, side * rng.uniform(0.1, 0.22), 6)], (255,)
            )
        case 3:
            path = centre + np.cumsum(rng.normal(0, side / 25, (14, 2)), axis=0)
            ink = paint.hsv_to_rgb(rng.uniform(0.55, 0.75), rng.uniform(0.6, 1), rng.uniform(0.4, 0.8))
            cv2.polylines(result, [path.astype(np.int32)], False, ink, max(int(side / 150), 1), cv2.LINE_AA)
        case 4:  # a strap across the middle
            middle, reach = rng.uniform(0.4, 0.6, 2) * size, 20 * (edge - centre)
            ends = (middle - reach).astype(int).tolist(), (middle + reach).astype(int).tolist()
            cv2.line(mask, *ends, (255,), int(side * rng.uniform(0.03, 0.3)))
            if rng.random() < 0.5:
                material = paint.create_canvas(size, paint.sample_colour(rng))
        case 5:  # a price tag, a hologram or a promotion along one edge
            extent = (
                np.array(size) * rng.permutation([rng.uniform(0.06, 0.14), rng.uniform(0.25, 1)])
            ).astype(int)
            corner = (size - extent) * rng.integers(2, size=2)
            box = int(corner[0]), int(corner[1]), int(extent[0]), int(extent[1])
            cv2.rectangle(mask, box, (255,), cv2.FILLED)
            if extent[0] > extent[1]:
                material = paint.create_canvas(size, paint.sample_colour(rng))
                paint.draw_text(material, paint.generate_word(rng, 4), box, paint.sample_colour(rng))
        case _:
            far = centre + (centre - edge) * rng.choice([0, 20])
            cv2.line(
                mask,
                edge.astype(int).tolist(),
                far.astype(int).tolist(),
                (255,),
                int(side * rng.uniform(0.15, 0.38)),
            )
    return np.where(mask[..., None] > 0, material, result)


def add_creases(image: Bytes, rng: Rng) -> Bytes:
    size = get_size(image)
    flow = paint.generate_smooth_noise(rng, size, int(rng.integers(3, 7)), 2) * np.float32(
        rng.uniform(0.002, 0.012) * max(size)
    )
    bent = cv2.remap(
        image, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(
        (bent * (1 + rng.uniform(0, 0.08) * paint.generate_smooth_noise(rng, size, 9))).clip(0, 255), np.uint8
    )


def bend_object(image: Bytes, rng: Rng) -> tuple[Bytes, Bytes]:
    """Return the image wrapped around a bottle, or folded so that a part turns away, and its mask."""
    if is_transposed := rng.random() < 0.5:
        image = image.swapaxes(0, 1)
    height, width = image.shape[:2]
    v, u = (
        np.indices((height, width), np.float32) / np.array([height, width], np.float32)[:, None, None] - 0.5
    )
    if rng.random() < 0.55:
        span, turn = rng.uniform(1.0, 2.4), rng.normal(0, 0.3)  # radians
        sine = 2 * u * np.sin(min(span / 2, 1.3))
        angle = np.arcsin(sine)
        x, y = (angle + turn) / span, v + rng.normal(0, 0.12) * (1 - np.cos(angle))
        shading = 0.55 + 0.45 * np.cos(angle)
    else:
        beyond = (u * rng.choice([-1, 1]) - rng.uniform(-0.05, 0.25)).clip(0)
        x, y = u + np.sign(u) * beyond * rng.choice([0.4, 1.5, 30]), v + rng.normal(0, 0.4) * beyond
        shading = 1 - rng.uniform(0, 0.3) * (beyond > 0)
    maps = ((x + 0.5) * width).astype(np.float32), ((y + 0.5) * height).astype(np.float32)
    bent = cv2.remap(np.ascontiguousarray(image), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    bent, mask = (
        (bent * shading[..., None]).astype(np.uint8),
        np.uint8(255) * (np.maximum(abs(x), abs(y)) <= 0.5),
    )
    return (bent.swapaxes(0, 1).copy(), mask.T.copy()) if is_transposed else (bent, mask)


def reprint_image(image: Bytes, rng: Rng) -> Bytes:
    """Other inks and paper: a smaller or larger gamut, shifted hues, and lighter blacks."""
    grey = np.full((3, 3), 1 / 3)
    inks = (grey + np.exp(rng.normal(-0.15, 0.35)) * (np.eye(3) - grey)) @ cv2.Rodrigues(
        rng.normal(0, 0.1, 3)
    )[0]
    black = (rng.uniform(0, 70) + rng.normal(0, 8, 3)).clip(0)[:, None]
    inks += (1 - inks.sum(1, keepdims=True)) / 3  # white stays white
    return np.asarray(cv2.transform(image, np.hstack([inks * (1 - black / 255), black])), np.uint8)


def add_glare(image: Bytes, rng: Rng) -> Bytes:
    """A soft sheen, or a bright spot."""
    size = get_size(image)
    y, x = np.indices(image.shape[:2], np.float32)
    centre, radii = rng.uniform(0.1, 0.9, 2) * size, np.exp(rng.uniform(-3, -0.8, 2)) * max(size)
    strength = rng.uniform(0.3, 1.1) * np.exp(
        -(((x - centre[0]) / radii[0]) ** 2) - ((y - centre[1]) / radii[1]) ** 2
    )
    return np.asarray(image + (255 - image) * strength.clip(0, 1)[..., None], np.uint8)


def simulate_camera(pixels: Array, rng: Rng, severity: float) -> bytes:
    """White balance, saturation, exposure, uneven light, blur, noise and JPEG. `severity` is from 0 to 1."""
    size = get_size(pixels)
    values: Array = pixels.astype(np.float32) / 255
    grey = values @ np.full((3, 3), 1 / 3, np.float32)
    values = grey + (values - grey) * np.float32(np.exp(rng.normal(0, 0.25 * severity)))
    hue_rotation = cv2.Rodrigues(np.full(3, rng.normal(0, 0.1 * severity)))[
        0
    ]  # about the grey axis, as inks differ
    veil = np.float32(rng.uniform(0, 0.25) * severity * rng.integers(2))
    values = cv2.transform(values, hue_rotation * (1 - veil)) + veil
    warmth, tint = rng.normal(0, (0.22 * severity, 0.06 * severity))
    gains = np.exp([warmth, tint, -warmth] - np.abs(warmth)) * rng.uniform(1 - 0.5 * severity, 1.05)
    light = 1 + 0.08 * severity * paint.generate_smooth_noise(rng, size, 3)
    values = cv2.pow(
        (values * gains.astype(np.float32) * light).clip(0, 1), float(np.exp(rng.uniform(-0.35, 0.35)))
    )
    if rng.random() < 0.5 * severity:
        values = cv2.GaussianBlur(values, (0, 0), rng.uniform(0.5, 2.0), sigmaY=rng.uniform(0.5, 2.0))
    noisy = add_noise((255 * values).astype(np.uint8), rng.uniform(0.004, 0.022), rng)
    return encode_image(noisy, ".jpg", int(rng.integers(72, 94)))


def photograph_object(
    image: Bytes, dataset: Dataset, background: Bytes, *, severity: float, fill: tuple[float, float]
) -> bytes:
    rng = dataset.rng
    if rng.random() < 0.4 * severity:
        image = add_occluder(image, dataset)
    if rng.random() < 0.3 * severity:
        image = add_creases(image, rng)
    if rng.random() < 0.35 * severity:
        image = add_glare(image, rng)
    if rng.random() < 0.25 * severity:
        image = reprint_image(image, rng)
    image, mask = bend_object(image, rng) if rng.random() < 0.2 * severity**2 else (image, None)
    pose = sample_pose(
        rng, get_size(image), get_size(background), fill=fill, stretch=float(rng.choice([1.3, 2])), tilt=0.2
    )
    pixels = composite_image(image, pose, background, mask)
    if rng.random() < 0.1 * severity:
        scale = rng.uniform(0.25, 0.5)
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return simulate_camera(pixels, rng, severity)


def photograph_crop(image: Bytes, rng: Rng) -> bytes:
    """A small, rectified crop, as another program cuts it from a photograph, under any light."""
    size = get_size(image)
    jitter = np.eye(3) + rng.normal(0, 1, (3, 3)) * [(0.02, 0.01, 4), (0.01, 0.02, 4), (2e-5, 2e-5, 0)]
    crop = cv2.warpPerspective(image, jitter, size, borderMode=cv2.BORDER_REPLICATE)
    scale = rng.uniform(0.4, 0.8)
    return simulate_camera(
        cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), rng, 0.75
    )
