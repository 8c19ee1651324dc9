"""A real `ume serve` on a free port, for the benchmarks and the tests."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

UME = [sys.executable, "-m", "cli"]

_READY = re.compile(r"ready at (http://[\d.]+:\d+)")
_TIMEOUT_SECONDS = 300  # a first start compiles the Numba kernels


class RunningServer(NamedTuple):
    url: str
    pid: int  # the launcher's
    seconds_to_ready: float


@contextmanager
def run_server(
    directory: Path, *options: str, environment: Mapping[str, str] | None = None
) -> Iterator[RunningServer]:
    """Serve from `directory`, which gets the data and `serve.log`. Inherited UME_ settings are ignored."""
    directory.mkdir(parents=True, exist_ok=True)
    log = directory / "serve.log"
    command = [*UME, "serve", "--port", "0", "--data-dir", str(directory / "data"), *options]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UME_")}
    started = time.perf_counter()
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, env={**inherited, **(environment or {})}
        ) as launcher,
    ):
        try:
            while not (ready := _READY.search(log.read_text(errors="replace"))):
                if launcher.poll() is not None or time.perf_counter() - started > _TIMEOUT_SECONDS:
                    raise RuntimeError(f"`ume serve` did not start:\n{log.read_text(errors='replace')}")
                time.sleep(0.01)
            yield RunningServer(ready[1], launcher.pid, time.perf_counter() - started)
        finally:
            launcher.terminate()
