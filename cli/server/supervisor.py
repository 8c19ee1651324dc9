"""Child processes that cannot outlive their launcher, and their restarts."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

RESTART_INTERVAL_SECONDS = 1.0  # a child that keeps failing is started no more often than this

# The watchdog leads the child's process group. Only the launcher holds its standard input open,
# so `read` returns the moment that the launcher ends, however it ends.
WATCHDOG = ["/bin/sh", "-c", "read _; kill -s KILL 0"]


class ChildProcess:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        *,
        environment: Mapping[str, str] | None = None,
        directory: Path | None = None,
        inherit: Sequence[int] = (),
    ) -> None:
        self.name = name
        self._command = command
        self._environment = {**os.environ, **(environment or {})}
        self._directory = directory
        self._inherit = inherit
        self.start()

    def start(self) -> None:
        self._watchdog = subprocess.Popen(WATCHDOG, stdin=subprocess.PIPE, process_group=0)
        self.process = subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            env=self._environment,
            cwd=self._directory,
            pass_fds=self._inherit,
            process_group=self._watchdog.pid,
        )

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def terminate(self) -> None:
        self.process.terminate()

    def wait_or_kill(self, timeout: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        self.kill()

    def kill(self) -> None:
        """Send SIGKILL to the child's process group."""
        if self._watchdog.returncode is None:  # until the leader is reaped, the group's id stays ours
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._watchdog.communicate()
        self.process.wait()

    def restart(self) -> None:
        self.kill()
        self.start()


def interrupt_on_signals() -> None:
    """Raise KeyboardInterrupt on the first stop signal, and ignore later ones."""
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as nohup leaves it
        stop_signals.append(signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for signal_number in stop_signals:
            signal.signal(signal_number, lambda *_: None)
        raise KeyboardInterrupt

    for signal_number in stop_signals:
        signal.signal(signal_number, interrupt)


def print_notice(message: str) -> None:
    with contextlib.suppress(OSError):  # standard error may be a file on a full disk
        print(message, file=sys.stderr)


def supervise_children(children: Sequence[ChildProcess], monitors: Sequence[Callable[[], None]]) -> None:
    """Poll `monitors` and restart any child that exits, until an exception such as KeyboardInterrupt."""
    not_before = dict.fromkeys(children, 0.0)
    while True:
        for monitor in monitors:
            monitor()
        for child in children:
            if not child.is_running and time.monotonic() >= not_before[child]:
                print_notice(f"{child.name} ended with status {child.process.returncode}: restarting it")
                child.restart()
                not_before[child] = time.monotonic() + RESTART_INTERVAL_SECONDS
        time.sleep(0.1)


def stop_children(children: Sequence[ChildProcess], *, grace: float) -> None:
    deadline = time.monotonic() + grace
    for child in children:
        child.terminate()
    for child in children:
        child.wait_or_kill(max(0, deadline - time.monotonic()))
