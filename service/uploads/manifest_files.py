"""Finds the manifest of a directory tree, and the file that each of its rows names. No path is opened."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from service.errors import InvalidInputError
from service.problems import convert_to_problem
from service.uploads.manifest import Manifest, quote_value
from service.uploads.path_labels import MANIFEST_NAMES, get_nested_skip_reason
from ume_client.schemas.collections import Skipped
from ume_client.schemas.labels import ManifestEntry, UnusableRow

UNLISTED_REASON = "the manifest has no usable row for it"
MAX_SUFFIX_DEPTH = 8  # path components; bounds the index


class Assignment(NamedTuple):
    entries: list[list[ManifestEntry]]  # for each path
    unusable_rows: list[UnusableRow]


def find_top_directory(paths: Sequence[PurePosixPath]) -> PurePosixPath:
    return PurePosixPath(posixpath.commonpath([path.parent for path in paths] or [PurePosixPath()]))


def find_manifest(paths: Sequence[PurePosixPath]) -> PurePosixPath | None:
    """Return the path with one of `MANIFEST_NAMES` whose directory contains every image."""
    top_directory = find_top_directory([path for path in paths if not get_nested_skip_reason(path)])
    manifests = [
        path
        for path in paths
        if path.name.lower() in MANIFEST_NAMES and top_directory.is_relative_to(path.parent)
    ]
    if len(manifests) > 1:
        raise InvalidInputError(f"There are several manifests: {manifests[0]} and {manifests[1]}. Keep one.")
    return manifests[0] if manifests else None


def assign_rows(
    manifest: Manifest, paths: Sequence[PurePosixPath], base_directories: Sequence[PurePosixPath]
) -> Assignment:
    """Match each row to one of `paths`: relative to a base directory, or else by a unique path suffix."""
    index_by_path = {_normalise_path(str(path)): index for index, path in enumerate(paths)}

    def find_exact_index(file: str) -> int | None:
        joined = (_normalise_path(posixpath.join(base, file)) for base in base_directories)
        return next((index_by_path[path] for path in joined if path in index_by_path), None)

    exact_indices = [find_exact_index(row.file.replace("\\", "/")) for row in manifest.rows]
    # A file that one row names exactly must not stand in for another row's missing file.
    suffix_index = _SuffixIndex(paths, excluded_indices=set(exact_indices))
    assignment = Assignment([[] for _ in paths], list(manifest.unusable_rows))
    first_entries: dict[tuple[int, str], ManifestEntry] = {}
    for (file, entry), exact_index in zip(manifest.rows, exact_indices, strict=True):
        try:
            index = suffix_index.find_index(file) if exact_index is None else exact_index
            first = first_entries.setdefault((index, repr((entry.box, entry.polygon))), entry)
            if first.label != entry.label:
                raise InvalidInputError(
                    f"Row {first.row} gives {quote_value(file)} the label {quote_value(first.label)}. Give "
                    "each object in one file its own box or polygon."
                )
            if first is entry:
                assignment.entries[index].append(entry)
        except InvalidInputError as error:
            assignment.unusable_rows.append(UnusableRow(row=entry.row, reason=str(error)))
    assignment.unusable_rows.sort(key=lambda unusable: unusable.row)
    return assignment


def describe_unusable_row(manifest_name: str, unusable: UnusableRow) -> Skipped:
    problem = convert_to_problem(InvalidInputError(unusable.reason))
    return Skipped(filename=f"{manifest_name}, row {unusable.row}", reason=unusable.reason, error=problem)


class _SuffixIndex:
    """Finds a path by its last components, in any letter case."""

    def __init__(self, paths: Sequence[PurePosixPath], excluded_indices: set[int | None]) -> None:
        self._paths = paths
        self._indices: dict[str, list[int]] = defaultdict(list)
        for index, path in enumerate(paths):
            if index not in excluded_indices:
                parts = _normalise_path(str(path)).casefold().split("/")[-MAX_SUFFIX_DEPTH:]
                for start in range(len(parts)):
                    self._indices["/".join(parts[start:])].append(index)

    def find_index(self, file: str) -> int:
        indices = self._indices.get(_normalise_path(file).casefold())
        if not indices:
            raise InvalidInputError(
                f"There is no image {quote_value(file)}. Give its path from the manifest's directory, with "
                "its extension."
            )
        if len(indices) > 1:
            raise InvalidInputError(
                f"{quote_value(file)} could be {self._paths[indices[0]]} or {self._paths[indices[1]]}. Give "
                "its exact path."
            )
        return indices[0]


def _normalise_path(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(path.strip().replace("\\", "/")))
