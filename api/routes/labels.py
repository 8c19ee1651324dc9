"""Labels for a directory tree, for clients that upload it in several requests."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from fastapi import APIRouter

from service.uploads.manifest import parse_manifest
from service.uploads.manifest_files import UNLISTED_REASON, assign_rows, find_manifest, find_top_directory
from service.uploads.path_labels import derive_labels, get_nested_skip_reason, get_skip_reason
from ume_client.schemas.labels import PathLabel, PathLabels, PathList

router = APIRouter(prefix="/v1/labels", tags=["Examples"])


@router.post("")
def label_paths(path_list: PathList) -> PathLabels:
    """The label that each file would get in a zip with these paths. No path is opened, and nothing is stored.

    Send the whole tree at once, because a label depends on the directories that all files share. With a
    `manifest`, its rows give each file's label, region and metadata.
    """
    paths = [PurePosixPath(path.replace("\\", "/").lstrip("/")) for path in path_list.paths]
    manifest_path = find_manifest(paths)
    if path_list.manifest is None:
        result = _label_by_paths(paths)
    else:
        result = _label_by_manifest(paths, path_list.manifest, manifest_path)
    result.manifest_path = None if manifest_path is None else path_list.paths[paths.index(manifest_path)]
    return result


def _label_by_paths(paths: Sequence[PurePosixPath]) -> PathLabels:
    included_paths = [path for path in paths if not get_skip_reason(path)]
    labels = dict(zip(included_paths, derive_labels(included_paths), strict=True))
    files = []
    for path in paths:
        reason = get_nested_skip_reason(path)
        files.append(PathLabel(label=None if reason else labels[path], skip_reason=reason))
    return PathLabels(files=files)


def _label_by_manifest(
    paths: Sequence[PurePosixPath], text: str, manifest_path: PurePosixPath | None
) -> PathLabels:
    images = list(dict.fromkeys(path for path in paths if not get_nested_skip_reason(path)))
    base_directory = manifest_path.parent if manifest_path else find_top_directory(images)
    assignment = assign_rows(parse_manifest(text), images, [base_directory, PurePosixPath()])
    entries_by_path = dict(zip(images, assignment.entries, strict=True))
    files = [
        PathLabel(label=entries[0].label, skip_reason=None, entries=entries)
        if (entries := entries_by_path.get(path))
        else PathLabel(label=None, skip_reason=get_nested_skip_reason(path) or UNLISTED_REASON)
        for path in paths
    ]
    if manifest_path is not None:
        files[paths.index(manifest_path)].skip_reason = "the manifest"
    return PathLabels(files=files, unusable_rows=assignment.unusable_rows)
