import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from tests.support.polling import wait_until

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
TIMEOUT_SECONDS = 900  # for installing and compiling


def commit_directory(directory):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.check_call([*git, *arguments], cwd=directory)


def install_package(requirement, tmp_path_factory):
    """A new environment with the requirement alone, and the variables to run it with.

    Each has the same path as the one before, so that they share one compilation of the kernels.
    """
    base = tmp_path_factory.getbasetemp()
    directories = {"UV_TOOL_DIR": str(base / "tools"), "UV_TOOL_BIN_DIR": str(base / "bin")}
    options = ["--force", "--python", sys.executable, "--constraints", "constraints.txt"]
    command = [*UV, "tool", "install", *options, requirement]  # the README's
    subprocess.check_call(command, cwd=ROOT, env=os.environ | directories)
    venv = base / "tools/ume-service"
    return venv, {"NUMBA_CACHE_DIR": str(base / "kernels"), "PATH": f"{venv}/bin:{os.environ['PATH']}"}


@contextmanager
def run_process(command, directory, environment):
    """Yields the process and the path of its log, and checks that it stops cleanly."""
    log = directory / f"{uuid4().hex}.log"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UME_")}
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=directory, env=inherited | environment, stdout=output, stderr=output
        )
    try:
        yield process, log
    finally:
        process.terminate()
        process.wait(60)
    assert process.returncode == 0, log.read_text()


def wait_for_ready_url(process, log):
    def find_ready_line():
        ready = re.search(r"ready at (http://[\d.]+:\d+)", log.read_text())
        assert ready or process.poll() is None, log.read_text()
        return ready

    return wait_until(find_ready_line, TIMEOUT_SECONDS)[1]
