"""What the benchmarks' commands share: options, the choice of recogniser, and Markdown tables."""

import argparse
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common.adapters import HttpRecogniser, InProcessRecogniser, run_temporary_service
from benchmarks.common.baselines import DinoBaseline, PaperBaseline, Recogniser, SiftBaseline
from benchmarks.common.sift_matching import SiftRatioBaseline
from service.numeric.types import Floats

SERVICE_RECOGNISERS = ("service", "in-process")
BASELINES: dict[str, Callable[[], Recogniser]] = {
    "sift": SiftBaseline,
    "sift-homography": lambda: SiftBaseline(perspective=True),
    "sift-ratio": SiftRatioBaseline,
    "paper": PaperBaseline,
    "dino": DinoBaseline,
}


def build_parser(description: str | None) -> argparse.ArgumentParser:
    """A benchmark's parser. From here on the process uses one thread, as a serving process does."""
    cv2.setNumThreads(1)
    threadpool_limits(1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and scratch data go too
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--photos", type=Path, help="a directory of 220 or more photographs (default: synthetic art)"
    )
    return parser


@contextmanager
def open_service_recogniser(who: str) -> Iterator[HttpRecogniser | InProcessRecogniser]:
    if who == "in-process":
        yield InProcessRecogniser()
    else:
        with run_temporary_service() as http:
            yield HttpRecogniser(http)


@contextmanager
def open_recogniser(who: str) -> Iterator[Recogniser]:
    if who in BASELINES:
        yield BASELINES[who]()
    else:
        with open_service_recogniser(who) as service:
            yield service


def compute_outline_error(found: Floats | None, truth: Floats) -> float:
    """The farthest that a corner of either polygon lies from the other's edge, in pixels."""
    if found is None:
        return float("inf")
    first, second = found.astype(np.float32), truth.astype(np.float32)
    pairs = (first, second), (second, first)
    return max(
        abs(cv2.pointPolygonTest(edge, point, True)) for edge, points in pairs for point in points.tolist()
    )


def print_header(*titles: str) -> None:
    print_row(titles)
    print("|" + "---|" * len(titles))


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
