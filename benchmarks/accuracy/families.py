"""Generated labels and cards that differ only in a printed code, beside 100 unrelated classes.

python -m benchmarks.accuracy.families --sizes 1000 10000
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from benchmarks.accuracy.cameras import Snapshot
from benchmarks.accuracy.photographs import COLUMNS, score_image_set
from benchmarks.common import cli
from benchmarks.common.datasets import Dataset
from benchmarks.common.manifest import ImageSet, Query
from service.numeric.types import Bytes
from service.samples import objects
from service.samples.augmentation import encode_image
from service.samples.primitives import draw_text

QUERY_COUNT, UNRELATED_COUNT = 200, 100
CODE_COUNT = 100_000
DESIGNS: dict[
    str, tuple[Callable[[int], Bytes], tuple[int, int, int, int]]
] = {  # each with its generator, and the box of its code
    "cards": (objects.generate_card, (16, 332, 268, 72)),
    "labels": (objects.generate_label, (222, 180, 240, 72)),
}


def draw_code(design: Bytes, box: tuple[int, int, int, int], code: int) -> Bytes:
    image = design.copy()
    cv2.rectangle(image, box, objects.PAPER, cv2.FILLED)
    draw_text(image, f"{code:05}", box, objects.INK, 700)
    return image


def build_image_set(name: str, generate: Callable[[int], Bytes], class_count: int) -> ImageSet:
    """Half of the queries are enrolled. Each of the others differs from an enrolled number in one digit."""
    dataset, camera = Dataset(), Snapshot(frame=(640, 640), stretch=1.3)
    numbers = dataset.rng.permutation(CODE_COUNT)[:class_count].tolist()
    enrolled, queries = set(numbers), []
    for number in dataset.rng.choice(numbers, QUERY_COUNT).tolist():
        other = number
        while other in enrolled:
            power = 10 ** int(dataset.rng.integers(5))
            other = number + (int(dataset.rng.integers(10)) - number // power % 10) * power
        queries += [
            Query([str(number)], camera(generate(number), dataset).file),
            Query([], camera(generate(other), dataset).file),
        ]
    return ImageSet(
        name, [(str(number), encode_image(generate(number), ".jpg")) for number in numbers], queries
    )


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000])
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--who", default="service", choices=cli.SERVICE_RECOGNISERS)
    options = parser.parse_args()
    cli.print_header("Set", "Classes", *COLUMNS, "Time over unrelated")
    with cli.open_service_recogniser(options.who) as recogniser:
        for name in options.designs:
            generate, box = DESIGNS[name]
            generate_member: Callable[[int], Bytes] = partial(draw_code, generate(0), box)
            baseline_seconds = None
            for title, factory, size in [
                ("unrelated", generate, UNRELATED_COUNT),
                *(("family", generate_member, each) for each in options.sizes),
            ]:
                image_set = build_image_set(f"{name}, {title}", factory, size)
                recogniser.enrol(image_set.examples)
                score = score_image_set(recogniser, image_set)
                seconds = float(np.median(score.enrolled_seconds))
                baseline_seconds = baseline_seconds or seconds
                cli.print_row(
                    [image_set.name, size, *score.format_cells(), f"{seconds / baseline_seconds:.1f}×"]
                )


if __name__ == "__main__":
    main()
