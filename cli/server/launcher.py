"""Starting the stack in order, and stopping it in the reverse order."""

import hashlib
import os
import select
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from cli.errors import CommandError
from cli.server.redis_server import RedisServer, start_private_redis
from cli.server.runtime_directory import RuntimeDirectory, create_runtime_directory
from cli.server.supervisor import ChildProcess, stop_children, supervise_children
from service.settings import Settings

# -P keeps the working directory, which may have its own `api` or `service` package, off sys.path.
PYTHON = [sys.executable, "-P", "-m"]
SINGLE_THREAD_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
ALLOCATOR_ENVIRONMENT = {
    # glibc otherwise returns a query's image buffers to the kernel, and the next query faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(16 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "MALLOC_ARENA_MAX": "1",  # or each thread's arena keeps that much free memory of its own
}
WORKER_GRACE_SECONDS = 2.0  # an interrupted job resumes at the next start
API_EXIT_SECONDS = 5  # after its requests have finished or been cancelled


def run_stack(settings: Settings, *, data_dir: Path, workers: int) -> None:
    """Serve until interrupted."""
    with ExitStack() as stack:
        listener = stack.enter_context(_open_listener(settings.host, settings.port))
        environment = SINGLE_THREAD_ENVIRONMENT | {
            "UME_HOST": settings.host,
            "UME_PROCESSES": str(settings.processes),
            "UME_SNAPSHOT_DIRECTORY": str(_select_snapshot_directory(settings, data_dir).absolute()),
        }
        stores: list[RedisServer] = []
        monitors: list[Callable[[], None]] = []
        if settings.redis_url is None:
            redis = stack.enter_context(start_private_redis(data_dir))
            environment["UME_REDIS_URL"] = redis.url
            stores.append(redis)
            monitors.append(redis.monitor)
        metrics_directory = stack.enter_context(create_runtime_directory("ume-metrics-"))
        api_environment = (
            environment | ALLOCATOR_ENVIRONMENT | {"PROMETHEUS_MULTIPROC_DIR": str(metrics_directory.path)}
        )
        start_read_fd, start_write_fd = os.pipe()
        stack.callback(os.close, start_read_fd)
        with os.fdopen(start_write_fd, "wb"):
            apis, ready_pipe = _start_apis(stack, listener, settings, api_environment, start_read_fd)
            for store in stores:  # the API processes load their code and kernels meanwhile
                store.wait_until_ready()
        _wait_for_apis(apis, ready_pipe)
        metrics_directory.restore()
        monitors.append(partial(_restore_metrics, metrics_directory, apis))
        data_note = f", with its data in {data_dir}" if stores else ""
        print(
            f"UME is ready at {_format_url(settings.host, listener)}{data_note}", file=sys.stderr, flush=True
        )
        command = [*PYTHON, "cli", "worker"]
        worker_processes = [
            ChildProcess("A worker", command, environment=environment) for _ in range(workers)
        ]
        stack.callback(stop_children, worker_processes, grace=WORKER_GRACE_SECONDS)
        supervise_children([*stores, *apis, *worker_processes], monitors)


def _select_snapshot_directory(settings: Settings, data_dir: Path) -> Path:
    """One for each Redis, because a process deletes the snapshots that its Redis does not know."""
    if settings.snapshot_directory:
        return settings.snapshot_directory
    if settings.redis_url is None:
        return data_dir / "snapshots"
    url = urlsplit(settings.redis_url.get_secret_value())
    location = (
        f"{url.netloc.rpartition('@')[2]}{url.path}{parse_qs(url.query).get('db', '')}"  # no credentials
    )
    return data_dir / f"snapshots-{hashlib.sha256(location.encode()).hexdigest()[:12]}"


def _restore_metrics(directory: RuntimeDirectory, apis: list[ChildProcess]) -> None:
    """Restart the API gracefully if its metrics files were deleted. The listener queues new connections."""
    if directory.restore():
        for api in apis:
            api.terminate()


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise CommandError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_url(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _start_apis(
    stack: ExitStack,
    listener: socket.socket,
    settings: Settings,
    environment: Mapping[str, str],
    start_pipe: int,
) -> tuple[list[ChildProcess], int]:
    """Return the processes, and a pipe to which each writes a byte once it takes requests."""
    ready_read_fd, ready_write_fd = os.pipe()
    stack.callback(os.close, ready_read_fd)
    stack.callback(os.close, ready_write_fd)
    descriptors = [listener.fileno(), ready_write_fd, start_pipe]
    command = [*PYTHON, "cli.server.api_process", *map(str, descriptors)]
    apis = [
        ChildProcess("An API process", command, environment=environment, inherit=descriptors)
        for _ in range(settings.processes)
    ]
    stack.callback(stop_children, apis, grace=settings.shutdown_seconds + API_EXIT_SECONDS)
    stack.callback(listener.close)  # so that new connections are refused while the last ones finish
    return apis, ready_read_fd


def _wait_for_apis(apis: list[ChildProcess], ready_pipe: int) -> None:
    ready_count = 0
    while ready_count < len(apis):
        if not all(api.is_running for api in apis):
            raise CommandError("The API stopped while starting: the reason is above.")
        if select.select([ready_pipe], [], [], 0.1)[0]:
            ready_count += len(os.read(ready_pipe, len(apis)))
