"""Real photographs alone, and among 100,000 other classes with photographic detail, with default settings.

    python -m benchmarks.speed.catalogue SET... --photos PHOTOS --data-dir DIRECTORY

The other classes stay in DIRECTORY, so only the first run enrols them. That takes about an hour, and 10 GB.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import redis

from benchmarks.common import cli
from benchmarks.common.adapters import HttpRecogniser, create_client
from benchmarks.common.distractors import DistractorGenerator
from benchmarks.common.manifest import ImageSet, load_image_set
from benchmarks.common.server import RunningServer, run_server
from benchmarks.speed.bench import find_api_processes
from benchmarks.speed.measure import Row, build_cost_row, format_seconds
from cli.server.redis_server import run_private_redis
from service.store.keys import CollectionKeys

COLLECTION = "distractors"
CHUNK_SIZE = 1000
PROCESS_COUNT = 4
SETTLE_SECONDS = 12  # for the processes to move to the latest snapshot


class Outcome(NamedTuple):
    accepted_percent: float
    wrong_count: int
    false_accept_count: int
    known_seconds: float  # medians
    unknown_seconds: float


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET")
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--classes", type=int, default=100_000)
    options = parser.parse_args()
    image_sets = [load_image_set(each) for each in options.sets]
    with run_private_redis(options.data_dir) as store:
        with _start_api(options.data_dir, store.url) as (_, large):
            _enrol_catalogue(large, image_sets, options.photos, options.classes)
        cli.print_header("Work", "Measured", "Beside", "Figure", "Target", "Verdict")
        for row in _measure_catalogue(options.data_dir, store.url, image_sets):
            cli.print_row(row.format_cells(check_target=True))
    row = _measure_full_restart(options.data_dir, image_sets[0].queries[0].file)
    cli.print_row(row.format_cells(check_target=True))


@contextmanager
def _start_api(
    directory: Path, redis_url: str, process_count: int = PROCESS_COUNT
) -> Iterator[tuple[RunningServer, HttpRecogniser]]:
    environment = {"UME_REDIS_URL": redis_url, "UME_SNAPSHOT_DIRECTORY": str(directory / "snapshots")}
    options = "--workers", "0", "--processes", str(process_count)
    with (
        run_server(directory / "api", *options, environment=environment) as server,
        create_client(server.url) as http,
    ):
        yield server, HttpRecogniser(http, COLLECTION)


def _classify_when_loaded(http: httpx.Client, file: bytes) -> None:
    path = f"/v1/collections/{COLLECTION}/classify"
    while (response := http.post(path, content=file)).status_code == 503:
        time.sleep(0.1)
    response.raise_for_status()


def _enrol_catalogue(
    service: HttpRecogniser, image_sets: list[ImageSet], photos: Path | None, class_count: int
) -> None:
    """Enrol what is missing. The real examples come last, which is the worst position in the index."""
    service.http.put(service.path, json={}).raise_for_status()
    _classify_when_loaded(service.http, image_sets[0].queries[0].file)
    enrolled = service.http.get(f"{service.path}/classes", params={"search": "distractor-"}).json()["total"]
    if enrolled < class_count:
        generator = DistractorGenerator(photos)
        for start in range(enrolled, class_count, CHUNK_SIZE):
            service.add(generator.generate_examples(range(start, min(start + CHUNK_SIZE, class_count))))
    for image_set in image_sets:
        service.add(image_set.examples)
    time.sleep(SETTLE_SECONDS)


def _measure_catalogue(directory: Path, redis_url: str, image_sets: list[ImageSet]) -> Iterator[Row]:
    first_file = image_sets[0].queries[0].file
    shutil.rmtree(directory / "snapshots", ignore_errors=True)
    started = time.perf_counter()
    with _start_api(directory, redis_url) as (server, large):
        _classify_when_loaded(large.http, first_file)
        seconds = time.perf_counter() - started
        yield Row("API start to first answer, with no snapshot", format_seconds(seconds), "", seconds, " s")
        yield _measure_api_memory(server, image_sets, directory)
    started = time.perf_counter()
    with _start_api(directory, redis_url, process_count=1) as (_, large):
        _classify_when_loaded(large.http, first_file)
        seconds = time.perf_counter() - started
        yield Row(
            "Restart of one API process to first answer", format_seconds(seconds), "", seconds, " s", 10
        )
    with _start_api(directory, redis_url) as (server, large):
        for image_set in image_sets:
            yield from _compare_collections(large, image_set)
        yield _measure_api_memory(server, image_sets, directory)
    yield _measure_redis_memory(redis_url)


def _measure_full_restart(directory: Path, file: bytes) -> Row:
    started = time.perf_counter()
    with run_private_redis(directory):
        redis_seconds = time.perf_counter() - started
    started = time.perf_counter()
    with (
        run_server(directory / "api", "--data-dir", str(directory)) as server,
        create_client(server.url) as http,
    ):
        _classify_when_loaded(http, file)
        seconds = time.perf_counter() - started
    beside = f"Redis alone: {format_seconds(redis_seconds)}"
    return Row("Restart of `ume serve` to first answer", format_seconds(seconds), beside, seconds, " s", 10)


def _compare_collections(large: HttpRecogniser, image_set: ImageSet) -> Iterator[Row]:
    small = HttpRecogniser(large.http)
    small.enrol(image_set.examples)
    first_among, first_alone = _score_interleaved([large, small], image_set)  # fills the template cache
    among, alone = _score_interleaved([large, small], image_set)
    small.http.delete(small.path)
    name = f"`{image_set.name}`"
    yield Row(
        f"{name}: accepted, and wrong labels",
        f"{among.accepted_percent:.1f}%, {among.wrong_count}",
        f"alone: {alone.accepted_percent:.1f}%, {alone.wrong_count}",
        alone.accepted_percent - among.accepted_percent,
        " points less",
        1,
    )
    extra_count = among.false_accept_count - alone.false_accept_count
    yield Row(
        f"{name}: false accepts",
        str(among.false_accept_count),
        f"alone: {alone.false_accept_count}",
        extra_count,
        " more",
        1,
    )
    yield build_cost_row(
        f"{name}: the first query for an object",
        first_among.known_seconds,
        "alone",
        first_alone.known_seconds,
        2,
    )
    yield build_cost_row(f"{name}: an enrolled object", among.known_seconds, "alone", alone.known_seconds, 2)
    yield build_cost_row(
        f"{name}: an unknown object", among.unknown_seconds, "alone", alone.unknown_seconds, 2
    )


def _score_interleaved(services: list[HttpRecogniser], image_set: ImageSet) -> list[Outcome]:
    shape = len(services), len(image_set.queries)
    seconds, is_accepted, is_correct = np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, bool)
    for column, query in enumerate(image_set.queries):
        for row, service in enumerate(services):
            started = time.perf_counter()
            label = service.classify(query.file).label
            seconds[row, column] = time.perf_counter() - started
            is_accepted[row, column], is_correct[row, column] = label is not None, label in query.labels
    is_known = np.array([bool(query.labels) for query in image_set.queries])
    return [
        Outcome(
            100 * correct[is_known].mean(),
            int((accepted & ~correct)[is_known].sum()),
            int(accepted[~is_known].sum()),
            float(np.median(durations[is_known])),
            float(np.median(durations[~is_known])),
        )
        for durations, accepted, correct in zip(seconds, is_accepted, is_correct, strict=True)
    ]


def _measure_api_memory(server: RunningServer, image_sets: list[ImageSet], directory: Path) -> Row:
    """Count the whole snapshot, resident or not, and for each process the other memory of the largest."""
    for query in (query for each in image_sets for query in each.queries[::3]):
        with create_client(server.url) as http:  # a new connection may reach another process
            _classify_when_loaded(http, query.file)
    snapshot_bytes = sum(512 * path.stat().st_blocks for path in directory.glob("snapshots/*.snapshot"))
    other_bytes = [
        sum(each.anonymous if each.path.endswith(".snapshot") else each.pss for each in process.memory_maps())
        for process in find_api_processes(server)
    ]
    measured = f"{PROCESS_COUNT} × {max(other_bytes) / 1e6:,.0f} MB"
    total = (snapshot_bytes + PROCESS_COUNT * max(other_bytes)) / 1e9
    return Row(
        f"Memory of {PROCESS_COUNT} API processes",
        measured,
        f"and their snapshot: {snapshot_bytes / 1e6:,.0f} MB",
        total,
        " GB",
        3,
    )


def _measure_redis_memory(redis_url: str) -> Row:
    keys = CollectionKeys(COLLECTION)
    with redis.Redis.from_url(redis_url) as connection:
        used, count = connection.info("memory")["used_memory"], connection.hlen(keys.examples)
    return Row(
        f"Redis for each of {count:,} examples",
        f"{used / 1e6:,.0f} MB in all",
        "",
        used / count / 1e3,
        " kB",
        60,
    )


if __name__ == "__main__":
    main()
