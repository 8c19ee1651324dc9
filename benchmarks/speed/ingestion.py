"""Enrolling, importing and refitting 400×400 photographs, and what that does to queries meanwhile."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice

import numpy as np

from benchmarks.accuracy.scenarios import SCENARIOS
from benchmarks.common.adapters import HttpRecogniser, build_zip, create_client
from benchmarks.common.distractors import DistractorGenerator
from benchmarks.speed.bench import Bench, get_query_files
from benchmarks.speed.measure import Row, build_cost_row, measure_seconds
from ume_client import Client

EXAMPLE_COUNT = 400
QUERY_COUNT, CONTENTION_EXAMPLE_COUNT, ZIP_EXAMPLE_COUNT = 200, 1000, 100


def measure_ingestion(bench: Bench) -> Iterator[Row]:
    examples, cores = _generate_examples(bench, EXAMPLE_COUNT), sorted(os.sched_getaffinity(0))
    one_core = _measure_rates(bench, examples, cores[-1:])
    all_cores = _measure_rates(bench, examples, cores) if len(cores) > 1 else one_core
    for work, rate in all_cores.items():
        beside = f"one core: {one_core[work]:.0f} a second"
        yield Row(f"{work}, {len(cores)} cores", f"{rate:.0f} a second", beside, rate / one_core[work])


def measure_enrolment_contention(bench: Bench) -> Iterator[Row]:
    examples = _generate_examples(bench, CONTENTION_EXAMPLE_COUNT)
    clutter = SCENARIOS["clutter"](bench.create_dataset())
    for name, scenario in (("on a plain background", bench.noise), ("in clutter", clutter)):
        service, files = bench.enrol_scenario(scenario), get_query_files(scenario)
        files = [files[index % len(files)] for index in range(bench.select_size(QUERY_COUNT))]
        for file in set(files):
            service.classify(file)
        idle, remaining = _measure_p99(service, files), cycle(examples)
        for manner, size in (("singly", 1), ("by zip", ZIP_EXAMPLE_COUNT)):
            with _keep_enrolling(service, remaining, size):
                busy = _measure_p99(service, files)
            yield build_cost_row(
                f"p99 of `classify` {name}, while a client enrols {manner}", busy, "idle", idle, 3
            )


def _generate_examples(bench: Bench, full_count: int) -> list[tuple[str, bytes]]:
    return DistractorGenerator(bench.photos).generate_examples(range(bench.select_size(full_count)))


def _measure_rates(bench: Bench, examples: list[tuple[str, bytes]], cores: list[int]) -> dict[str, float]:
    """Return examples a second, on a server that has only `cores`, with a worker for each."""
    with (
        _set_affinity(cores),
        bench.start_server("--workers", str(len(cores))) as (server, http),
        Client(server.url) as ume,
    ):
        warm_up, service, copy = HttpRecogniser(http), HttpRecogniser(http), HttpRecogniser(http)

        def refit(name: str) -> None:
            ume.jobs.wait(ume.jobs.start("refit", name, settings={"method": "robust"}).id)

        warm_up.enrol(examples[:10])
        for _ in cores:
            refit(warm_up.name)
        service.enrol([])
        seconds = {"Enrolling a zip": measure_seconds(service.post, "examples", build_zip(examples))}
        archive = http.get(f"{service.path}/export").content
        seconds["Importing an archive"] = measure_seconds(copy.post, "import", archive)
        seconds["Refitting"] = measure_seconds(refit, service.name)
    return {work: len(examples) / each for work, each in seconds.items()}


@contextmanager
def _set_affinity(cores: list[int]) -> Iterator[None]:
    """Processes that start meanwhile inherit it."""
    previous = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, previous)


def _measure_p99(service: HttpRecogniser, files: list[bytes]) -> float:
    return float(np.percentile([measure_seconds(service.classify, file) for file in files], 99))


@contextmanager
def _keep_enrolling(
    service: HttpRecogniser, examples: Iterator[tuple[str, bytes]], size: int
) -> Iterator[None]:
    """Enrol into the collection from another client, `size` new classes at a time."""
    stop = threading.Event()

    def enrol_until_stopped() -> None:
        with create_client(str(service.http.base_url)) as http:
            while not stop.is_set():
                archive = build_zip(list(islice(examples, size)))
                http.post(f"{service.path}/examples", content=archive).raise_for_status()

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(enrol_until_stopped)
        try:
            yield
        finally:
            stop.set()
    writer.result()
