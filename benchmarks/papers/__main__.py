"""Every figure of docs/studies.md and docs/papers.md, as Markdown, and the plots in docs/images.

python -m benchmarks.papers --views COIL-20 --photos PHOTOS [PART ...]
"""

import io
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.common.cli import build_parser, print_header, print_row
from benchmarks.common.datasets import read_rgb
from benchmarks.common.server import run_server
from benchmarks.papers import grid
from benchmarks.speed.measure import measure_seconds
from service.samples.augmentation import add_noise, encode_image
from service.studies.report import figures
from ume_client import Client, Upload
from ume_client.schemas.jobs import ComparisonResult, Job, JobKind, RobustnessResult

IMAGES = Path(__file__).parents[2] / "docs" / "images"
_NAME = "study"

Files = Iterable[tuple[str, bytes]]


class Stack(NamedTuple):
    ume: Client
    worker: psutil.Process

    def enrol(self, files: Files) -> None:
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as writer:
            for name, file in files:
                writer.writestr(name, file)
        self.ume.collection(_NAME).enrol(Upload("examples.zip", archive.getvalue()))

    def run(self, kind: JobKind, **parameters: object) -> Job:
        return self.ume.jobs.wait(self.ume.jobs.start(kind, _NAME, **parameters).id)

    def run_timed(self, title: str, kind: JobKind, **parameters: object) -> Job:
        """Print the job's time, and the worker's CPU time and greatest memory."""
        memory: list[int] = []
        cpu, started = sum(self.worker.cpu_times()[:2]), time.perf_counter()
        job = self.ume.jobs.start(kind, _NAME, **parameters)
        job = self.ume.jobs.wait(job.id, on_progress=lambda _: memory.append(self.worker.memory_info().rss))
        cpu, seconds = sum(self.worker.cpu_times()[:2]) - cpu, time.perf_counter() - started
        print(f"\n{title}: {seconds:.0f} s, {cpu:.0f} CPU s, {max(memory) / 1e9:.2f} GB in the worker\n")
        return job


@contextmanager
def run_single_worker_stack(files: Files) -> Iterator[Stack]:
    """A server with the files enrolled, whose worker has compiled and loaded its kernels."""
    with (
        tempfile.TemporaryDirectory() as directory,
        run_server(Path(directory)) as server,
        Client(server.url) as ume,
    ):
        (worker,) = (
            item for item in psutil.Process(server.pid).children() if "worker" in " ".join(item.cmdline())
        )
        stack = Stack(ume, worker)
        ume.create_collection(_NAME, method="plain")
        stack.enrol(files)
        stack.run("robustness", runs=1, sigmas=[0, 0.5])
        yield stack


def read_files(directory: Path) -> Files:
    return ((path.name, path.read_bytes()) for path in sorted(directory.iterdir()))


def measure_comparison_job(views: Path) -> None:
    """The default comparison, and classification beside it."""
    with run_single_worker_stack(read_files(views)) as stack:
        query = next(iter(read_files(views)))[1]
        idle = _measure_latencies(stack, query, lambda: time.sleep(3))
        busy = _measure_latencies(stack, query, lambda: stack.run("comparison"))
        result = stack.run_timed("The default comparison", "comparison").result
    assert isinstance(result, ComparisonResult)
    print(f"classify, median and 99th percentile: idle {idle} ms, during a job {busy} ms\n")
    print(*result.summary, "", sep="\n")
    columns = ("validation_score", "accepted", "wrong", "accuracy", "deformed_accuracy", "strangers_accepted")
    print_header("Finalist", *columns)
    for finalist in result.finalists:
        print_row([finalist.name, *(f"{getattr(finalist, column):.1%}" for column in columns)])
    (IMAGES / "studies-dimensions.png").write_bytes(figures.plot_dimension_curves(result.cells))


def _measure_latencies(stack: Stack, query: bytes, background_work: Callable[[], object]) -> str:
    other, seconds = threading.Thread(target=background_work), []
    other.start()
    while other.is_alive():
        seconds.append(measure_seconds(stack.ume.collection(_NAME).classify, query))
        time.sleep(0.02)
    return "{:.1f} and {:.1f}".format(*np.quantile(seconds, [0.5, 0.99]) * 1000)


def measure_scaling(views: Path) -> None:
    """Ten noisy copies of each view: as more views of each class, then as more classes."""
    rng = np.random.default_rng(0)
    greys = [(path.name, read_rgb(path)[..., 0]) for path in sorted(views.iterdir())]
    for title, pattern in (("views", "{label}__{copy}-{view}"), ("classes", "{label}-{copy}__{view}")):
        files = (
            (pattern.format(label=label, view=view, copy=copy), encode_image(add_noise(grey, 0.01, rng)))
            for copy in range(10)
            for name, grey in greys
            for label, view in [name.split("__")]
        )
        with run_single_worker_stack(files) as stack:
            stack.run_timed(f"The default comparison with ten times the {title}", "comparison")


def measure_robustness(photos: Path) -> None:
    """The first paper's protocol."""
    with run_single_worker_stack(read_files(photos)) as stack:
        result = stack.run_timed("The paper preset", "robustness", preset="paper").result
    assert isinstance(result, RobustnessResult)
    print(*result.summary, "", sep="\n")
    rows: dict[tuple[str, int | None], list[str]] = {}
    for point in result.points:
        rows.setdefault((point.classifier, point.levels), []).append(f"{point.accuracy:.1%}")
    print_header(
        "Classifier", "M", *(f"σ = {sigma:g}" for sigma in sorted({item.sigma for item in result.points}))
    )
    for key, cells in rows.items():
        print_row([*key, *cells])
    (IMAGES / "studies-noise.png").write_bytes(figures.plot_noise_curves(result.points, 50))
    (IMAGES / "studies-levels.png").write_bytes(figures.plot_level_curves(result.points))


_PARTS: dict[str, Callable[[Path], None]] = {
    "accuracy": grid.measure_accuracy,
    "tables": grid.print_tables,
    "speed": grid.measure_speed,
    "job": measure_comparison_job,
    "scale": measure_scaling,
    "robustness": measure_robustness,
}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--views", type=Path, help="a directory of turntable views named LABEL__VIEW.png")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(_PARTS)} (default: all)")
    options = parser.parse_args()
    IMAGES.mkdir(exist_ok=True)
    for part in options.parts or _PARTS:
        option = "photos" if part == "robustness" else "views"
        if part not in _PARTS or getattr(options, option) is None:
            parser.error(f"{part} needs --{option}" if part in _PARTS else f"there is no part named {part}")
        print(f"\n## {part}\n", flush=True)
        _PARTS[part](getattr(options, option))


if __name__ == "__main__":
    main()
