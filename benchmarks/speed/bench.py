"""The servers and workloads that several rows share. Each is made when it is first needed."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.accuracy.cameras import Snapshot
from benchmarks.accuracy.scenarios import SCENARIOS, Scenario
from benchmarks.common.adapters import HttpRecogniser, create_client
from benchmarks.common.baselines import SiftBaseline
from benchmarks.common.datasets import Dataset
from benchmarks.common.server import RunningServer, run_server
from service.imaging.luma import convert_to_grey
from service.samples import objects
from service.samples.augmentation import encode_image, render_view


@dataclass
class Bench:
    photos: Path | None
    views: Path | None
    quick: bool
    directory: Path
    stack: ExitStack

    def select_size(self, full: int) -> int:
        """A workload's size: a tenth in a quick run."""
        return max(3, full // 10) if self.quick else full

    def create_dataset(self) -> Dataset:
        return Dataset(self.photos, classes=self.select_size(100))

    @contextmanager
    def start_server(self, *options: str, **environment: str) -> Iterator[tuple[RunningServer, httpx.Client]]:
        with (
            tempfile.TemporaryDirectory(dir=self.directory) as directory,
            run_server(Path(directory), *options, environment=environment) as server,
            create_client(server.url) as http,
        ):
            yield server, http

    @cached_property
    def http(self) -> httpx.Client:
        return self.stack.enter_context(self.start_server())[1]

    def enrol_scenario(self, scenario: Scenario, **settings: object) -> HttpRecogniser:
        service = HttpRecogniser(self.http, **settings)
        service.enrol(scenario.examples)
        return service

    @cached_property
    def noise(self) -> Scenario:
        """Five 400×400 grey examples a class, with noise of σ = 0.1."""
        return SCENARIOS["noise-0.1"](self.create_dataset())

    @cached_property
    def noise_service(self) -> HttpRecogniser:
        return self.enrol_scenario(self.noise)

    @cached_property
    def noise_sift(self) -> SiftBaseline:
        sift = SiftBaseline()
        sift.enrol(self.noise.examples)
        return sift

    @cached_property
    def photo(self) -> tuple[bytes, bytes]:
        """An example, and a 12-megapixel JPEG of it on a table."""
        dataset = self.create_dataset()
        (image,) = dataset.load_images(1, (480, 320))
        return encode_image(image), Snapshot(frame=(4000, 3000))(image, dataset).file

    @cached_property
    def small_views(self) -> list[tuple[str, bytes]]:
        """72 grey 128×128 views of each of 20 objects."""
        if self.views is not None:
            paths = sorted(self.views.glob("*__*.png"))[: 216 if self.quick else None]
            return [(path.name.partition("__")[0], path.read_bytes()) for path in paths]
        rng = np.random.default_rng(0)
        greys = [convert_to_grey(objects.generate_artwork(seed, (128, 128))) for seed in range(20)]
        return [
            (f"object-{number}", encode_image(render_view(grey, rng, frame=(128, 128), stretch=1.3).pixels))
            for number, grey in enumerate(greys[: self.select_size(20)])
            for _ in range(72)
        ]


def get_query_files(scenario: Scenario) -> list[bytes]:
    return [sample.file for _, sample in scenario.queries]


def find_api_processes(server: RunningServer) -> list[psutil.Process]:
    children = psutil.Process(server.pid).children()
    return [child for child in children if "cli.server.api_process" in child.cmdline()]
