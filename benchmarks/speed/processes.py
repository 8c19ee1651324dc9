"""Starting up, and what a second API process or worker brings."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.common.adapters import HttpRecogniser
from benchmarks.speed.bench import Bench, find_api_processes, get_query_files
from benchmarks.speed.measure import Row, build_cost_row, build_speedup_row, format_seconds, measure_seconds
from ume_client import Client

_CONNECTIONS = 8  # enough that both processes get some


def measure_startup(bench: Bench) -> Iterator[Row]:
    starts = []
    for _ in range(3):
        with bench.start_server() as (server, http):
            starts.append(
                server.seconds_to_ready + measure_seconds(lambda: http.get("/readyz").raise_for_status())
            )
    imports = measure_seconds(
        subprocess.check_call, [sys.executable, "-c", "import cv2, fastapi, numba, redis"]
    )
    seconds = float(np.median(starts))
    reference = f"importing its libraries: {format_seconds(imports)}"
    yield Row("Start to ready, no data", format_seconds(seconds), reference, seconds, " s", maximum=2)


def measure_replicas(bench: Bench) -> Iterator[Row]:
    one, two = (_measure_request_cpu(bench, count) for count in (1, 2))
    yield build_cost_row("CPU for a request, two API processes", two, "one process", one, 1.1)


def measure_workers(bench: Bench) -> Iterator[Row]:
    one, two = (_measure_comparison_seconds(bench, count) for count in (1, 2))
    yield build_speedup_row(
        f"A comparison of {len(bench.small_views):,} images, two workers", two, "one worker", one, 1.7
    )


def _measure_request_cpu(bench: Bench, processes: int) -> float:
    files = get_query_files(bench.noise) * 5
    with (
        bench.start_server("--processes", str(processes), "--workers", "0") as (server, http),
        ThreadPoolExecutor(_CONNECTIONS) as pool,
    ):
        service = HttpRecogniser(http)
        service.enrol(bench.noise.examples)
        used = []
        for _ in range(2):  # the first pass loads each process's gallery
            list(pool.map(service.classify, files))
            used.append(sum(sum(api.cpu_times()[:2]) for api in find_api_processes(server)))
    return float(used[1] - used[0]) / len(files)


def _measure_comparison_seconds(bench: Bench, workers: int) -> float:
    with bench.start_server("--workers", str(workers)) as (server, http), Client(server.url) as ume:
        small, full = HttpRecogniser(http), HttpRecogniser(http)
        small.enrol(bench.small_views[::12])
        full.enrol(bench.small_views)

        def compare(name: str) -> None:
            ume.jobs.wait(ume.jobs.start("comparison", name).id)

        compare(small.name)  # so that the workers have started
        return measure_seconds(compare, full.name)
