"""Logos, of which each example and query is another physical rendering."""

import cv2
import numpy as np

from benchmarks.common.datasets import Dataset
from benchmarks.common.manifest import ImageSet, Query
from benchmarks.training.nuisances import add_creases, add_glare, simulate_camera
from service.numeric.types import Bytes
from service.samples import objects
from service.samples import primitives as paint
from service.samples.augmentation import composite_image, encode_image, get_size, sample_pose
from service.samples.primitives import Rng

BRAND_COUNT, ENROLLED_COUNT, EXAMPLE_COUNT, QUERY_COUNT = 9, 6, 3, 3
MAX_INK_LEVEL = 200
SIZE = (300, 220)


def generate_emblem_set(dataset: Dataset) -> ImageSet:
    rng, image_set = dataset.rng, ImageSet("emblems", [], [])
    for brand in range(BRAND_COUNT):
        layers, labels = _draw_layers(rng), [str(brand)] if brand < ENROLLED_COUNT else []
        colours = [
            paint.hsv_to_rgb(rng.random(), rng.uniform(0, 1), value)
            for value in (rng.uniform(0.2, 0.6), 0.95)
        ]
        for label in labels * EXAMPLE_COUNT:
            jitter = np.eye(3) + rng.normal(0, 1, (3, 3)) * [
                (0.03, 0.05, 3),
                (0.05, 0.03, 3),
                (1e-4, 1e-4, 0),
            ]
            rendering = _render_emblem(layers, colours, rng)
            crop = cv2.warpPerspective(rendering, jitter, SIZE, borderMode=cv2.BORDER_REPLICATE)
            image_set.examples.append((label, simulate_camera(crop, rng, 0.7)))
        for _ in range(QUERY_COUNT):
            pose = sample_pose(rng, SIZE, (480, 360), fill=(0.25, 0.9), stretch=1.5, tilt=0.25)
            scene = composite_image(
                _render_emblem(layers, colours, rng), pose, dataset.load_background((480, 360))
            )
            image_set.queries.append(Query(labels, simulate_camera(scene, rng, 0.8)))
    return image_set


def generate_stencil_set(dataset: Dataset) -> ImageSet:
    """One-colour logos and flat parts, enrolled on white, whose holes then show any other background."""
    rng, image_set = dataset.rng, ImageSet("stencils", [], [])
    generate = objects.generate_logo if rng.random() < 0.7 else objects.generate_part
    for number, image in enumerate(map(generate, dataset.generate_seeds(BRAND_COUNT))):
        labels = [str(number)] if number < ENROLLED_COUNT else []
        image_set.examples.extend((label, encode_image(image)) for label in labels)
        for _ in range(QUERY_COUNT):
            paper = paint.hsv_to_rgb(rng.random(), rng.uniform(0, 1), rng.uniform(0.7, 1))
            pose = sample_pose(rng, get_size(image), (480, 400), fill=(0.5, 0.9), stretch=1.6, tilt=0.05)
            mask = np.uint8(255) * (image.min(2) < MAX_INK_LEVEL)
            scene = composite_image(image, pose, paint.create_canvas((480, 400), paper), mask)
            image_set.queries.append(Query(labels, simulate_camera(scene, rng, 0.2)))
    return image_set


def _draw_layers(rng: Rng) -> list[Bytes]:
    """Return the masks of a plate and of the lettering on it."""
    plate, lettering = paint.create_canvas(SIZE, (0, 0, 0)), paint.create_canvas(SIZE, (0, 0, 0))
    outline = paint.generate_star_polygon(rng, np.zeros(2), 105, int(rng.integers(6, 30))) * (1.35, 1) + (
        150,
        110,
    )
    cv2.fillConvexPoly(plate, cv2.convexHull(outline.astype(np.int32)), (255, 255, 255))
    paint.draw_text(lettering, paint.generate_word(rng, 2).title(), (70, 85, 160, 60), (255, 255, 255), 700)
    symbol = paint.generate_star_polygon(rng, np.array([150, 60]), 26, 7)
    cv2.fillPoly(lettering, [symbol], (255, 255, 255))
    return [plate, lettering]


def _render_emblem(layers: list[Bytes], colours: list[paint.Colour], rng: Rng) -> Bytes:
    """Another backing, stroke weight, shade and relief, and sometimes a slogan."""
    canvas = paint.create_canvas(SIZE, paint.sample_colour(rng)).astype(np.float32)
    for layer, colour in zip(layers, colours, strict=True):
        mask = cv2.GaussianBlur(layer, (0, 0), 1.5) > rng.uniform(70, 190)
        ink = np.add(colour, rng.normal(0, 14, 3)) if rng.random() < 0.8 else np.full(3, np.mean(colour))
        bevel = cv2.Sobel(
            cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 2), -1, *rng.permutation(2).tolist()
        )
        canvas = np.where(mask, ink, canvas) + bevel * rng.normal(0, 50)
    canvas *= 1 + rng.uniform(0, 0.15) * paint.generate_smooth_noise(rng, SIZE, 6)
    image = canvas.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        paint.draw_text(image, paint.generate_word(rng, 4), (60, 160, 180, 26), paint.sample_colour(rng))
    return add_creases(add_glare(image, rng) if rng.random() < 0.3 else image, rng)
