"""The location and the cache key of Numba's compiled kernels."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs

from cli.server.runtime_directory import create_runtime_directory

ROOT = Path(__file__).parents[2]


@contextmanager
def configure_jit_cache(root: Path = ROOT) -> Iterator[None]:
    """Give each version of the source its own cache directory, outside the installation.

    Numba checks a cached kernel against its own file only, so after an upgrade it could keep running the old
    version of a kernel that it calls. In a checkout, scripts/setup invalidates the cache.
    """
    configured = os.environ.get("NUMBA_CACHE_DIR")
    if not configured and (root / "pyproject.toml").exists() and _is_writable(root / "service"):
        yield
        return
    default = platformdirs.user_cache_path("ume-service") / "kernels"
    directory = Path(configured) if configured else default / compute_source_hash(root)
    with ExitStack() as stack:
        if not _is_writable(directory):  # Numba does not read from a cache that it cannot write
            copy = stack.enter_context(create_runtime_directory("ume-kernels-")).path
            for file in directory.glob("**/*.nb[ic]"):  # not copytree, which copies read-only modes
                (target := copy / file.relative_to(directory)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
            directory = copy
        os.environ["NUMBA_CACHE_DIR"] = str(directory)
        yield


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True


def compute_source_hash(root: Path = ROOT) -> str:
    source = b"".join(path.read_bytes() for path in sorted(root.glob("service/**/*.py")))
    return hashlib.sha256(source).hexdigest()[:16]


def get_cache_key_path() -> Path:
    """Return the file that holds the cache key. Its `.nbi` suffix gets it cleared with Numba's files."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or ROOT / "service" / "__pycache__") / "stamp.nbi"
