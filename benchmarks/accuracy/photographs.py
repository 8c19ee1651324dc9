"""The service beside SIFT, on directories of photographs in the format of benchmarks/common/manifest.py.

    python -m benchmarks.accuracy.photographs DIRECTORY... --who service sift-ratio

For a `detect` set, "accepted" is the recall of each image's distinct labels, and "wrong" counts false labels.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import cli
from benchmarks.common.baselines import Recogniser
from benchmarks.common.manifest import ImageSet, load_image_set

COLUMNS = "top-1", "accepted", "wrong", "false accepts", "median ms", "unknown, ms"


@dataclass
class SetScore:
    expected_count: int = 0
    top1_count: int = 0
    accepted_count: int = 0
    wrong_count: int = 0
    false_accept_count: int = 0
    enrolled_seconds: list[float] = field(default_factory=list)
    unknown_seconds: list[float] = field(default_factory=list)

    def format_cells(self) -> list[str]:
        return [
            f"{self.top1_count / self.expected_count:.1%}" if self.top1_count else "",
            f"{self.accepted_count / self.expected_count:.1%} of {self.expected_count}",
            str(self.wrong_count),
            f"{self.false_accept_count} of {len(self.unknown_seconds)}" if self.unknown_seconds else "",
            *(
                f"{1000 * np.median(each):.0f}" if each else ""
                for each in (self.enrolled_seconds, self.unknown_seconds)
            ),
        ]


def score_image_set(recogniser: Recogniser, image_set: ImageSet) -> SetScore:
    """The recogniser must already hold the set's examples."""
    score = SetScore()
    run_query: Callable[[bytes], Any] = getattr(recogniser, image_set.task)
    for labels, file in image_set.queries:
        started = time.perf_counter()
        result = run_query(file)
        (score.enrolled_seconds if labels else score.unknown_seconds).append(time.perf_counter() - started)
        if image_set.task == "detect":
            detected = {each.label for each in result}
            score.expected_count += len(set(labels))
            score.accepted_count += len(detected & set(labels))
            score.wrong_count += len(detected - set(labels))
        elif labels:
            score.expected_count += 1
            score.top1_count += result.nearest in labels
            score.accepted_count += result.label in labels
            score.wrong_count += result.label not in (None, *labels)
        else:
            score.false_accept_count += result.label is not None
    return score


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIRECTORY")
    parser.add_argument(
        "--who",
        nargs="+",
        default=["service", "sift-ratio"],
        choices=[*cli.SERVICE_RECOGNISERS, *cli.BASELINES],
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        recognisers = {who: stack.enter_context(cli.open_recogniser(who)) for who in options.who}
        cli.print_header("Set", "Method", *COLUMNS)
        for image_set in map(load_image_set, options.directories):
            for who, recogniser in recognisers.items():
                if hasattr(recogniser, image_set.task):
                    recogniser.enrol(image_set.examples)
                    cli.print_row(
                        [image_set.name, who, *score_image_set(recogniser, image_set).format_cells()]
                    )


if __name__ == "__main__":
    main()
