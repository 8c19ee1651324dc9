"""Sets whose examples are photographs too, with the faults of the queries."""

from itertools import product

import cv2

from benchmarks.common.datasets import Dataset
from benchmarks.common.manifest import ImageSet, Query
from benchmarks.training.families import FACTORIES, generate_symbol_cards
from benchmarks.training.nuisances import (
    BACKGROUND_KINDS,
    FRAMES,
    add_glare,
    photograph_crop,
    photograph_object,
    render_background,
    simulate_camera,
)
from service.numeric.types import Bytes
from service.samples.augmentation import composite_image, get_size, sample_pose

UNKNOWN_COUNT = 4  # of a family of cards


def generate_crop_set(dataset: Dataset) -> ImageSet:
    """Cards with symbols, of which examples and queries alike are tight crops of photographs."""
    rng, image_set = dataset.rng, ImageSet("crops", [], [])
    members = generate_symbol_cards(dataset.load_background((8, 8)), dataset)
    for number, image in enumerate(members):
        labels = [str(number)] if number >= UNKNOWN_COUNT else []
        image_set.examples.extend((label, photograph_crop(image, rng)) for label in labels)
        image_set.queries.extend(Query(labels, photograph_crop(image, rng)) for _ in range(2))
    return image_set


def generate_deck_set(dataset: Dataset) -> ImageSet:
    """Playing cards, of which examples and queries alike are snapshots, some with glare."""
    rng, image_set = dataset.rng, ImageSet("decks", [], [])

    def photograph_card(image: Bytes) -> bytes:
        background = render_background(FRAMES[-1], dataset, str(rng.choice(BACKGROUND_KINDS[1:4]))) // 2
        shown = add_glare(image, rng) if rng.random() < 0.3 else image
        return photograph_object(shown, dataset, background, severity=0.15, fill=(0.45, 0.75))

    for number, image in enumerate(generate_symbol_cards(dataset.load_background((8, 8)), dataset, 1)):
        labels = [str(number)] if number >= UNKNOWN_COUNT else []
        image_set.examples.extend((label, photograph_card(image)) for label in labels)
        image_set.queries.extend(Query(labels, photograph_card(image)) for _ in range(1 + (not labels)))
    return image_set


def generate_scene_set(dataset: Dataset) -> ImageSet:
    """Snapshots in busy scenes. Each scene comes again: as it was, empty, and with another object."""
    rng, image_set = dataset.rng, ImageSet("scenes", [], [])
    for number, picture in enumerate(dataset.load_images(8)):
        factory, _ = FACTORIES["single"]
        scene, (own,) = dataset.load_background(FRAMES[-1]), factory(picture, dataset)
        other = cv2.resize(factory(dataset.load_background(get_size(own)), dataset)[0], get_size(own))
        poses = [
            sample_pose(rng, get_size(own), FRAMES[-1], fill=(0.35, 0.75), stretch=1.2, tilt=0.1)
            for _ in range(2)
        ]
        image_set.examples.append(
            (str(number), simulate_camera(composite_image(own, poses[0], scene), rng, 0.1))
        )
        for image, pose in product((own, other), poses):
            file = simulate_camera(composite_image(image, pose, scene), rng, 0.3)
            image_set.queries.append(Query([str(number)] if image is own else [], file))
        image_set.queries.append(Query([], simulate_camera(scene, rng, 0.3)))
    return image_set
