"""A private, durable Redis on a Unix socket."""

import contextlib
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cli.errors import CommandError
from cli.server import conda_forge
from cli.server.aof import recover_aof
from cli.server.disk_space import ALLOW_WRITES, WritePolicy, select_write_policy
from cli.server.runtime_directory import RuntimeDirectory, create_runtime_directory
from cli.server.supervisor import ChildProcess, print_notice, stop_children
from service.serving.file_lock import acquire_file_lock
from service.settings import MIN_REDIS_MAJOR_VERSION

OPTIONS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "save": "",
    "rdbcompression": "no",  # the values are compressed already, so it would only slow rewrites and loading
    "maxmemory-policy": "noeviction",
    "logfile": "redis.log",
    "loglevel": "warning",
}
URL_FILE = "redis.url"
SCHEME = "unix://"
STOP_GRACE_SECONDS = 10
LAUNCHER_TIMEOUT_SECONDS, ORPHAN_TIMEOUT_SECONDS = 1, 30  # for the previous ones to exit
POLL_SECONDS = 0.02

_QUOTED_LOG_LINE_COUNT = 3


def find_redis_binary() -> Path:
    """Return a supported Redis or Valkey from PATH, or else conda-forge's Redis."""
    for path in filter(None, map(shutil.which, ("redis-server", "valkey-server"))):
        output = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        version = re.search(r"v=((\d+)\S*)", output)
        if version and int(version[2]) >= MIN_REDIS_MAJOR_VERSION:
            return Path(path).absolute()
        print(
            f"Ignoring {path}: its version is {version[1] if version else 'unknown'}, "
            f"and {MIN_REDIS_MAJOR_VERSION}.0 or later is required",
            file=sys.stderr,
        )
    return conda_forge.ensure_installed("redis-server", f">={MIN_REDIS_MAJOR_VERSION}")


class RedisServer(ChildProcess):
    def __init__(self, binary: Path, directory: Path, socket_directory: RuntimeDirectory, lock: int) -> None:
        self._binary, self._data_directory, self._socket_directory = binary, directory, socket_directory
        self._socket_path = socket_directory.path / "redis.sock"
        self._policy = ALLOW_WRITES
        self.url = f"{SCHEME}{self._socket_path}"
        (directory / URL_FILE).write_text(self.url)
        super().__init__(
            "Redis",
            [],  # `start` builds the command
            environment={"LC_ALL": "C"},  # Redis refuses to start in a locale that is not installed
            directory=directory,
            inherit=[lock],
        )

    def start(self) -> None:
        recover_aof(self._data_directory, self._binary)
        self._record_policy(select_write_policy(self._data_directory))
        options = {**OPTIONS, **self._policy.options, "unixsocket": str(self._socket_path)}
        arguments = [argument for name, value in options.items() for argument in (f"--{name}", value)]
        self._command = [str(self._binary), *arguments]
        super().start()

    def wait_until_ready(self) -> None:
        """Wait for as long as loading the data takes."""
        # On a full disk, Redis serves reads but responds to PING with MISCONF.
        while not _send_command(self.url, b"PING").startswith((b"+PONG", b"-MISCONF")):
            if not self.is_running:
                log = self._data_directory / OPTIONS["logfile"]
                lines = log.read_text(errors="replace").splitlines() if log.exists() else []
                quoted = "\n".join(lines[-_QUOTED_LOG_LINE_COUNT:])
                raise CommandError(f"Redis stopped while starting. The end of {log}:\n{quoted}")
            time.sleep(POLL_SECONDS)
        self._socket_directory.restore()

    def monitor(self) -> None:
        """Restart Redis if its socket was deleted, and adapt its write policy to the free disk space."""
        if self._socket_directory.restore():
            self.terminate()
        with contextlib.suppress(OSError):  # the data directory is unavailable, which Redis reports
            if (policy := select_write_policy(self._data_directory)) != self._policy:
                pairs = " ".join(f"{name} {value}" for name, value in policy.options.items())
                if _send_command(self.url, f"CONFIG SET {pairs}".encode()).startswith(b"+OK"):
                    self._record_policy(policy)

    def _record_policy(self, policy: WritePolicy) -> None:
        if policy != self._policy:
            print_notice(f"The disk of {self._data_directory} {policy.description}")
        self._policy = policy


@contextmanager
def run_private_redis(directory: Path, binary: Path | None = None) -> Iterator[RedisServer]:
    """Like `start_private_redis`, but wait until it has loaded its data."""
    with start_private_redis(directory, binary) as server:
        server.wait_until_ready()
        yield server


@contextmanager
def start_private_redis(directory: Path, binary: Path | None = None) -> Iterator[RedisServer]:
    """Start a Redis that keeps its data in `directory`, and that only this user can reach."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        _wait_for_lock(directory / "launcher.lock", LAUNCHER_TIMEOUT_SECONDS),
        _wait_for_lock(
            directory / "redis.lock", ORPHAN_TIMEOUT_SECONDS, lambda: _stop_orphan(directory)
        ) as lock,
        create_runtime_directory("ume-") as socket_directory,
    ):
        server = RedisServer(binary or find_redis_binary(), directory, socket_directory, lock)
        try:
            yield server
        finally:
            stop_children([server], grace=STOP_GRACE_SECONDS)


@contextmanager
def _wait_for_lock(path: Path, timeout: float, on_retry: Callable[[], None] = lambda: None) -> Iterator[int]:
    deadline = time.monotonic() + timeout
    with contextlib.ExitStack() as stack:
        while True:
            with contextlib.suppress(BlockingIOError):
                descriptor = stack.enter_context(acquire_file_lock(path, is_blocking=False))
                break
            if time.monotonic() > deadline:
                raise CommandError(
                    f"{path.parent} is in use by another `ume serve`. Stop it, or change --data-dir."
                )
            on_retry()
            time.sleep(POLL_SECONDS)
        yield descriptor


def _stop_orphan(directory: Path) -> None:
    """Stop the previous server of `directory`, which survives if its launcher and watchdog are killed."""
    with contextlib.suppress(FileNotFoundError):
        _send_command((directory / URL_FILE).read_text(), b"SHUTDOWN")


def _send_command(url: str, command: bytes) -> bytes:
    """Return the response, or b"" if no server listens. Importing redis-py would delay every start."""
    with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
        connection.settimeout(1)
        connection.connect(url.removeprefix(SCHEME))
        connection.sendall(command + b"\r\n")
        return connection.recv(256)
    return b""
