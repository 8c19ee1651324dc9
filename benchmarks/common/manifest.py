"""Sets of photographs, each a directory with a manifest.json:

{"task": "classify" or "detect",
 "examples": [{"label": ..., "file": ..., "box": optional [x, y, width, height]}],
 "queries": [{"file": ..., "labels": [every enrolled label that is visible]}]}
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common.datasets import read_rgb
from service.samples.augmentation import encode_image


class Query(NamedTuple):
    labels: list[str]  # empty if the object is not enrolled
    file: bytes


class ImageSet(NamedTuple):
    name: str
    examples: list[tuple[str, bytes]]
    queries: list[Query]
    task: str = "classify"


def load_image_set(directory: Path) -> ImageSet:
    manifest = json.loads((directory / "manifest.json").read_text())
    examples = [(each["label"], _read_example(directory, each)) for each in manifest["examples"]]
    queries = [Query(each["labels"], (directory / each["file"]).read_bytes()) for each in manifest["queries"]]
    return ImageSet(directory.name, examples, queries, manifest.get("task", "classify"))


def _read_example(directory: Path, example: dict[str, Any]) -> bytes:
    """A box is applied by cropping, so that every recogniser gets the same pixels."""
    path: Path = directory / example["file"]
    if "box" not in example:
        return path.read_bytes()
    x, y, width, height = map(round, example["box"])
    return encode_image(read_rgb(path)[y : y + height, x : x + width].copy())
