"""What `ume enrol` sends: each file with its label, region and metadata, from its path or a manifest."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from cli.errors import CommandError, ExitCode
from cli.input_files import UNREADABLE, InputFile, find_input_files
from service.errors import ServiceError
from service.uploads.manifest import (
    MAX_MANIFEST_BYTES,
    Manifest,
    NotAManifestError,
    decode_manifest,
    parse_manifest,
)
from service.uploads.manifest_files import UNLISTED_REASON, assign_rows, describe_unusable_row, find_manifest
from service.uploads.path_labels import MANIFEST_SUFFIXES, NESTED_SKIP_REASONS, derive_labels, get_skip_reason
from ume_client.files import sanitise_filename
from ume_client.schemas.collections import Skipped
from ume_client.schemas.labels import ManifestEntry


class PlannedFile(NamedTuple):
    source: InputFile
    label: str | None  # None for a zip, which the service labels
    entry: ManifestEntry | None = None

    @property
    def is_zip(self) -> bool:
        return _is_zip(self.source)


class EnrolmentPlan(NamedTuple):
    files: list[PlannedFile]
    skipped: list[Skipped]


def build_plan(paths: Sequence[Path], label: str | None, manifest_path: Path | None) -> EnrolmentPlan:
    if manifest_path is None and label is None:
        paths, manifest_path = _split_manifest_argument(paths)
    try:
        if manifest_path is not None:
            manifest, paths = _read_manifest(manifest_path), paths or [manifest_path.parent]
            return _plan_by_manifest(find_input_files(paths), paths, manifest, manifest_path)
        sources = find_input_files(paths)
        if label is None and len(paths) == 1 and (found := _find_manifest_source(sources)):
            manifest_path = found.path
            try:
                return _plan_by_manifest(sources, paths, _read_manifest(found.path), found.path)
            except NotAManifestError as error:  # an unrelated file of that name
                sources[sources.index(found)] = found._replace(skip_reason=str(error))
    except ServiceError as error:
        raise CommandError(f"{sanitise_filename(str(manifest_path or paths[0]))}: {error}") from None
    return _plan_by_paths(sources, label)


def get_exit_code(skipped: Sequence[Skipped]) -> ExitCode:
    """A skipped file is a failure unless it was never meant as an image."""
    has_failure = any(each.error or each.reason == UNREADABLE for each in skipped)
    return ExitCode.FAILED if has_failure else ExitCode.OK


def _split_manifest_argument(paths: Sequence[Path]) -> tuple[Sequence[Path], Path | None]:
    """A spreadsheet is the manifest if alone or beside one directory, not among a shell glob's files."""
    manifests = [path for path in paths if path.suffix.lower() in MANIFEST_SUFFIXES and not path.is_dir()]
    directories = [path for path in paths if path.is_dir()]
    if len(manifests) == 1 and len(directories) == len(paths) - 1 <= 1:
        return directories, manifests[0]
    return paths, None


def _find_manifest_source(sources: Sequence[InputFile]) -> InputFile | None:
    name = find_manifest([source.name for source in sources])
    return next((source for source in sources if source.name == name), None)


def _read_manifest(path: Path) -> Manifest:
    with path.open("rb") as file:
        return parse_manifest(decode_manifest(file.read(MAX_MANIFEST_BYTES + 1)))


def _plan_by_paths(sources: Sequence[InputFile], label: str | None) -> EnrolmentPlan:
    sendable = [source for source in sources if not source.skip_reason]
    labelled = [
        source
        for source in sources
        if (_is_skipped_as_nested(source) if source.skip_reason else not _is_zip(source))
    ]
    labels = dict(zip(labelled, derive_labels([source.name for source in labelled]), strict=True))
    files = [PlannedFile(source, labels.get(source) if label is None else label) for source in sendable]
    return EnrolmentPlan(files, _list_skipped(sources))


def _plan_by_manifest(
    sources: Sequence[InputFile], paths: Sequence[Path], manifest: Manifest, manifest_path: Path
) -> EnrolmentPlan:
    images = list({_get_absolute_path(each.path): each for each in sources if not each.skip_reason}.values())
    if any(map(_is_zip, images)):
        raise CommandError("A zip takes its manifest from inside: add it as manifest.csv.", ExitCode.USAGE)
    assignment = assign_rows(
        manifest,
        [_get_absolute_path(image.path) for image in images],
        [_get_absolute_path(directory) for directory in (manifest_path.parent, *paths)],
    )
    files, others = [], [each for each in sources if each.skip_reason and each.path != manifest_path]
    for image, entries in zip(images, assignment.entries, strict=True):
        files += [PlannedFile(image, entry.label, entry) for entry in entries]
        if not entries:
            others.append(image._replace(skip_reason=UNLISTED_REASON))
    manifest_name = sanitise_filename(manifest_path.name)
    unusable_rows = [describe_unusable_row(manifest_name, row) for row in assignment.unusable_rows]
    return EnrolmentPlan(files, _list_skipped(others) + unusable_rows)


def _get_absolute_path(path: Path) -> PurePosixPath:
    return PurePosixPath(sanitise_filename(os.path.abspath(path)))  # noqa: PTH100 (links keep their names)


def _is_skipped_as_nested(source: InputFile) -> bool:
    return source.name.suffix.lower() in NESTED_SKIP_REASONS and not get_skip_reason(source.name)


def _is_zip(source: InputFile) -> bool:
    return source.name.suffix.lower() == ".zip"


def _list_skipped(sources: Sequence[InputFile]) -> list[Skipped]:
    return [
        Skipped(filename=str(source.name), reason=source.skip_reason, error=None)
        for source in sources
        if source.skip_reason
    ]
