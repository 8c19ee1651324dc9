"""Time and memory as a collection grows."""

from collections.abc import Callable, Iterator

import numpy as np
import redis

from benchmarks.accuracy.scenarios import SCENARIOS
from benchmarks.common.adapters import HttpRecogniser
from benchmarks.common.server import RunningServer
from benchmarks.speed.bench import Bench, find_api_processes, get_query_files
from benchmarks.speed.measure import Row, build_cost_row, format_seconds, measure_medians, measure_seconds
from cli.server.redis_server import run_private_redis
from service.numeric.types import Bytes
from service.samples import objects
from service.samples.augmentation import encode_image, render_view

_CHUNK = 2000
_QUERIES = 600


def measure_many_classes(bench: Bench) -> Iterator[Row]:
    """Distinct 128×128 images, one a class, with the scene search off."""
    sizes = {300: 1.5, 1000: 4.0} if bench.quick else {10_000: 1.5, 100_000: 4.0}
    max_class_count, few_queries = max(sizes), _tile_queries(100, bench)
    with run_private_redis(bench.directory / "many") as store:
        with bench.start_server("--workers", "0", UME_REDIS_URL=store.url) as (server, http):
            small_collection, large_collection = (
                HttpRecogniser(http, scene_search=False),
                HttpRecogniser(http, scene_search=False),
            )
            small_collection.enrol(_generate_examples(objects.generate_tile, range(100)))
            large_collection.enrol([])
            for enrolled, size in zip([0, *sizes], sizes, strict=False):
                _enrol_in_chunks(large_collection, objects.generate_tile, range(enrolled, size))
                queries = _tile_queries(size, bench)
                accuracy = np.mean(
                    [large_collection.classify(file).nearest == label for label, file in queries]
                )
                service_seconds, baseline_seconds = measure_medians(
                    (large_collection.classify, [file for _, file in queries]),
                    (small_collection.classify, [file for _, file in few_queries]),
                )
                yield build_cost_row(
                    f"`classify` among {size:,} classes",
                    service_seconds,
                    "100 classes",
                    baseline_seconds,
                    sizes[size],
                )
                yield Row(
                    f"Top-1 among {size:,} classes, σ = 0.1", "", "", 100 * float(accuracy), "%", minimum=99
                )
            yield _build_memory_row(
                f"API process at {max_class_count:,} classes",
                _get_resident_memory(server),
                max_class_count,
                1,
            )
        with redis.Redis.from_url(store.url) as connection:
            yield _build_memory_row(
                f"Redis at {max_class_count:,} classes",
                connection.info("memory")["used_memory_rss"],
                max_class_count,
                4,
            )
        with bench.start_server("--workers", "0", UME_REDIS_URL=store.url) as (server, large_collection.http):
            seconds = server.seconds_to_ready + measure_seconds(large_collection.classify, few_queries[0][1])
            beside = f"to ready: {format_seconds(server.seconds_to_ready)}"
            yield Row(
                f"Start to first answer at {max_class_count:,} classes",
                format_seconds(seconds),
                beside,
                seconds,
                " s",
                maximum=10,
            )


def measure_large_scene_search(bench: Bench) -> Iterator[Row]:
    """The clutter case, alone and among synthetic artwork that is never queried."""
    scenario, max_class_count = SCENARIOS["clutter"](bench.create_dataset()), 200 if bench.quick else 10_000
    known, files = len(scenario.examples), get_query_files(scenario)
    with bench.start_server("--workers", "0") as (server, http):
        small_collection, large_collection = HttpRecogniser(http), HttpRecogniser(http)
        small_collection.enrol(scenario.examples)
        small_collection.classify(files[0])
        before = _get_resident_memory(server)
        large_collection.enrol(scenario.examples)
        _enrol_in_chunks(
            large_collection, objects.generate_artwork, range(10**9, 10**9 + max_class_count - known)
        )
        accepted = [
            np.mean([item.classify(sample.file).label == label for label, sample in scenario.queries])
            for item in (large_collection, small_collection)
        ]
        service_seconds, baseline_seconds = measure_medians(
            (large_collection.classify, files), (small_collection.classify, files)
        )
        yield build_cost_row(
            f"Scene search among {max_class_count:,} classes",
            service_seconds,
            f"{known} classes",
            baseline_seconds,
            3,
        )
        yield Row(
            "Accepted in that search",
            "",
            f"{known} classes: {accepted[1]:.1%}",
            100 * float(accepted[0]),
            "%",
        )
        yield _build_memory_row(
            f"Growth of the API process for {max_class_count:,} classes",
            _get_resident_memory(server) - before,
            max_class_count,
            2,
        )

        def enrol_and_classify(service: HttpRecogniser, seed: int) -> None:
            service.add(_generate_examples(objects.generate_artwork, range(seed, seed + 1)))
            service.classify(files[0])

        seeds = range(2 * 10**9, 2 * 10**9 + 15)
        service_seconds, baseline_seconds = measure_medians(
            (lambda seed: enrol_and_classify(large_collection, seed), seeds),
            (lambda seed: enrol_and_classify(small_collection, seed), seeds),
        )
        yield build_cost_row(
            f"One more example and a search, {max_class_count:,} classes",
            service_seconds,
            f"{known} classes",
            baseline_seconds,
        )


def _generate_examples(generate: Callable[[int], Bytes], seeds: range) -> list[tuple[str, bytes]]:
    return [(f"made-{seed}", encode_image(generate(seed))) for seed in seeds]


def _enrol_in_chunks(service: HttpRecogniser, generate: Callable[[int], Bytes], seeds: range) -> None:
    for start in range(0, len(seeds), _CHUNK):
        service.add(_generate_examples(generate, seeds[start : start + _CHUNK]))


def _tile_queries(classes: int, bench: Bench) -> list[tuple[str, bytes]]:
    rng = np.random.default_rng(classes)
    return [
        (
            f"made-{seed}",
            encode_image(render_view(objects.generate_tile(seed), rng, frame=(200, 200), sigma=0.1).pixels),
        )
        for seed in rng.integers(classes, size=bench.select_size(_QUERIES)).tolist()
    ]


def _get_resident_memory(server: RunningServer) -> int:
    return max(api.memory_info().rss for api in find_api_processes(server))


def _build_memory_row(work: str, used: int, classes: int, max_gigabytes: float) -> Row:
    return Row(
        work,
        f"{used / 1e6:,.0f} MB",
        f"{used / classes / 1e3:.1f} kB a class",
        used / 1e9,
        " GB",
        max_gigabytes,
    )
