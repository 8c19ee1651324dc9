"""Expands the uploads of an enrolment, including zips, to labelled files."""

import mimetypes
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from service.errors import InvalidInputError, ServiceError, UnsupportedFormatError
from service.imaging.limits import Limits
from service.uploads.manifest import Manifest, NotAManifestError, decode_manifest, parse_manifest
from service.uploads.manifest_files import UNLISTED_REASON, assign_rows, describe_unusable_row, find_manifest
from service.uploads.path_labels import derive_labels, get_skip_reason
from service.uploads.upload import RegionOfInterest, Upload
from service.uploads.zip_reader import SkippedMember, ZipContents, ZipUsage, is_zip, read_zip
from ume_client.schemas.collections import Skipped
from ume_client.schemas.common import Metadata
from ume_client.schemas.labels import ManifestEntry

MAX_REPORTED_ROW_COUNT = 10  # in the error of an all-or-nothing enrolment


class LabelledFile(NamedTuple):
    filename: str | None
    label: str
    read: Callable[[], bytes]
    is_from_zip: bool
    metadata: Metadata | None = None  # of its class; its keys override those of the request's `metadata`
    region: RegionOfInterest | None = None  # overrides the request's region

    def is_non_image(self, error: ServiceError) -> bool:
        """Whether this is some other file in a zip, and not an image that cannot be read."""
        kind = mimetypes.guess_type(self.filename or "")[0] or ""
        return (
            self.is_from_zip and isinstance(error, UnsupportedFormatError) and not kind.startswith("image/")
        )


def list_labelled_files(
    uploads: Sequence[Upload], labels: Sequence[str], limits: Limits, *, skip_invalid: bool = False
) -> tuple[list[LabelledFile], list[Skipped]]:
    """Return the files in order, and the skipped ones. `labels` has 0, 1 or `len(uploads)` items."""
    if len(labels) not in (0, 1, len(uploads)):
        raise InvalidInputError(
            f"There are {len(labels)} labels for {len(uploads)} files. Give one, or one each."
        )
    explicit_labels: Sequence[str | None] = (
        labels if len(labels) > 1 else [labels[0] if labels else None] * len(uploads)
    )
    paths = [PurePosixPath((upload.filename or "").replace("\\", "/").lstrip("/")) for upload in uploads]
    skip_reasons = {path: reason for path in paths if len(paths) > 1 and (reason := get_skip_reason(path))}
    included_paths = [path for path in paths if path not in skip_reasons]
    inferred = dict(zip(included_paths, derive_labels(included_paths), strict=True))
    files, skipped, zip_usage = [], [], ZipUsage()
    for upload, label, path in zip(uploads, explicit_labels, paths, strict=True):
        if path in skip_reasons:
            skipped.append(Skipped(filename=str(path), reason=skip_reasons[path], error=None))
        elif is_zip(upload.read_head()):
            contents = read_zip(upload.file, limits, upload.filename_encoding, zip_usage)
            zip_files, zip_skipped = _list_zip_files(contents, label, skip_invalid=skip_invalid)
            zip_usage.add_entries(max(len(zip_files) - len(contents.members), 0), limits)  # repeated files
            files += zip_files
            skipped += zip_skipped
        elif label is None and not upload.filename:
            raise InvalidInputError("The image has no label. Add ?label=… to the URL.")
        else:
            label = inferred[path] if label is None else label
            files.append(LabelledFile(upload.filename, label, partial(upload.read, limits), False))
    return files, skipped


def _list_zip_files(
    contents: ZipContents, label: str | None, *, skip_invalid: bool
) -> tuple[list[LabelledFile], list[Skipped]]:
    """Label the members by `label`, or else by the zip's manifest, or else by their paths."""
    reasons = dict(contents.skipped)
    paths = [PurePosixPath(member.name) for member in contents.members]
    if label is None and (manifest_path := find_manifest([*paths, *contents.manifest_readers])):
        try:
            manifest = parse_manifest(decode_manifest(contents.manifest_readers[manifest_path]()))
        except NotAManifestError as error:  # an unrelated file of that name
            reasons[str(manifest_path)] = str(error)
        else:
            return _apply_manifest(contents, manifest, manifest_path, skip_invalid=skip_invalid)
    files = [
        LabelledFile(name, path_label if label is None else label, read, True)
        for name, path_label, read in contents.members
    ]
    return files, [Skipped(filename=name, reason=reason, error=None) for name, reason in reasons.items()]


def _apply_manifest(
    contents: ZipContents, manifest: Manifest, manifest_path: PurePosixPath, *, skip_invalid: bool
) -> tuple[list[LabelledFile], list[Skipped]]:
    paths = [PurePosixPath(member.name) for member in contents.members]
    assignment = assign_rows(manifest, paths, [manifest_path.parent])
    skipped = [describe_unusable_row(str(manifest_path), row) for row in assignment.unusable_rows]
    if skipped and not skip_invalid:
        listed = " ".join(f"{row.filename}: {row.reason}" for row in skipped[:MAX_REPORTED_ROW_COUNT])
        raise InvalidInputError(
            f"{listed} Nothing was enrolled; skip_invalid=true enrols the other rows and lists each unusable "
            f"one ({len(skipped):,})."
        )
    files, reasons = [], [item for item in contents.skipped if item.name != str(manifest_path)]
    for member, entries in zip(contents.members, assignment.entries, strict=True):
        if not entries:
            reasons.append(SkippedMember(member.name, UNLISTED_REASON))
        for entry in entries:
            # Not `is_from_zip`: a file that a row names must be an image.
            files.append(
                LabelledFile(
                    member.name, entry.label, member.read, False, entry.metadata, _build_region(entry)
                )
            )
    return files, skipped + [Skipped(filename=name, reason=reason, error=None) for name, reason in reasons]


def _build_region(entry: ManifestEntry) -> RegionOfInterest | None:
    # Lists, as a request's region has, so that both give the same upload digest.
    polygon = None if entry.polygon is None else [list(corner) for corner in entry.polygon]
    return RegionOfInterest(entry.box, polygon) if entry.box or polygon else None
