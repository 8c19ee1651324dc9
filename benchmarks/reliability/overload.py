"""Offer twice the load that the service can take, then time /healthz under 48-megapixel photos.

python -m benchmarks.reliability.overload [--seconds 300]
"""

import argparse
import http.client
import itertools
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import httpx
import numpy as np

from benchmarks.common.server import RunningServer, run_server
from benchmarks.speed.bench import find_api_processes
from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_artwork, generate_background

COLLECTION = "/v1/collections/overload"
CONNECTIONS = 160  # well past the service's queue
MAX_MEMORY_GROWTH = 1.1
MAX_HEALTH_LATENCY_SECONDS = 0.1


class ThreadLocalClient(threading.local):
    """A connection for each thread. httpx would take the processor time that the service needs."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)

    def request_status(self, method: str, path: str, body: bytes | None = None) -> int:
        self._connection.request(method, path, body)
        with self._connection.getresponse() as response:
            response.read()
            return response.status


def generate_load(
    call: Callable[[], int], seconds: float, threads: int, monitor: Callable[[], None], rate: float = np.inf
) -> Counter[int]:
    """Invoke `call` at `rate` per second, polling `monitor`. Return the count of each status."""
    start, call_indices = time.monotonic(), itertools.count()

    def run_client(_: int) -> list[int]:
        statuses = []
        while (due := max(start + next(call_indices) / rate, time.monotonic())) < start + seconds:
            time.sleep(max(0, due - time.monotonic()))
            statuses.append(call())
        return statuses

    with ThreadPoolExecutor(threads) as pool:
        statuses = pool.map(run_client, range(threads))
        while time.monotonic() < start + seconds:
            monitor()
            time.sleep(0.05)
        return Counter(itertools.chain.from_iterable(statuses))


def measure_overload(server: RunningServer, seconds: float) -> bool:
    rng, client, (api,) = np.random.default_rng(0), ThreadLocalClient(server.url), find_api_processes(server)
    backgrounds = [generate_background(seed) for seed in range(20)]
    views = [
        render_view(generate_artwork(seed), rng, frame=(640, 480), background=each)
        for seed, each in enumerate(backgrounds)
    ]
    queries = itertools.cycle([encode_image(each.pixels, ".jpg") for each in views])

    def classify() -> int:
        return client.request_status("POST", f"{COLLECTION}/classify", next(queries))

    calibration_seconds = min(10, seconds)
    capacity = generate_load(classify, calibration_seconds, 8, lambda: None)[200] / calibration_seconds
    memory: list[int] = []
    statuses = generate_load(
        classify, seconds, CONNECTIONS, lambda: memory.append(api.memory_info().rss), 2 * capacity
    )
    initial_peak, *_, final_peak = (part.max() / 2**20 for part in np.array_split(memory, 5))
    print(
        f"Capacity {capacity:.0f}/s; offered {statuses.total() / seconds:.0f}/s for {seconds:.0f} s; "
        f"served {statuses[200] / seconds:.0f}/s; statuses {dict(statuses)}\n"
        f"Peak memory of the API: {initial_peak:.0f} MB in the first fifth, "
        f"{final_peak:.0f} MB in the last"
    )
    return set(statuses) == {200, 503} and bool(final_peak <= MAX_MEMORY_GROWTH * initial_peak)


def measure_health_latency(server: RunningServer, seconds: float) -> bool:
    rng, client, latencies = np.random.default_rng(0), ThreadLocalClient(server.url), []
    pixels = cv2.resize(
        render_view(generate_artwork(1), rng, frame=(800, 600), sigma=0.05).pixels, (8000, 6000)
    )
    photos = itertools.cycle([encode_image(pixels, ".jpg"), encode_image(pixels, ".png")])

    def probe() -> None:
        start = time.perf_counter()
        healthy = client.request_status("GET", "/healthz") == 200
        latencies.append(time.perf_counter() - start if healthy else np.inf)

    statuses = generate_load(
        lambda: client.request_status("POST", f"{COLLECTION}/classify", next(photos)), seconds, 4, probe
    )
    print(
        f"/healthz while 48-megapixel photos were classified (statuses {dict(statuses)}): "
        f"median {np.median(latencies) * 1000:.1f} ms, "
        f"slowest of {len(latencies)} {max(latencies) * 1000:.0f} ms"
    )
    return set(statuses) == {200} and max(latencies) <= MAX_HEALTH_LATENCY_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as directory, run_server(Path(directory), "--workers", "0") as server:
        with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client:
            client.put(COLLECTION).raise_for_status()
            files = [("images", (f"{seed}.png", encode_image(generate_artwork(seed)))) for seed in range(100)]
            client.post(f"{COLLECTION}/examples", files=files).raise_for_status()
        passed = [measure_overload(server, seconds), measure_health_latency(server, min(20, seconds))]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
