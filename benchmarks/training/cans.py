"""Printed cylinders, such as cans and bottles, of which no two views are related by a homography."""

import cv2
import numpy as np

from benchmarks.common.datasets import Dataset
from benchmarks.common.manifest import ImageSet, Query
from benchmarks.training.nuisances import FRAMES, photograph_object, render_background
from service.numeric.types import Bytes
from service.samples import objects
from service.samples.augmentation import encode_image

CAN_COUNT, ENROLLED_COUNT, QUERY_COUNT = 8, 6, 3
MAX_TURN = 25  # degrees, from a query to the nearest example


def generate_can_set(dataset: Dataset) -> ImageSet:
    """Examples are pack shots, from one side or all around. Queries are more of them, or photographs."""
    rng, image_set = dataset.rng, ImageSet("cans", [], [])
    size = int(rng.integers(140, 220)), int(rng.integers(170, 340))
    turns, backdrop = np.arange(0, 360, rng.choice([360, 90, 45])), int(rng.choice([0, 255]))
    wrappers = dataset.load_images(CAN_COUNT, (3 * size[0], size[1]))
    if rng.random() < 0.4:
        wrappers = [
            objects.generate_artwork(seed, (3 * size[0], size[1]))
            for seed in dataset.generate_seeds(CAN_COUNT)
        ]

    def render_pack_shot(can: Bytes) -> bytes:
        return encode_image(np.pad(can, [(25, 25), (35, 35), (0, 0)], constant_values=backdrop), ".jpg")

    for number, wrapper in enumerate(wrappers):
        labels = [str(number)] if number < ENROLLED_COUNT else []
        image_set.examples.extend(
            (label, render_pack_shot(_render_can(wrapper, float(turn)))) for label in labels for turn in turns
        )
        for _ in range(QUERY_COUNT):
            can = _render_can(wrapper, rng.choice(turns) + rng.uniform(-MAX_TURN, MAX_TURN))
            background = render_background(FRAMES[2], dataset, str(rng.choice(["uniform", "cluttered"])))
            file = (
                render_pack_shot(can)
                if rng.random() < 0.5
                else photograph_object(can, dataset, background, severity=0.4, fill=(0.6, 0.95))
            )
            image_set.queries.append(Query(labels, file))
    return image_set


def _render_can(wrapper: Bytes, degrees: float) -> Bytes:
    height, circumference = wrapper.shape[:2]
    angles = np.arcsin(np.linspace(-1, 1, circumference // 3)) + np.radians(degrees)
    maps = np.meshgrid(
        (angles / (2 * np.pi) % 1 * circumference).astype(np.float32), np.arange(height, dtype=np.float32)
    )
    return np.asarray(cv2.remap(wrapper, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP))
