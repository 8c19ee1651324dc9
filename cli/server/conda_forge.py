"""Installs a program from conda-forge into the user's cache directory, without root."""

import shutil
import sys
from pathlib import Path

import platformdirs

from cli.errors import CommandError
from service.serving.file_lock import acquire_file_lock


def ensure_installed(name: str, versions: str, *, directory_name: str | None = None) -> Path:
    """Return the executable `name` of the package `name`, installing one of `versions` on first use."""
    cache = platformdirs.user_cache_path("ume-service")
    directory_name = directory_name or name
    prefix, marker = cache / directory_name, cache / f"{directory_name}.installed"
    program = prefix / "bin" / name
    if marker.exists() and program.exists():  # without the lock, as the cache may be read-only
        return program
    cache.mkdir(parents=True, exist_ok=True)
    with acquire_file_lock(cache / f"{directory_name}.lock", is_blocking=True):
        if not (marker.exists() and program.exists()):
            print(f"Installing conda-forge's {name}, once, into {prefix}", file=sys.stderr)
            marker.unlink(missing_ok=True)
            _install_package(name, versions, prefix)
            marker.touch()
    return program


def _install_package(name: str, versions: str, prefix: Path) -> None:
    import asyncio

    import rattler

    downloads = prefix.with_name(f"{prefix.name}.downloads")

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{name} {versions}"],
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)

    shutil.rmtree(prefix, ignore_errors=True)  # left over from an interrupted installation
    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        raise CommandError(
            f"{name} could not be installed ({error}). Install it with your package manager, and try again."
        ) from error
    finally:
        shutil.rmtree(downloads, ignore_errors=True)


if __name__ == "__main__":  # scripts/setup provisions the interpreter this way: NAME VERSION_SPEC
    try:
        print(ensure_installed(*sys.argv[1:3]))
    except CommandError as failure:
        sys.exit(str(failure))
