"""Selects the example files of a directory tree, and derives their labels from their paths."""

import os
from collections.abc import Sequence
from pathlib import PurePosixPath

MANIFEST_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
MANIFEST_NAMES = tuple(f"manifest{suffix}" for suffix in MANIFEST_SUFFIXES)
_MISNAMED_MANIFEST_REASON = "not an image; a manifest is named manifest.csv or manifest.jsonl"
NESTED_SKIP_REASONS = {  # by suffix
    ".zip": "a zip inside a directory is not unpacked; add it on its own",
    **dict.fromkeys((".xlsx", ".ods"), "not an image; to use it as a manifest, save it as manifest.csv"),
    **dict.fromkeys((".tsv", ".jsonl", ".ndjson"), _MISNAMED_MANIFEST_REASON),
}

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
_DOCUMENT_SUFFIXES = {".txt", ".md", ".json", ".xml", ".yaml", ".yml", ".html", ".xmp", ".aae"}
_SEPARATOR = "__"


def get_skip_reason(path: PurePosixPath) -> str | None:
    """Return why `path` is not an example, or None to decode it as an image whatever its extension."""
    if any(part.lower() in _SYSTEM_NAMES or (part.startswith(".") and part != "..") for part in path.parts):
        return "a hidden or system file"
    if path.name.lower() in MANIFEST_NAMES:
        return "not an image; a manifest is used only in the top directory, and if no label is given"
    if path.suffix.lower() == ".csv":  # not `.jsonl`, which is a member of an exported archive
        return _MISNAMED_MANIFEST_REASON
    if path.suffix.lower() in _DOCUMENT_SUFFIXES or path.name.upper() in ("README", "LICENSE"):
        return "not an image"
    return None


def get_nested_skip_reason(path: PurePosixPath) -> str | None:
    """As `get_skip_reason`, for a file that was found inside a directory or a zip.

    A file that only this rule skips is still passed to `derive_labels`, as a zip's members are.
    """
    return get_skip_reason(path) or NESTED_SKIP_REASONS.get(path.suffix.lower())


def derive_labels(paths: Sequence[PurePosixPath]) -> list[str]:
    """Label each path by its directories, without the leading ones that all paths share.

    A path with no directory left takes the part of its file name before `__`. Failing that, it takes the
    directory's name if all paths are in that one directory, and otherwise its file name's stem.
    """
    directories = [path.parent.parts for path in paths]
    common_depth = len(os.path.commonprefix(directories))  # noqa: RUF071 (these are tuples of whole names)
    is_single_directory = common_depth > 0 and all(len(parts) == common_depth for parts in directories)
    return [
        "/".join(parts[common_depth:])
        or _get_name_prefix(path)
        or (path.parent.name if is_single_directory else path.stem)
        for path, parts in zip(paths, directories, strict=True)
    ]


def _get_name_prefix(path: PurePosixPath) -> str:
    prefix, separator, _ = path.stem.partition(_SEPARATOR)
    return prefix if separator else ""
