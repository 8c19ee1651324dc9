"""Kill the API, the worker, Redis or all three under writes, then account for every example.

python -m benchmarks.reliability.crash_recovery [--kills 50]
"""

import argparse
import contextlib
import itertools
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil

from benchmarks.common.server import run_server
from service.samples.augmentation import encode_image
from service.samples.objects import generate_tile

COLLECTION = "/v1/collections/kills"
TARGETS = {"API": "cli.server.api_process", "Redis": "-server", "worker": "cli worker", "all": ""}
WRITER_COUNT, LABEL_COUNT, DELETED_FRACTION = 4, 25, 0.2
TIMEOUT_SECONDS = 120


class Outcome(NamedTuple):
    acknowledged: int
    retried: int
    lost: int
    duplicated: int
    undeleted: int
    wrong_means: int


class Writers:
    """Clients that enrol and delete, and repeat each request until it is acknowledged."""

    def __init__(self, http: httpx.Client) -> None:
        self.http, self.stop = http, threading.Event()
        self.kept: set[int] = set()
        self.deleted: set[int] = set()
        self.retried = 0
        self._seeds = itertools.count()

    def send_until_acknowledged(self, method: str, path: str, **options: Any) -> httpx.Response:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        for attempt in itertools.count():
            with contextlib.suppress(httpx.TransportError):
                response = self.http.request(method, path, **options)
                if response.status_code != 503:
                    self.retried += attempt > 0
                    repeated_deletion = attempt > 0 and method == "DELETE" and response.status_code == 404
                    return response if repeated_deletion else response.raise_for_status()
            if time.monotonic() > deadline:
                break
            time.sleep(0.05)
        raise TimeoutError(f"The service did not recover within {TIMEOUT_SECONDS} s.")

    def write(self) -> None:
        while not self.stop.is_set():
            seed = next(self._seeds)
            query = {"label": seed % LABEL_COUNT, "filename": seed}
            response = self.send_until_acknowledged(
                "POST", f"{COLLECTION}/examples", params=query, content=encode_image(generate_tile(seed))
            )
            if random.Random(seed).random() < DELETED_FRACTION:
                self.send_until_acknowledged(
                    "DELETE", f"{COLLECTION}/examples/{response.json()['examples'][0]['id']}"
                )
                self.deleted.add(seed)
            else:
                self.kept.add(seed)

    def wait_for_progress(self) -> None:
        target_count, deadline = len(self.kept) + WRITER_COUNT, time.monotonic() + TIMEOUT_SECONDS
        while len(self.kept) < target_count:
            if time.monotonic() > deadline:
                raise TimeoutError("The writers have stopped.")
            time.sleep(0.01)


def run_crash_recovery(directory: Path, kills: int, seed: int = 0) -> Outcome:
    rng = random.Random(seed)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(run_server(directory))
        http = stack.enter_context(httpx.Client(base_url=server.url, timeout=30, trust_env=False))
        writers = Writers(http)
        writers.send_until_acknowledged("PUT", COLLECTION, json={"method": "plain"})
        with ThreadPoolExecutor(WRITER_COUNT) as pool, contextlib.ExitStack() as cleanup:
            cleanup.callback(writers.stop.set)
            running = [pool.submit(writers.write) for _ in range(WRITER_COUNT)]
            for target in itertools.islice(itertools.cycle(TARGETS), kills):
                writers.wait_for_progress()
                time.sleep(rng.uniform(0, 0.3))
                _kill_process(psutil.Process(server.pid), target)
                if target == "all":
                    server = stack.enter_context(run_server(directory, "--port", str(http.base_url.port)))
        for writer in running:
            writer.result()
        return _audit_writes(writers)


def _kill_process(launcher: psutil.Process, target: str) -> None:
    """Send SIGKILL to the `target` children of `launcher`, waiting until one exists."""
    while not (
        targets := [each for each in launcher.children() if TARGETS[target] in _get_command_line(each)]
    ):
        time.sleep(0.05)
    for process in [launcher, *targets] if target == "all" else targets:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    if target == "all":
        psutil.wait_procs(targets, timeout=0.2)


def _get_command_line(process: psutil.Process) -> str:
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


def _audit_writes(writers: Writers) -> Outcome:
    examples, cursor = [], ""
    while cursor is not None:
        page = writers.send_until_acknowledged(
            "GET", f"{COLLECTION}/examples", params={"limit": 1000, "cursor": cursor}
        ).json()
        examples += page["examples"]
        cursor = page["next"]
    stored = Counter(int(example["filename"]) for example in examples)
    members: dict[str, list[int]] = {}
    for example in examples:
        members.setdefault(example["class_id"], []).append(int(example["filename"]))
    return Outcome(
        acknowledged=len(writers.kept) + len(writers.deleted),
        retried=writers.retried,
        lost=len(writers.kept - set(stored)),
        duplicated=sum(count > 1 for count in stored.values()),
        undeleted=len(writers.deleted & set(stored)),
        wrong_means=sum(
            not _is_mean_correct(writers, class_id, seeds) for class_id, seeds in members.items()
        ),
    )


def _is_mean_correct(writers: Writers, class_id: str, seeds: list[int]) -> bool:
    responses = [
        writers.send_until_acknowledged(
            "POST", "/v1/subspaces?method=plain", content=encode_image(generate_tile(seed))
        )
        for seed in seeds
    ]
    top = np.linalg.eigh(np.sum([response.json()["projection"] for response in responses], axis=0))[1][:, -3:]
    stored = writers.send_until_acknowledged("GET", f"{COLLECTION}/classes/{class_id}").json()["projection"]
    return bool(np.allclose(stored, top @ top.T, atol=1e-8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        outcome = run_crash_recovery(Path(directory), options.kills, options.seed)
    print(
        f"{options.kills} kills:", ", ".join(f"{count} {name}" for name, count in outcome._asdict().items())
    )
    sys.exit(any(outcome[2:]))


if __name__ == "__main__":
    main()
