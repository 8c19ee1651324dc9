"""Timing, and the rows that report it."""

import io
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

Workload = tuple[Callable[[Any], object], Sequence[Any]]  # a function, and the inputs to time it on

_ROUNDS = 3


class Row(NamedTuple):
    work: str
    measured: str
    reference: str
    figure: float
    unit: str = "×"
    maximum: float | None = None
    minimum: float | None = None

    def format_cells(self, *, check_target: bool) -> list[str]:
        target, met = "", None
        if self.maximum is not None:
            target, met = f"≤ {self.maximum:g}{self.unit}", self.figure <= self.maximum
        elif self.minimum is not None:
            target, met = f"≥ {self.minimum:g}{self.unit}", self.figure >= self.minimum
        result = "" if met is None or not check_target else "met" if met else "**missed**"
        return [self.work, self.measured, self.reference, f"{self.figure:.2f}{self.unit}", target, result]


def build_cost_row(
    work: str, seconds: float, baseline: str, baseline_seconds: float, maximum: float | None = None
) -> Row:
    """A row whose figure is the service's time over the baseline's."""
    return Row(
        work,
        format_seconds(seconds),
        f"{baseline}: {format_seconds(baseline_seconds)}",
        seconds / baseline_seconds,
        maximum=maximum,
    )


def build_speedup_row(
    work: str, seconds: float, baseline: str, baseline_seconds: float, minimum: float
) -> Row:
    """A row whose figure is the baseline's time over the service's."""
    reference = f"{baseline}: {format_seconds(baseline_seconds)}"
    return Row(
        work, format_seconds(seconds), reference, baseline_seconds / seconds, "× faster", minimum=minimum
    )


def format_seconds(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def measure_medians(*workloads: Workload) -> list[float]:
    """Return each workload's median seconds. They are interleaved, so that load changes affect all."""
    samples: list[list[float]] = [[] for _ in workloads]
    for round_index in range(_ROUNDS):
        for durations, (function, inputs) in zip(samples, workloads, strict=True):
            function(inputs[0])
            durations += [measure_seconds(function, item) for item in inputs[round_index::_ROUNDS]]
    return [float(np.median(durations)) for durations in samples]


def decode_with_pillow(file: bytes) -> None:
    """The floor of any work on an image."""
    Image.open(io.BytesIO(file)).load()
