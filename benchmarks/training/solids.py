"""Solid, shiny parts such as bolts, nuts and washers, rendered from any side under one environment."""

from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.common.datasets import Dataset
from benchmarks.common.manifest import ImageSet, Query
from benchmarks.training.nuisances import simulate_camera
from service.numeric.types import Array, Floats
from service.samples import primitives as paint
from service.samples.primitives import Rng

PART_COUNT, ENROLLED_COUNT, QUERY_COUNT = 11, 8, 3
SECTOR_COUNT, SIDE = 30, 260
THREAD_COUNT = 12


class Segment(NamedTuple):
    """A point of the profile that is revolved about the part's axis."""

    position: float
    radius: float
    is_hexagonal: bool = False


class Material(NamedTuple):
    colour: Floats
    gloss: float


class Studio(NamedTuple):
    table: Floats  # its colour
    environment: Floats  # (32, 32): the brightness that each normal reflects
    light: Floats  # (2,): the shadow's offset for a unit of height


def generate_solid_set(dataset: Dataset) -> ImageSet:
    """A few shapes in a few materials, so that some parts differ in only one of the two."""
    rng, image_set = dataset.rng, ImageSet("solids", [], [])
    profiles = [_build_profile(kind, variant, rng) for kind, variant in _sample_shapes(rng)]
    tint = np.array(paint.hsv_to_rgb(rng.random(), rng.uniform(0.5, 0.9), rng.uniform(0.45, 0.8))) / 255
    materials = [
        Material(np.full(3, 0.7), rng.uniform(0.4, 0.9)),
        Material(np.full(3, 0.1), 0.5),
        Material(tint, 0.15),
    ]
    shared_studio, example_count = _build_studio(dataset) if rng.random() < 0.7 else None, rng.integers(2, 5)
    for number, choice in enumerate(rng.permutation(len(profiles) * len(materials))[:PART_COUNT]):
        labels = [str(number)] if number < ENROLLED_COUNT else []
        profile, material = profiles[choice // len(materials)], materials[choice % len(materials)]
        files = [
            simulate_camera(
                _render_part(profile, material, shared_studio or _build_studio(dataset), rng), rng, 0.3
            )
            for _ in range(QUERY_COUNT + example_count * len(labels))
        ]
        image_set.queries.extend(Query(labels, file) for file in files[:QUERY_COUNT])
        image_set.examples.extend((labels[0], file) for file in files[QUERY_COUNT:])
    return image_set


def _sample_shapes(rng: Rng) -> list[tuple[int, int]]:
    return [divmod(int(each), 2) for each in rng.permutation(12)[:7]]


def _build_profile(kind: int, variant: int, rng: Rng) -> list[Segment]:
    """Kinds 0 and 1 are rings, which lie flat. The others lie on their side."""
    if kind < 2:
        height, hole = (
            (0.1, 0.8)[kind] * rng.uniform(0.8, 1.2),
            (0.33, 0.58)[variant] * rng.uniform(0.95, 1.05),
        )
        is_nut = bool(kind)
        return [
            Segment(0, hole),
            Segment(0, 1, is_nut),
            Segment(height, 1, is_nut),
            Segment(height, hole),
            Segment(0, hole),
        ]
    length = (2.2, 4.6)[variant] * rng.uniform(0.9, 1.1)
    if kind == 5:  # a fitting
        ends, radii = np.cumsum(rng.uniform(0.3, 1.1, 4)), rng.uniform(0.45, 1, 4)
        steps = [
            Segment(position, radius, index == 2)
            for index, radius in enumerate(radii)
            for position in (ends[index - 1] * (index > 0), ends[index])
        ]
        return [Segment(0, 0), *steps, Segment(ends[-1], 0)]
    head = {
        2: [Segment(0, 0.9, True), Segment(0.6, 0.9, True)],
        3: [Segment(0.5, 0.4), Segment(0, 0.4), Segment(0, 0.78), Segment(1, 0.78)],
        4: [Segment(0, 0.95), Segment(0.1, 0.95), Segment(0.55, 0.5)],
    }[kind]
    positions = np.linspace(head[-1].position, length + 0.6, 2 * THREAD_COUNT)
    thread = [Segment(position, 0.5 - 0.06 * (index % 2)) for index, position in enumerate(positions)]
    return [Segment(head[0].position, 0), *head, *thread, Segment(positions[-1], 0)]


def _build_studio(dataset: Dataset) -> Studio:
    rng = dataset.rng
    table = np.array(paint.hsv_to_rgb(rng.random(), rng.uniform(0, 0.7), rng.uniform(0.5, 0.95))) / 255
    environment = cv2.GaussianBlur(dataset.load_background((32, 32)).mean(2), (0, 0), 1.2) ** 2
    return Studio(table, environment / environment.mean(), rng.normal(0, 0.25, 2))


def _build_mesh(profile: list[Segment], rng: Rng) -> Floats:
    """Return (segments, SECTOR_COUNT + 1, 3) vertices, resting on the plane z = 0."""
    angles = np.linspace(0, 2 * np.pi, SECTOR_COUNT + 1)
    positions, radii, is_hexagonal = (np.array(each)[:, None] for each in zip(*profile, strict=True))
    radii = radii * np.where(is_hexagonal, np.cos(np.pi / 6) / np.cos(angles % (np.pi / 3) - np.pi / 6), 1)
    angles = angles + rng.uniform(0, np.pi)
    vertices = np.dstack([radii * np.cos(angles), radii * np.sin(angles), positions + 0 * radii])
    if not profile[0].radius:
        vertices = vertices[..., [2, 0, 1]]
    vertices = vertices @ cv2.Rodrigues(np.array([0, 0, rng.uniform(0, 7)]))[0]
    low, high = vertices.min((0, 1)), vertices.max((0, 1))
    scaled: Floats = (vertices - (*(low + high)[:2] / 2, low[2])) / np.hypot(*(high - low)[:2])
    return scaled


def _render_part(profile: list[Segment], material: Material, studio: Studio, rng: Rng) -> Array:
    """Flat-shaded quadrilaterals, painted from the farthest."""
    vertices, camera = _build_mesh(profile, rng), cv2.Rodrigues(np.array([rng.uniform(0, 0.6), 0, 0]))[0]
    polygons = np.stack(
        [vertices[:-1, :-1], vertices[:-1, 1:], vertices[1:, 1:], vertices[1:, :-1]], 2
    ).reshape(-1, 4, 3)
    zoom = SIDE * rng.uniform(0.6, 0.85)

    def project_points(points: Floats) -> Array:
        return np.rint(16 * (points[..., :2] * zoom * 3 / (3 - points[..., 2:]) + SIDE / 2)).astype(np.int32)

    shadow = np.zeros((SIDE, SIDE), np.uint8)
    for corners in project_points((polygons + polygons[..., 2:] * (*studio.light, -1)) @ camera.T):
        cv2.fillConvexPoly(shadow, corners, (255,), shift=4)
    canvas = ((255 - 0.4 * cv2.GaussianBlur(shadow, (0, 0), 5)[..., None]) * studio.table).astype(np.uint8)
    polygons = polygons @ camera.T
    normals = np.cross(polygons[:, 2] - polygons[:, 0], polygons[:, 3] - polygons[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    normals *= np.sign(normals[:, 2:])
    reflected = studio.environment[tuple((15.5 + 15 * normals[:, :2]).astype(int).T)][:, None]
    reflected = np.where(normals[:, 2:] < 0.5, studio.table, reflected)
    diffuse = 0.45 + 0.6 * (normals @ (*-studio.light, 1)).clip(0)[:, None]
    colours = 255 * (material.colour * (diffuse + material.gloss * (reflected - diffuse)) + 0.04 * reflected)
    order = np.argsort(polygons[..., 2].mean(1))
    for corners, colour in zip(
        project_points(polygons[order]), colours[order].clip(0, 255).tolist(), strict=True
    ):
        cv2.fillConvexPoly(canvas, corners, colour, shift=4)
    return cv2.GaussianBlur(canvas, (0, 0), 1.0)
