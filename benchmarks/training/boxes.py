"""Printed boxes, of which an example and a query show different faces in different perspectives."""

import cv2
import numpy as np

from benchmarks.common.datasets import Dataset
from benchmarks.common.manifest import ImageSet, Query
from benchmarks.training.families import FACTORIES
from benchmarks.training.nuisances import add_creases, add_occluder, simulate_camera
from service.numeric.types import Bytes
from service.samples import objects
from service.samples import primitives as paint
from service.samples.augmentation import composite_image, encode_image, get_corners

FACE_SIZE = (240, 480)


def generate_box_set(dataset: Dataset) -> ImageSet:
    """A product range: boxes whose fronts differ in colour or in their picture."""
    rng, image_set = dataset.rng, ImageSet("boxes", [], [])
    for family, picture in enumerate(dataset.load_images(5)):
        factory, _ = FACTORIES[str(rng.choice(["single", "colourways", "layout", "layout"]))]
        members, yaw = factory(picture, dataset), float(rng.choice([0, -0.5, 0.5]))
        enrolled_count, seed = max(int(rng.integers(len(members))), 1), int(rng.integers(2**30))
        for number, front in enumerate(members[: enrolled_count + 1]):
            panels, labels = (
                build_panels(front, seed),
                [f"{family}-{number}"] if number < enrolled_count else [],
            )
            image_set.examples.extend((label, render_pack_shot(panels, dataset, yaw)) for label in labels)
            image_set.queries.extend(Query(labels, photograph_box(panels, dataset)) for _ in range(3))
    return image_set


def build_panels(front: Bytes, seed: int) -> list[Bytes]:
    """Return the front, a side and the top.

    A family's members share the last two, apart from their colours.
    """
    front = np.asarray(
        cv2.resize(
            np.rot90(front) if front.shape[1] > front.shape[0] else front,
            FACE_SIZE,
            interpolation=cv2.INTER_AREA,
        )
    )
    side = cv2.resize(np.rot90(objects.generate_label(seed)), FACE_SIZE, interpolation=cv2.INTER_AREA)
    return [
        front,
        np.asarray(cv2.addWeighted(side, 0.6, cv2.blur(front, (99, 99)), 0.4, 0)),
        front[: FACE_SIZE[0] // 2].repeat(2, axis=0),
    ]


def render_box(
    panels: list[Bytes], background: Bytes, angles: tuple[float, float, float], distance: float, fill: float
) -> Bytes:
    """`angles` are yaw, pitch and roll in radians, and `distance` is in box heights."""
    rotation = np.linalg.multi_dot(
        [
            cv2.Rodrigues(np.eye(3)[axis] * angle)[0]
            for axis, angle in zip((2, 0, 1), angles[::-1], strict=True)
        ]
    )
    x, y, side = 0.25, 0.5, np.copysign(0.25, angles[0])
    quadrilaterals = (
        [(-x, -y, -x), (x, -y, -x), (x, y, -x), (-x, y, -x)],
        [(side, -y, -side), (side, -y, side), (side, y, side), (side, y, -side)],
        [(-x, -y, x), (x, -y, x), (x, -y, -x), (-x, -y, -x)],
    )
    for panel, corners, shade in zip(panels, quadrilaterals, (1, 0.8, 0.92), strict=True):
        points = np.array(corners) @ rotation.T
        projected = (
            points[:, :2] * fill * len(background) * distance / (points[:, 2:] + distance)
            + np.array(background.shape[1::-1]) / 2
        )
        if cv2.contourArea(projected.astype(np.float32), oriented=True) > 200:  # it faces the camera
            pose = cv2.getPerspectiveTransform(
                get_corners(panel).astype(np.float32), projected.astype(np.float32)
            )
            background = composite_image(
                (panel * shade).astype(np.uint8), pose.astype(np.float64), background
            )
    return background


def render_pack_shot(panels: list[Bytes], dataset: Dataset, yaw: float) -> bytes:
    side = int(dataset.rng.choice([200, 300]))
    return encode_image(
        render_box(panels, paint.create_canvas((side, side), objects.WHITE), (yaw, 0.12, 0), 5, 0.85), ".jpg"
    )


def photograph_box(panels: list[Bytes], dataset: Dataset) -> bytes:
    rng = dataset.rng
    front = add_creases(add_occluder(panels[0], dataset) if rng.random() < 0.5 else panels[0], rng)
    angles = rng.uniform(-0.8, 0.8), rng.uniform(-0.2, 0.7), rng.normal(0, 0.3)
    pixels = render_box(
        [front, *panels[1:]],
        dataset.load_background((360, 360)),
        angles,
        rng.uniform(1.5, 3),
        rng.uniform(0.55, 1.1),
    )
    return simulate_camera(pixels, rng, 0.9)
