"""Generated training sets, which widen the fit beyond the few real ones."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.accuracy.scenarios import SCENARIOS
from benchmarks.common.datasets import Dataset
from benchmarks.common.manifest import ImageSet, Query
from benchmarks.training.boxes import generate_box_set
from benchmarks.training.cans import generate_can_set
from benchmarks.training.emblems import generate_emblem_set, generate_stencil_set
from benchmarks.training.families import FACTORIES
from benchmarks.training.nuisances import (
    BACKGROUND_KINDS,
    FRAMES,
    add_occluder,
    photograph_object,
    render_background,
    simulate_camera,
)
from benchmarks.training.snapshots import generate_crop_set, generate_deck_set, generate_scene_set
from benchmarks.training.solids import generate_solid_set
from service.samples.augmentation import encode_image, get_size

FIRST_SEED = 1000  # the accuracy benchmark reports on lower seeds
COLLECTION_COUNTS = {
    "single": 32,
    "marked": 8,
    "coded": 22,
    "colourways": 12,
    "layout": 8,
    "symbols": 16,
    "series": 24,
    "documents": 8,
}
SCENARIO_CLASS_COUNTS = {
    **{"noise-0.1": 10, "noise-0.3": 12, "noise-0.5": 110, "one-shot": 30, "logos": 30, "parts": 60},
    **{"shared-background": 25, "occluded": 90, "tiny": 15, "thin": 10, "at-border": 10, "turntable": 15},
    **{"colourways": 40, "cards": 16, "editions": 24},
}
STUDIO_COLLECTION_COUNTS = {
    "inks": 28,
    "colourways": 3,
    "monograms": 24,
    "coded": 8,
    "marked": 14,
    "counts": 16,
    "single": 5,
}
DUPLICATE_FRACTION, SCAN_FRACTION = 0.07, 0.15
STUDIO_SEVERITY = 0.06
MAX_SCENARIO_QUERY_COUNT = 200


def generate_image_sets(photos: Path | None, views: Path | None) -> Iterator[ImageSet]:
    kinds = [kind for kind, count in COLLECTION_COUNTS.items() for _ in range(count)]
    for seed, kind in enumerate(kinds, FIRST_SEED):
        yield _generate_family_set(kind, Dataset(photos, seed=seed))
    kinds = [kind for kind, count in STUDIO_COLLECTION_COUNTS.items() for _ in range(count)]
    for seed, kind in enumerate(kinds, 3 * FIRST_SEED):
        yield _generate_studio_set(kind, Dataset(photos, seed=seed))
    counts = {
        generate_emblem_set: 23,
        generate_stencil_set: 8,
        generate_solid_set: 66,
        generate_can_set: 20,
        generate_box_set: 22,
        generate_crop_set: 38,
        generate_deck_set: 30,
        generate_scene_set: 9,
        _generate_covered_set: 14,
    }
    generators = [generate for generate, count in counts.items() for _ in range(count)]
    for seed, generate in enumerate(generators, 2 * FIRST_SEED):
        yield generate(Dataset(photos, seed=seed))
    scenarios = [*SCENARIO_CLASS_COUNTS.items(), *[("shared-background", 12)] * 6]  # each has one background
    for seed, (name, class_count) in enumerate(scenarios, FIRST_SEED):
        if views or name != "turntable":
            dataset = Dataset(photos, views, class_count, seed)
            scenario = SCENARIOS[name](dataset)
            known = [Query([label], sample.file) for label, sample in scenario.queries]
            unknown = [Query([], file) for file in scenario.unknown_queries]
            chosen = [
                each[index]
                for each in (known, unknown)
                for index in dataset.rng.permutation(len(each))[:MAX_SCENARIO_QUERY_COUNT]
            ]
            yield ImageSet(f"synthetic-{name}", scenario.examples, chosen)


def _generate_family_set(kind: str, dataset: Dataset) -> ImageSet:
    """Enrol some members of each family, as scans or snapshots, and photograph them and a few others."""
    rng, (factory, family_count) = dataset.rng, FACTORIES[kind]
    snapshot_background = str(rng.choice(["", "", "", "", "", "uniform", "textured", "cluttered"]))
    image_set, scan_scale = ImageSet(kind, [], []), float(rng.choice([1, 1, 1, 0.6, 0.4]))
    for family, picture in enumerate(dataset.load_images(family_count)):
        members = factory(picture, dataset)
        enrolled_count = (
            rng.choice([0, 1, 1])
            if len(members) == 1
            else rng.integers(1 + len(members) // 8 * 4, len(members))
        )
        for number, image in enumerate(members[: enrolled_count + 1 + enrolled_count // 3]):
            labels = [f"{family}-{number}"] if number < enrolled_count else []
            if labels and snapshot_background:
                background = render_background(FRAMES[-1], dataset, snapshot_background)
                image_set.examples.append(
                    (
                        labels[0],
                        photograph_object(image, dataset, background, severity=0.1, fill=(0.55, 0.85)),
                    )
                )
                if kind == "single":  # the example's scene without its object
                    image_set.queries.append(Query([], simulate_camera(background, rng, 0.3)))
            elif labels:
                scan = cv2.resize(image, None, fx=scan_scale, fy=scan_scale, interpolation=cv2.INTER_AREA)
                file = simulate_camera(scan, rng, 0.4) if rng.random() < 0.3 else encode_image(scan)
                image_set.examples.append((labels[0], file))
            for severity in (float(rng.choice([0.1, 0.4])), 1.0)[rng.integers(2) :]:
                background = render_background(
                    FRAMES[rng.integers(len(FRAMES))], dataset, rng.choice(BACKGROUND_KINDS)
                )
                fill = (0.95, 1.9) if rng.random() < 0.1 else (0.5, 0.95)
                image_set.queries.append(
                    Query(labels, photograph_object(image, dataset, background, severity=severity, fill=fill))
                )
    return image_set


def _generate_covered_set(dataset: Dataset) -> ImageSet:
    """Pictures in clutter, each with a wide band across it, such as a wrapper or another object."""
    rng, image_set = dataset.rng, ImageSet("covered", [], [])
    for number, image in enumerate(dataset.load_images(30)):
        labels = [str(number)] if number % 6 else []
        image_set.examples.extend((label, encode_image(image)) for label in labels)
        covered, axis = image.copy(), rng.integers(2)
        width = rng.uniform(0.2, 0.4)
        start = rng.uniform(0.1, 0.9 - width)
        band = np.s_[int(start * image.shape[axis]) : int((start + width) * image.shape[axis])]
        covered.swapaxes(0, axis)[band] = dataset.load_background(get_size(image)).swapaxes(0, axis)[band]
        background = render_background(FRAMES[0], dataset, "cluttered")
        image_set.queries.append(
            Query(labels, photograph_object(covered, dataset, background, severity=0.15, fill=(0.6, 0.95)))
        )
    return image_set


def _generate_studio_set(kind: str, dataset: Dataset) -> ImageSet:
    """Families under good light, where even a slight difference is evidence, unless something was added.

    Some objects are enrolled twice, under two labels that nothing tells apart.
    """
    rng, (factory, family_count) = dataset.rng, FACTORIES[kind]
    image_set = ImageSet(f"studio-{kind}", [], [])
    for family, picture in enumerate(dataset.load_images(family_count)):
        members = factory(picture, dataset)
        enrolled_count = rng.choice([1, rng.integers(1, max(len(members) - 1, 3))])
        for number, image in enumerate(members[: enrolled_count + 2]):
            labels = [f"{family}-{number}"] if number < enrolled_count else []
            example = encode_image(image)
            if kind == "marked" and rng.random() < 0.5:
                background = render_background(FRAMES[2], dataset, "uniform")
                example = photograph_object(image, dataset, background, severity=0, fill=(0.7, 0.95))
            image_set.examples.extend((label, example) for label in labels)
            if labels and rng.random() < DUPLICATE_FRACTION:
                duplicate = np.rot90(image, rng.integers(1, 4)).copy()
                image_set.examples.insert(
                    rng.integers(len(image_set.examples) + 1), (f"{labels[0]}-copy", encode_image(duplicate))
                )
                labels = [labels[0] + str(rng.choice(["", "-copy"]))]
            for shown in [image, *([add_occluder(image, dataset)] if labels and rng.random() < 0.5 else [])]:
                background = render_background(
                    FRAMES[rng.integers(len(FRAMES))], dataset, str(rng.choice(BACKGROUND_KINDS[:4]))
                )
                if kind == "monograms":
                    background[:] = 255
                file = photograph_object(
                    shown, dataset, background, severity=STUDIO_SEVERITY, fill=(0.6, 0.95)
                )
                image_set.queries.append(
                    Query(labels, encode_image(shown) if rng.random() < SCAN_FRACTION else file)
                )
    return image_set
