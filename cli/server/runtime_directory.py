"""Private temporary directories that survive temp-file cleaners and a read-only root file system."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cli.errors import CommandError

# Short paths first, as a socket's must be under 100 bytes. /dev/shm is writable in read-only containers.
PARENT_DIRECTORIES = ("/tmp", "/dev/shm", os.environ.get("TMPDIR", "/var/tmp"))


class RuntimeDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file_names: set[str] = set()

    def restore(self) -> bool:
        """Recreate the directory if needed. Return whether any file was deleted since the last call."""
        try:
            self.path.mkdir(mode=0o700, exist_ok=True)
            if self.path.lstat().st_uid != os.geteuid():
                raise CommandError(f"{self.path} was replaced by another user. Restart the service.")
            file_names = {file.name for file in self.path.iterdir()}
        except OSError:  # deleted again, or its file system is full: the next call retries
            return False
        previous_names, self._file_names = self._file_names, file_names
        return not previous_names <= file_names


@contextmanager
def create_runtime_directory(prefix: str) -> Iterator[RuntimeDirectory]:
    """Yield a directory of mode 0700 in the first writable of `PARENT_DIRECTORIES`, and delete it at exit."""
    for parent in PARENT_DIRECTORIES:
        with suppress(OSError):
            temporary = tempfile.TemporaryDirectory(prefix=prefix, dir=parent)
            break
    else:
        raise CommandError(f"None of {', '.join(PARENT_DIRECTORIES)} is writable. Mount a tmpfs at /tmp.")
    with temporary as path:
        yield RuntimeDirectory(Path(path))
