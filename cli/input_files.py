"""Expands a command's PATH arguments to files, and sends them in parallel."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from cli.errors import CommandError
from cli.output import show_progress
from service.uploads.path_labels import get_nested_skip_reason, get_skip_reason
from ume_client.files import sanitise_filename

UNREADABLE = "it cannot be read"


class InputFile(NamedTuple):
    path: Path
    name: PurePosixPath  # the part of the path that labels come from
    skip_reason: str | None  # why it is not sent

    def __str__(self) -> str:
        return sanitise_filename(str(self.path))

    def get_size(self) -> int:
        return self.path.stat().st_size


def find_input_files(paths: Sequence[Path]) -> list[InputFile]:
    """List the files. A directory's own name is part of their names only if there are several `paths`."""
    sources = []
    for path in paths:
        if path.is_dir():
            root = PurePosixPath(sanitise_filename(path.resolve().name) if len(paths) > 1 else "")
            sources += [
                input_file._replace(name=root / input_file.name)
                for input_file in _walk_directory(path, PurePosixPath(), ())
            ]
        elif path.exists():
            sources.append(InputFile(path, PurePosixPath(sanitise_filename(path.name)), None))
        else:
            raise CommandError(f"There is no file or directory {sanitise_filename(str(path))}.")
    if all(source.skip_reason for source in sources):
        names = ", ".join(sanitise_filename(str(path)) for path in paths)
        example = f" Skipped {sources[-1]}: {sources[-1].skip_reason}." if sources else ""
        raise CommandError(f"There are no images in {names}.{example}")
    return sources


def send_in_parallel[Item, Result](
    send: Callable[[list[Item]], Result], groups: Sequence[list[Item]], *, title: str, threads: int
) -> list[Result]:
    """Each group's result, in order, under a progress bar. The first error cancels the pending groups."""
    total, completed_count, results = sum(map(len, groups)), 0, []
    pool = ThreadPoolExecutor(threads)
    try:
        with show_progress(title) as update_progress:
            for group, result in zip(groups, pool.map(send, groups), strict=True):
                results.append(result)
                completed_count += len(group)
                update_progress(completed_count / total, f"{completed_count:,} of {total:,} files")
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _walk_directory(
    directory: Path, prefix: PurePosixPath, ancestors: tuple[Path, ...]
) -> Iterator[InputFile]:
    ancestors = (*ancestors, directory.resolve())
    for path in sorted(directory.iterdir()):
        name = prefix / sanitise_filename(path.name)
        if reason := get_skip_reason(name):
            yield InputFile(path, name, reason)
        elif not os.access(path, os.R_OK):
            yield InputFile(path, name, UNREADABLE)
        elif not path.is_dir():
            yield InputFile(
                path, name, get_nested_skip_reason(name) if path.is_file() else "not a regular file"
            )
        elif path.resolve() in ancestors:
            yield InputFile(path, name, "a symbolic link to an ancestor directory")
        else:
            yield from _walk_directory(path, name, ancestors)
