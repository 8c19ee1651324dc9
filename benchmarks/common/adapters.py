"""The service as a recogniser: over HTTP, or its method alone in this process."""

import io
import tempfile
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.common.baselines import Examples, Prediction
from benchmarks.common.server import run_server
from service.imaging.decoding import decode_image
from service.imaging.image import DecodedImage
from service.imaging.limits import Limits
from service.imaging.working_copy import pack_working_copy, unpack_working_copy
from service.recognition.factory import build_method
from service.recognition.in_memory import build_gallery
from service.recognition.interface import Entry, Source
from service.recognition.plain import compute_image_moments
from ume_client.schemas.settings import CollectionSettings

_ZIP_EXAMPLES = 2000
_BATCH_SIZE = 240


def build_zip(examples: Examples) -> bytes:
    """A zip with a directory for each label."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, (label, file) in enumerate(examples):
            archive.writestr(f"{label}/{number}.png", file)
    return buffer.getvalue()


def create_client(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=1800, trust_env=False)


@contextmanager
def run_temporary_service() -> Iterator[httpx.Client]:
    """A client of a new server, whose data is thrown away afterwards."""
    with (
        tempfile.TemporaryDirectory() as directory,
        run_server(Path(directory)) as server,
        create_client(server.url) as http,
    ):
        yield http


class HttpRecogniser:
    """A collection of its own on a running server."""

    def __init__(self, http: httpx.Client, name: str | None = None, /, **settings: Any) -> None:
        self.http, self._settings = http, settings
        self.name = name or f"benchmark-{uuid.uuid4().hex[:8]}"
        self.path = f"/v1/collections/{self.name}"

    def enrol(self, examples: Examples) -> None:
        self.http.delete(self.path)
        self.http.put(self.path, json=self._settings).raise_for_status()
        self.add(examples)

    def add(self, examples: Examples) -> None:
        for start in range(0, len(examples), _ZIP_EXAMPLES):
            self.post("examples", build_zip(examples[start : start + _ZIP_EXAMPLES]))

    def classify(self, file: bytes) -> Prediction:
        response = self.post("classify", file)
        if not response["matches"]:
            return Prediction(None, None)
        return _parse_prediction(response["matches"][0])._replace(label=response["label"])

    def detect(self, file: bytes) -> list[Prediction]:
        return [_parse_prediction(match) for match in self.post("detect", file)["objects"]]

    def classify_batch(self, files: Sequence[bytes]) -> None:
        for start in range(0, len(files), _BATCH_SIZE):
            parts = [("images", file) for file in files[start : start + _BATCH_SIZE]]
            self.http.post(f"{self.path}/classify/batch", files=parts).raise_for_status()

    def post(self, route: str, file: bytes) -> Any:
        response = self.http.post(f"{self.path}/{route}", content=file)
        if response.is_error:
            raise RuntimeError(f"{route} returned {response.status_code}: {response.text}")
        return response.json()


class InProcessRecogniser:
    """The same predictions without a server, Redis or HTTP, for profiling a method."""

    def __init__(self, **settings: Any) -> None:
        self.method = build_method(CollectionSettings(**settings))
        self.enrol([])

    def enrol(self, examples: Examples) -> None:
        self.copies: dict[str, bytes] = {}
        entries = [self.build_entry(label, file) for label, file in examples]
        self.gallery = build_gallery(
            self.method, entries, lambda example_id: unpack_working_copy(self.copies[example_id])
        )

    def build_entry(self, label: str, file: bytes) -> Entry:
        image, example_id = decode_image(file, Limits()), str(len(self.copies))
        self.copies[example_id] = pack_working_copy(image)
        source = Source(unpack_working_copy(self.copies[example_id]), compute_image_moments(image))
        return Entry(example_id, label, self.method.extract_features(source))

    def classify(self, file: bytes) -> Prediction:
        result = self.gallery.classify(self._decode_query(file, detecting=False), 5)
        if not result.matches:
            return Prediction(None, None)
        best = result.matches[0]
        return Prediction(best.class_id, None if result.reason else best.class_id, best.outline)

    def detect(self, file: bytes) -> list[Prediction]:
        matches = self.gallery.detect(self._decode_query(file, detecting=True)).objects
        return [Prediction(match.class_id, match.class_id, match.outline) for match in matches]

    def _decode_query(self, file: bytes, *, detecting: bool) -> DecodedImage:
        return decode_image(file, Limits(), self.method.get_query_side(detecting=detecting))


def _parse_prediction(match: dict[str, Any]) -> Prediction:
    return Prediction(match["label"], match["label"], match["outline"] and np.array(match["outline"], float))
