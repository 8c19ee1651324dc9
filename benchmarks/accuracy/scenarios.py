"""The accuracy scenarios: `SCENARIOS[name](Dataset(...))` builds one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import cv2
import numpy as np

from benchmarks.accuracy import cameras
from benchmarks.accuracy.cameras import Camera, Sample, Snapshot, render_scan
from benchmarks.common.datasets import Dataset
from service.numeric.types import Bytes
from service.samples import objects, primitives

QUERIES_PER_CLASS = 2

_KNOWN_VARIANTS, _UNKNOWN_VARIANTS = 4, 2  # of one design


@dataclass(frozen=True)
class Scenario:
    examples: list[tuple[str, bytes]]
    queries: list[tuple[str, Sample]]
    unknown_queries: list[bytes]  # as many as the queries, of objects that are not enrolled


ObjectFactory = Callable[[Dataset], list[Bytes]]  # first `classes` to enrol, then unknown objects
ScenarioBuilder = Callable[[Dataset], Scenario]


def define_scenario(
    generate_objects: ObjectFactory,
    query_camera: Camera,
    enrol: Camera = render_scan,
    shots: int = 1,
    *,
    outlined: bool = True,
) -> ScenarioBuilder:
    """`outlined` says that the object is its whole image, so that the image's corners are its outline."""

    def build(dataset: Dataset) -> Scenario:
        images = generate_objects(dataset)
        known = {f"class-{number}": image for number, image in enumerate(images[: dataset.classes])}
        examples = [(label, enrol(known[label], dataset).file) for label in known for _ in range(shots)]
        queries = [
            (label, query_camera(known[label], dataset)) for label in known for _ in range(QUERIES_PER_CLASS)
        ]
        others = islice(cycle(images[dataset.classes :]), len(queries))
        return Scenario(
            examples,
            queries if outlined else [(label, Sample(sample.file)) for label, sample in queries],
            [query_camera(image, dataset).file for image in others],
        )

    return build


def generate_pictures(dataset: Dataset) -> list[Bytes]:
    return dataset.load_images(dataset.classes + dataset.unknown_count)


def generate_squares(dataset: Dataset) -> list[Bytes]:
    return dataset.load_images(dataset.classes + dataset.unknown_count, (400, 400))


def generate_strips(dataset: Dataset) -> list[Bytes]:
    return dataset.load_images(dataset.classes + dataset.unknown_count, (480, 80))


def generate_logos(dataset: Dataset) -> list[Bytes]:
    return [
        objects.generate_logo(seed)
        for seed in dataset.generate_seeds(dataset.classes + dataset.unknown_count)
    ]


def generate_labels(dataset: Dataset) -> list[Bytes]:
    return [
        objects.generate_label(seed)
        for seed in dataset.generate_seeds(dataset.classes + dataset.unknown_count)
    ]


def generate_parts(dataset: Dataset) -> list[Bytes]:
    """Half of the unknown objects are left-hand versions of enrolled parts."""
    parts = [
        objects.generate_part(seed)
        for seed in dataset.generate_seeds(dataset.classes + dataset.unknown_count // 2)
    ]
    return parts + [part[::-1].copy() for part in parts[: dataset.unknown_count // 2]]


def generate_colourways(dataset: Dataset) -> list[Bytes]:
    """Colourful designs with their hues rotated in steps of 60°."""
    designs = sorted(generate_pictures(dataset), key=lambda image: -image.std(axis=2).mean())
    return _generate_variants(dataset, designs, lambda design, variant: _rotate_hue(design, variant / 6))


def generate_cards(dataset: Dataset) -> list[Bytes]:
    """Cards that share everything but one character."""
    return _generate_variants(
        dataset,
        dataset.generate_seeds(dataset.classes),
        lambda seed, n: objects.generate_card(seed, "A2K7Q5"[n]),
    )


def generate_editions(dataset: Dataset) -> list[Bytes]:
    """Images that share everything but the letter on a sticker."""
    return _generate_variants(
        dataset, generate_pictures(dataset), lambda design, variant: _add_sticker(design, "RF3G4T"[variant])
    )


def build_shared_background_scenario(dataset: Dataset) -> Scenario:
    """One cluttered background in every image. A tenth of the unknown queries show only that background."""
    background = dataset.load_background((520, 400))
    camera = Snapshot(lambda size, _: background, frame=(520, 400))
    scenario = define_scenario(generate_pictures, camera, camera, shots=2)(dataset)
    scenario.unknown_queries[::10] = [
        cameras.simulate_camera_jpeg(background, dataset.rng) for _ in scenario.unknown_queries[::10]
    ]
    return scenario


def build_turntable_scenario(dataset: Dataset) -> Scenario:
    """Non-planar objects, enrolled from eight evenly spaced views. A quarter of them are not enrolled."""
    if dataset.views is None:
        raise SystemExit("The turntable case needs --views.")
    views: dict[str, list[bytes]] = {}
    for path in sorted(dataset.views.glob("*__*.png"), key=lambda path: (len(path.name), path.name)):
        views.setdefault(path.name.partition("__")[0], []).append(path.read_bytes())
    names = dataset.rng.permutation(list(views)).tolist()
    unknown, known = names[: len(names) // 4], names[len(names) // 4 :][: dataset.classes]
    scenario = Scenario([], [], [file for name in unknown for file in views[name]])
    for name in known:
        count = len(views[name])
        enrolled = set((np.arange(8) * count // 8 + dataset.rng.integers(count)) % count)
        scenario.examples.extend((name, views[name][index]) for index in sorted(enrolled))
        scenario.queries.extend(
            (name, Sample(views[name][index])) for index in range(count) if index not in enrolled
        )
    return scenario


def _generate_variants[Design](
    dataset: Dataset, designs: Sequence[Design], make: Callable[[Design, int], Bytes]
) -> list[Bytes]:
    used = designs[: -(-dataset.classes // _KNOWN_VARIANTS)]
    known = [make(design, variant) for design in used for variant in range(_KNOWN_VARIANTS)]
    unknown = [make(design, _KNOWN_VARIANTS + extra) for design in used for extra in range(_UNKNOWN_VARIANTS)]
    return known[: dataset.classes] + unknown


def _rotate_hue(image: Bytes, turns: float) -> Bytes:
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += np.uint8(256 * turns)
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL), np.uint8)


def _add_sticker(design: Bytes, letter: str) -> Bytes:
    image, side = design.copy(), int(0.28 * np.sqrt(design[..., 0].size))
    box = image.shape[1] - side - 14, image.shape[0] - side - 14, side, side
    cv2.rectangle(image, box, (250, 222, 90), cv2.FILLED)
    primitives.draw_text(image, letter, box, objects.INK)
    return image


def _define_noise_scenario(sigma: float) -> ScenarioBuilder:
    return define_scenario(
        generate_squares,
        cameras.build_noisy_grey_camera(sigma),
        cameras.build_noisy_grey_camera(sigma),
        shots=5,
    )


_CLUTTER = Snapshot(cameras.render_cluttered_background, tilt=0.12)

SCENARIOS: dict[str, ScenarioBuilder] = {
    **{f"noise-{sigma}": _define_noise_scenario(sigma) for sigma in (0, 0.1, 0.3, 0.5)},
    "one-shot": define_scenario(
        generate_pictures, cameras.build_noisy_grey_camera(0.3, (480, 400)), cameras.render_grey_scan
    ),
    "tabletop": define_scenario(generate_pictures, Snapshot()),
    "snapshots": define_scenario(generate_pictures, Snapshot(), Snapshot(stretch=1.2)),
    "logos": define_scenario(generate_logos, Snapshot(cameras.render_paper_background), outlined=False),
    "labels": define_scenario(generate_labels, Snapshot()),
    "colourways": define_scenario(generate_colourways, Snapshot()),
    "cards": define_scenario(generate_cards, Snapshot()),
    "editions": define_scenario(generate_editions, Snapshot()),
    "parts": define_scenario(
        generate_parts, Snapshot(cameras.render_paper_background, tilt=0.03), outlined=False
    ),
    "small": define_scenario(generate_pictures, Snapshot(frame=(800, 600), fill=(0.18, 0.3))),
    "tiny": define_scenario(generate_pictures, Snapshot(frame=(96, 96), fill=(0.5, 0.5), stretch=1.3)),
    "thin": define_scenario(generate_strips, Snapshot(frame=(640, 480))),
    "shadows": define_scenario(generate_pictures, Snapshot(fill=(0.55, 0.8), shadow=True)),
    "specks": define_scenario(
        generate_pictures, Snapshot(cameras.render_speckled_background, fill=(0.5, 0.8))
    ),
    "at-border": define_scenario(generate_pictures, Snapshot(fill=(1.0, 1.25))),
    "large": define_scenario(generate_pictures, Snapshot(frame=(2400, 1800), fill=(0.4, 0.9))),
    "turntable": build_turntable_scenario,
    "clutter": define_scenario(generate_pictures, _CLUTTER),
    "small-clutter": define_scenario(
        generate_pictures,
        Snapshot(cameras.render_cluttered_background, frame=(640, 640), fill=(0.25, 0.25), stretch=1.3),
    ),
    "occluded": define_scenario(generate_pictures, Snapshot(cameras.render_cluttered_background, hidden=0.3)),
    "perspective": define_scenario(
        generate_pictures, Snapshot(cameras.render_cluttered_background, stretch=1.5, tilt=0.45)
    ),
    "cards-clutter": define_scenario(generate_cards, _CLUTTER),
    "editions-clutter": define_scenario(generate_editions, _CLUTTER),
    "shared-background": build_shared_background_scenario,
}
