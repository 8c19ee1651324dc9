"""Times each feature through HTTP, the Python client and the command line, on a small and a large input."""

import os
import subprocess
import sys
from collections.abc import Sequence

import numpy as np

from benchmarks.common import cli
from benchmarks.common.server import UME
from benchmarks.speed.bench import Bench
from benchmarks.speed.feature_workloads import Action, Feature, FeatureWorkloads
from benchmarks.speed.measure import decode_with_pillow, format_seconds, measure_seconds
from ume_client import Client

_MAX_SAMPLE_COUNT = 15
_SAMPLING_SECONDS = 0.5  # of one cell: an action is repeated until it has taken this long
_PYTHON_START_SAMPLE_COUNT = 5


def print_table(bench: Bench) -> None:
    with Client(str(bench.http.base_url)) as ume:
        timer = _FeatureTimer(bench, ume.url)
        cli.print_header("Feature", "Floor", "HTTP", "Client", "Command line")
        for feature in FeatureWorkloads(bench, ume).generate_features():
            cli.print_row([feature.name, *timer.measure_feature(feature)])
    print(
        "\nThe floor is one empty request and Pillow's decoding of the images. For the command line it also "
        f"holds {format_seconds(timer.python_start_seconds)} to start Python and import httpx, from bytecode."
    )


class _FeatureTimer:
    def __init__(self, bench: Bench, url: str) -> None:
        self._bench, self._url = bench, url
        # An installation has bytecode. Without it, compiling the imports would be half of a command's time.
        self._environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(bench.directory / "bytecode"),
        }
        self._run_process([sys.executable, "-c", "import cli.commands.evaluate, cli.commands.recognise"])
        self._run_process([*UME, "collections", "--url", url])
        command = [sys.executable, "-c", "import httpx"]
        samples = [measure_seconds(self._run_process, command) for _ in range(_PYTHON_START_SAMPLE_COUNT)]
        self.python_start_seconds = float(np.median(samples))

    def measure_feature(self, feature: Feature) -> list[str]:
        def run_floor_workload() -> None:
            self._bench.http.get("/healthz").raise_for_status()
            for file in feature.images:
                decode_with_pillow(file)

        floor = self._measure_median(run_floor_workload)
        cells = [self._format_cell(action, floor) for action in (feature.http, feature.client)]
        command_cell = ""
        if build_arguments := feature.command:
            command_cell = self._format_cell(
                lambda: self._run_process([*UME, *build_arguments(), "--url", self._url]),
                floor + self.python_start_seconds,
            )
        return [format_seconds(floor), *cells, command_cell]

    def _format_cell(self, action: Action, floor: float) -> str:
        seconds = self._measure_median(action)
        return f"{format_seconds(seconds)} ({seconds / floor:.1f}×)"

    def _measure_median(self, action: Action) -> float:
        samples: list[float] = []
        while len(samples) < self._bench.select_size(_MAX_SAMPLE_COUNT) and sum(samples) < _SAMPLING_SECONDS:
            samples.append(measure_seconds(action))
        return float(np.median(samples))

    def _run_process(self, command: Sequence[str]) -> None:
        subprocess.run(command, check=True, capture_output=True, env=self._environment)
