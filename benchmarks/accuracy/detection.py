"""Recall and precision of `detect` on 1600×1200 scenes of 3 to 10 enrolled objects.

    python -m benchmarks.accuracy.detection --photos DIRECTORY

Objects repeat, touch and overlap, and in each scene the smallest is 120 px across. Half of the scenes
also hold an unknown object. A detection is correct if it has the label of an object not yet found, and their
outlines have an IoU of at least 0.5.
"""

import time
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.cameras import simulate_camera_jpeg
from benchmarks.accuracy.scenarios import generate_pictures
from benchmarks.common import cli
from benchmarks.common.baselines import Prediction
from benchmarks.common.datasets import Dataset
from service.numeric.geometry import compute_area, compute_overlap_area, transform_points
from service.numeric.types import Bytes, Floats
from service.samples.augmentation import composite_image, encode_image, get_corners, get_size, sample_pose
from service.samples.primitives import Rng

FRAME = 1600, 1200
MIN_SIZE, MAX_SIZE = 120, 460  # across: the side of a square with the object's area
MAX_OCCLUDED_FRACTION = 0.25


class Scene(NamedTuple):
    file: bytes
    objects: list[tuple[str, Floats]]  # labels and outlines


def build_scenes(dataset: Dataset, count: int) -> tuple[list[tuple[str, bytes]], list[Scene]]:
    """The examples to enrol, and the scenes."""
    images = generate_pictures(dataset)
    known = {f"class-{number}": image for number, image in enumerate(images[: dataset.classes])}
    scenes = [_build_scene(known, images[dataset.classes :], dataset) for _ in range(count)]
    return [(label, encode_image(image)) for label, image in known.items()], scenes


def match_detections(predictions: list[Prediction], scene: Scene) -> list[bool]:
    """For each object of the scene, whether a detection of its own matches it."""
    unused = dict(enumerate(predictions))
    hits = []
    for label, outline in scene.objects:
        overlaps = {
            key: _compute_iou(prediction.outline, outline)
            for key, prediction in unused.items()
            if prediction.label == label
        }
        best = max(overlaps, key=overlaps.__getitem__, default=None)
        hits.append(best is not None and overlaps[best] >= 0.5 and bool(unused.pop(best)))
    return hits


def _build_scene(known: dict[str, Bytes], unknown_objects: list[Bytes], dataset: Dataset) -> Scene:
    rng = dataset.rng
    labels = rng.choice(list(known), rng.integers(3, 11)).tolist()
    if rng.random() < 0.5:
        labels[0] = labels[1]
    images = [unknown_objects[rng.integers(len(unknown_objects))]] * int(rng.integers(2)) + [
        known[name] for name in labels
    ]
    sizes = [*np.exp(rng.uniform(np.log(MIN_SIZE), np.log(MAX_SIZE), len(images) - 1)), MIN_SIZE]
    pixels, outlines = dataset.load_background(FRAME), list[Floats]()
    for image, size in zip(images, sizes, strict=True):
        pose = _sample_free_pose(image, size, outlines, rng)
        pixels = composite_image(image, pose, pixels)
        outlines.append(transform_points(pose, get_corners(image)))
    return Scene(simulate_camera_jpeg(pixels, rng), list(zip(labels, outlines[-len(labels) :], strict=True)))


def _sample_free_pose(image: Bytes, size: float, lower_outlines: list[Floats], rng: Rng) -> Floats:
    """A pose in frame that leaves every object beneath mostly visible."""
    corners = get_corners(image)
    while True:
        pose = sample_pose(rng, get_size(image), FRAME, stretch=1.5, tilt=0.15)
        scale = size / np.sqrt(compute_area(transform_points(pose, corners)))
        pose[:2] *= scale
        outline = transform_points(pose, corners)
        pose[:2] += np.outer(rng.uniform(-outline.min(0), FRAME - outline.max(0)), pose[2])
        layers = [*lower_outlines, transform_points(pose, corners)]
        occluded_fractions = (
            sum(compute_overlap_area(low, high) for high in layers[n + 1 :]) / compute_area(low)
            for n, low in enumerate(lower_outlines)
        )
        if all(fraction <= MAX_OCCLUDED_FRACTION for fraction in occluded_fractions):
            return pose


def _compute_iou(outline: Floats | None, truth: Floats) -> float:
    if outline is None:
        return 0
    intersection = compute_overlap_area(outline, truth)
    return intersection / (compute_area(outline) + compute_area(truth) - intersection)


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("--who", default="service", choices=cli.SERVICE_RECOGNISERS)
    parser.add_argument("--scenes", type=int, default=60)
    parser.add_argument("--classes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    examples, scenes = build_scenes(
        Dataset(options.photos, classes=options.classes, seed=options.seed), options.scenes
    )
    hits, detections, seconds = [], 0, []
    with cli.open_service_recogniser(options.who) as service:
        service.enrol(examples)
        for scene in scenes:
            started = time.perf_counter()
            predictions = service.detect(scene.file)
            seconds.append(time.perf_counter() - started)
            hits += match_detections(predictions, scene)
            detections += len(predictions)
    small = [compute_area(outline) < 160**2 for scene in scenes for _, outline in scene.objects]
    rates = np.mean(hits), np.mean(hits, where=small), sum(hits) / max(detections, 1)
    cli.print_header("Scenes", "Objects", "Recall", "Recall under 160 px", "Precision", "median ms")
    cli.print_row(
        [len(scenes), len(hits), *(f"{rate:.1%}" for rate in rates), round(1000 * np.median(seconds))]
    )


if __name__ == "__main__":
    main()
