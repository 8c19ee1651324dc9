"""Real photographs of flat scenes from other viewpoints, enrolled among 100 other images.

    python -m benchmarks.accuracy.viewpoints SEQUENCES --photos DIRECTORY

SEQUENCES has a directory for each sequence in the layout of the Visual Geometry Group's affine data set:
`img1` is enrolled, `img2` and later are queries, and `H1toNp` maps `img1` onto `imgN`. The outline's error
is a fraction of the query's diagonal.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import cli
from benchmarks.common.baselines import Prediction
from benchmarks.common.datasets import Dataset, read_rgb
from service.numeric.geometry import transform_points
from service.numeric.types import Floats
from service.samples.augmentation import encode_image, get_corners, get_size

TOLERANCE = 0.02


class Viewpoint(NamedTuple):
    label: str
    path: Path
    outline: Floats
    diagonal: float


def read_sequences(directory: Path) -> tuple[list[tuple[str, bytes]], list[Viewpoint]]:
    """Each sequence's first image, and its other views."""
    examples, viewpoints = [], []
    for first in sorted(directory.glob("*/img1.*")):
        label, corners = first.parent.name, get_corners(read_rgb(first))
        examples.append((label, first.read_bytes()))
        for path in sorted(first.parent.glob("img[2-9].*")):
            truth = np.loadtxt(path.with_name(f"H1to{path.stem[-1]}p"))
            viewpoints.append(
                Viewpoint(label, path, transform_points(truth, corners), np.hypot(*get_size(read_rgb(path))))
            )
    return examples, viewpoints


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("sequences", type=Path)
    parser.add_argument(
        "--who",
        nargs="+",
        default=["service", "sift-homography"],
        choices=[*cli.SERVICE_RECOGNISERS, *cli.BASELINES],
    )
    parser.add_argument("--others", type=int, default=100)
    options = parser.parse_args()
    examples, viewpoints = read_sequences(options.sequences)
    others = Dataset(options.photos).load_images(options.others)
    examples += [(f"other-{number}", encode_image(image)) for number, image in enumerate(others)]

    columns = []
    for who in options.who:
        with cli.open_recogniser(who) as recogniser:
            recogniser.enrol(examples)
            columns.append(
                _format_column([(view, recogniser.classify(view.path.read_bytes())) for view in viewpoints])
            )
    names = [f"{view.label}/{view.path.stem}" for view in viewpoints]
    cli.print_header("View", *options.who)
    for row in zip([*names, "Accepted", f"Accepted within {TOLERANCE:.0%}"], *columns, strict=True):
        cli.print_row(row)


def _format_column(predictions: list[tuple[Viewpoint, Prediction]]) -> list[str]:
    cells, errors = [], []
    for view, prediction in predictions:
        if prediction.label == view.label:
            errors.append(cli.compute_outline_error(prediction.outline, view.outline) / view.diagonal)
            cells.append(f"{errors[-1]:.2%}")
        else:
            cells.append("wrong" if prediction.label else "unknown")
    close = sum(error <= TOLERANCE for error in errors)
    return [*cells, f"{len(errors)} of {len(predictions)}", f"{close} of {len(predictions)}"]


if __name__ == "__main__":
    main()
