"""One collection: its examples, its classes, and queries against them."""

import json
import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from pydantic import BaseModel

from ume_client.batches import split_into_batches
from ume_client.errors import UnusableInput
from ume_client.files import FileBody
from ume_client.images import (
    DEFAULT_FILENAME,
    Box,
    Image,
    Polygon,
    build_polygon_json,
    build_region_params,
    build_request_body,
    build_upload,
)
from ume_client.options import (
    Filter,
    RecognitionOptions,
    build_filter_terms,
    build_recognition_params,
    encode_metadata,
)
from ume_client.schemas.collections import (
    ClassDetail,
    ClassPage,
    ClassSummary,
    Collection,
    Enrolment,
    Example,
    ExamplePage,
)
from ume_client.schemas.recognition import (
    BatchClassification,
    BatchDetection,
    BatchDetectionItem,
    BatchItem,
    Classification,
    Detection,
)
from ume_client.transport import Transport, quote_path_segment


class AsyncRemoteCollection:
    """Get one from `AsyncClient.collection` or `AsyncClient.create_collection`."""

    def __init__(self, transport: Transport, name: str) -> None:
        self.name = name
        self._transport = transport
        self._path = f"/v1/collections/{quote_path_segment(name)}"

    async def info(self) -> Collection:
        return await self._transport.request_model(Collection, "GET", self._path)

    async def configure(self, /, **settings: object) -> Collection:
        """Change these settings and keep the others. Creates the collection if there is none."""
        return await self._transport.request_model(Collection, "PUT", self._path, json=settings)

    async def delete(self) -> None:
        await self._transport.send("DELETE", self._path)

    async def enrol(
        self,
        *images: Image,
        label: str | Sequence[str] | None = None,
        box: Box | None = None,
        polygon: Polygon | None = None,
        mask: Image | None = None,
        metadata: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        skip_invalid: bool = False,
        filename_encoding: str | None = None,
    ) -> Enrolment:
        """Store images, or zips of them, in one request. One invalid image fails them all.

        `label` is one for all or one for each. Without it, labels come from file names and zip paths.
        `metadata`, also one for all or one for each, replaces that of the images' classes.
        `filename_encoding` is the code page of a zip's names, if they are not UTF-8.
        """
        files = [("images", await self._transport.io.run_blocking(build_upload, image)) for image in images]
        if label is None and any(file.filename == DEFAULT_FILENAME for _, file in files):
            raise UnusableInput("Bytes, PIL images and arrays have no file name: give a label.")
        if mask is not None:
            files.append(("mask", await self._transport.io.run_blocking(build_upload, mask)))
        params = {
            "skip_invalid": skip_invalid,
            "filename_encoding": filename_encoding,
            **build_region_params(box, polygon),
        }
        fields = {} if label is None else {"label": [label] if isinstance(label, str) else list(label)}
        if metadata is not None:
            fields["metadata"] = list(
                map(encode_metadata, metadata if isinstance(metadata, Sequence) else [metadata])
            )
        path = f"{self._path}/examples"
        return await self._transport.request_model(
            Enrolment, "POST", path, params=params, data=fields, files=files
        )

    async def classify(
        self,
        image: Image,
        *,
        limit: int | None = None,
        box: Box | None = None,
        polygon: Polygon | None = None,
        mask: Image | None = None,
        **options: Unpack[RecognitionOptions],
    ) -> Classification:
        """What the image shows, and where. `label` is None, with a `reason`, if it is not recognised."""
        params = {"limit": limit, **build_region_params(box, polygon), **build_recognition_params(**options)}
        body = await self._transport.io.run_blocking(build_request_body, image, mask)
        path = f"{self._path}/classify"
        return await self._transport.request_model(Classification, "POST", path, params=params, **body)

    async def classify_many(
        self, images: Iterable[Image], *, limit: int | None = None, **options: Unpack[RecognitionOptions]
    ) -> list[BatchItem]:
        """A result or an error for each image, in order. Any number of images is sent in batches."""
        params = {"limit": limit, **build_recognition_params(**options)}
        batches = await self._send_batches(BatchClassification, "classify", images, params)
        return [item for batch in batches for item in batch.results]

    async def detect(
        self,
        image: Image,
        *,
        box: Box | None = None,
        polygon: Polygon | None = None,
        mask: Image | None = None,
        **options: Unpack[RecognitionOptions],
    ) -> Detection:
        """Every enrolled object in the image, and the `candidates` that were located but not accepted."""
        params = build_region_params(box, polygon) | build_recognition_params(**options)
        body = await self._transport.io.run_blocking(build_request_body, image, mask)
        path = f"{self._path}/detect"
        return await self._transport.request_model(Detection, "POST", path, params=params, **body)

    async def detect_many(
        self, images: Iterable[Image], **options: Unpack[RecognitionOptions]
    ) -> list[BatchDetectionItem]:
        """As `classify_many`, with a detection as each result."""
        params = build_recognition_params(**options)
        batches = await self._send_batches(BatchDetection, "detect", images, params)
        return [item for batch in batches for item in batch.results]

    async def annotate(
        self,
        image: Image,
        using: Literal["classify", "detect"] = "classify",
        **options: Unpack[RecognitionOptions],
    ) -> bytes:
        """A JPEG of the image with the labels and outlines drawn on it."""
        params = {"annotate": True, **build_recognition_params(**options)}
        body = await self._transport.io.run_blocking(build_request_body, image)
        path = f"{self._path}/{quote_path_segment(using)}"
        return (await self._transport.send("POST", path, params=params, **body)).content

    async def examples(self, class_id: str | None = None) -> AsyncIterator[Example]:
        async for page in self._transport.iterate_pages(
            ExamplePage, f"{self._path}/examples", class_id=class_id
        ):
            for example in page.examples:
                yield example

    async def example(self, example_id: str) -> Example:
        return await self._transport.request_model(Example, "GET", self._build_example_path(example_id))

    async def example_image(self, example_id: str, *, size: int | None = None) -> bytes:
        """The stored copy, as a PNG, with at most `size` pixels on its longest side."""
        path = f"{self._build_example_path(example_id)}/image"
        return (await self._transport.send("GET", path, params={"size": size})).content

    async def redraw_example(
        self, example_id: str, *, box: Box | None = None, polygon: Polygon | None = None
    ) -> Example:
        """Replace the example's region, in pixels of its upload. With neither argument, remove it."""
        region = {
            "box": None if box is None else [float(number) for number in box],
            "polygon": build_polygon_json(polygon),
        }
        return await self._transport.request_model(
            Example, "PATCH", self._build_example_path(example_id), json=region
        )

    async def delete_example(self, example_id: str) -> None:
        await self._transport.send("DELETE", self._build_example_path(example_id))

    async def classes(
        self, label: str | None = None, *, search: str | None = None, filter: Filter | None = None
    ) -> AsyncIterator[ClassSummary]:
        """The classes in label order: all, or those with this `label`, label substring or metadata."""
        params = {"label": label, "search": search, "filter": build_filter_terms(filter)}
        async for page in self._transport.iterate_pages(ClassPage, f"{self._path}/classes", **params):
            for summary in page.classes:
                yield summary

    async def class_detail(self, class_id: str) -> ClassDetail:
        return await self._transport.request_model(ClassDetail, "GET", self._build_class_path(class_id))

    async def rename_class(self, class_id: str, label: str, *, merge: bool = False) -> ClassSummary:
        change = {"label": label, "merge": merge}
        return await self._transport.request_model(
            ClassSummary, "PATCH", self._build_class_path(class_id), json=change
        )

    async def set_metadata(self, class_id: str, metadata: Mapping[str, Any]) -> ClassSummary:
        """Replace the class's metadata. `{}` clears it."""
        change = {"metadata": json.loads(encode_metadata(metadata))}
        return await self._transport.request_model(
            ClassSummary, "PATCH", self._build_class_path(class_id), json=change
        )

    async def delete_class(self, class_id: str) -> None:
        await self._transport.send("DELETE", self._build_class_path(class_id))

    async def export_to(self, path: str | os.PathLike[str]) -> None:
        """Save the archive. An existing file is replaced atomically."""
        await self._transport.download(f"{self._path}/export", Path(path))

    async def import_from(self, path: str | os.PathLike[str]) -> Collection:
        """Create this collection from an archive."""
        archive = FileBody(Path(path))
        request: dict[str, Any] = {
            "content": self._transport.io.adapt_body(archive),
            "headers": archive.headers,
            "timeout": None,
        }
        return await self._transport.request_model(Collection, "POST", f"{self._path}/import", **request)

    async def _send_batches[Model: BaseModel](
        self, model: type[Model], route: str, images: Iterable[Image], params: Mapping[str, Any]
    ) -> list[Model]:
        path, responses = f"{self._path}/{route}/batch", []
        batches = split_into_batches(map(build_upload, images), get_size=lambda file: len(file.content))
        while batch := await self._transport.io.run_blocking(lambda: next(batches, None)):
            files = [("images", file) for file in batch]
            responses.append(
                await self._transport.request_model(model, "POST", path, params=params, files=files)
            )
        return responses

    def _build_example_path(self, example_id: str) -> str:
        return f"{self._path}/examples/{quote_path_segment(example_id)}"

    def _build_class_path(self, class_id: str) -> str:
        return f"{self._path}/classes/{quote_path_segment(class_id)}"
