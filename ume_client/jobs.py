"""Submitting and polling jobs."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from uuid import uuid4

from ume_client.batches import split_into_batches
from ume_client.errors import JobFailed, JobTimeout, UmeError
from ume_client.images import Image, Polygon, Upload, build_polygon_json, build_upload
from ume_client.schemas.collections import Enrolment, Skipped
from ume_client.schemas.jobs import (
    QUERY_MANIFEST_NAME,
    Job,
    JobKind,
    JobPage,
    JobRequest,
    ManifestQuery,
    QueryManifest,
    QueryUpload,
    ReportFormat,
)
from ume_client.transport import Transport, quote_path_segment

MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.02, 0.5
POLL_FRACTION = 0.03  # of the time waited so far, which bounds the relative delay that polling adds


class AsyncJobs:
    """`AsyncClient.jobs`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def start(self, /, kind: JobKind, collection: str, **parameters: object) -> Job:
        """Queue a job. The parameters are those of `POST /v1/jobs`."""
        idempotency_header = {"Idempotency-Key": uuid4().hex}
        request = {**parameters, "kind": kind, "collection": collection}
        return await self._transport.request_model(
            Job, "POST", "/v1/jobs", json=request, headers=idempotency_header
        )

    async def submit(self, request: JobRequest) -> Job:
        """Queue a job from its schema, such as the `refit` that a study recommends."""
        parameters = request.model_dump(mode="json", exclude_unset=True, exclude={"kind", "collection"})
        return await self.start(request.kind, request.collection, **parameters)

    async def evaluate(
        self,
        collection: str,
        queries: Iterable[tuple[Image, str | Sequence[str] | None]],
        *,
        min_score: float | None = None,
        max_error_rate: float | None = None,
        on_skip: Callable[[Skipped], object] | None = None,
    ) -> Job:
        """Upload (image, acceptable labels) pairs in batches, and queue their evaluation.

        A query with no enrolled label shows an unenrolled object. An unusable image raises an error, unless
        `on_skip` is given to receive it. If the upload fails, the job is deleted.
        """
        parameters = {} if max_error_rate is None else {"max_error_rate": max_error_rate}
        job = await self.start("evaluation", collection, min_score=min_score, **parameters)
        path, params = _build_job_path(job.id), {"skip_invalid": on_skip is not None}
        uploads = ((build_upload(image), labels) for image, labels in queries)
        batches = split_into_batches(uploads, get_size=lambda query: len(query[0].content))
        try:
            while batch := await self._transport.io.run_blocking(lambda: next(batches, None)):
                response = await self._transport.request_model(
                    QueryUpload, "POST", f"{path}/queries", params=params, files=_build_query_parts(batch)
                )
                if on_skip:
                    for skipped in response.skipped:
                        on_skip(skipped)
            return await self._transport.request_model(Job, "POST", f"{path}/start")
        except BaseException:
            with contextlib.suppress(UmeError):  # the service fails a job that is never started
                await self.delete(job.id)
            raise

    async def query_image(
        self, job_id: str, query_id: str, *, size: int | None = None, annotate: bool = False
    ) -> bytes:
        """An evaluation's query as a JPEG. `annotate` draws its best match's outline and differences."""
        path, params = f"{_build_query_path(job_id, query_id)}/image", {"size": size, "annotate": annotate}
        return (await self._transport.send("GET", path, params=params)).content

    async def enrol_query(
        self, job_id: str, query_id: str, *, label: str | None = None, polygon: Polygon | None = None
    ) -> Enrolment:
        """Enrol an evaluation's query as an example, by default under its own label."""
        corners = build_polygon_json(polygon)
        path, request = f"{_build_query_path(job_id, query_id)}/enrol", {"label": label, "polygon": corners}
        return await self._transport.request_model(Enrolment, "POST", path, json=request)

    async def get(self, job_id: str) -> Job:
        return await self._transport.request_model(Job, "GET", _build_job_path(job_id))

    async def list(self, collection: str | None = None) -> AsyncIterator[Job]:
        """Newest first, without their results."""
        async for page in self._transport.iterate_pages(JobPage, "/v1/jobs", collection=collection):
            for job in page.jobs:
                yield job

    async def wait(
        self, job_id: str, *, timeout: float | None = None, on_progress: Callable[[Job], object] | None = None
    ) -> Job:
        """The job once it has succeeded. Raises JobFailed, or JobTimeout after `timeout` seconds."""
        started = time.monotonic()
        while True:
            job = await self.get(job_id)
            if on_progress:
                on_progress(job)
            if job.status == "succeeded":
                return job
            if job.finished:
                raise JobFailed(job)
            elapsed = time.monotonic() - started
            if timeout is not None and elapsed >= timeout:
                raise JobTimeout(f"Job {job_id} is still {job.status} after {timeout:g} s.")
            await self._transport.io.sleep(
                min(max(POLL_FRACTION * elapsed, MIN_POLL_SECONDS), MAX_POLL_SECONDS)
            )

    async def report(self, job_id: str, format: ReportFormat = "html") -> bytes:
        path = f"{_build_job_path(job_id)}/report.{quote_path_segment(format)}"
        return (await self._transport.send("GET", path)).content

    async def cancel(self, job_id: str) -> Job:
        return await self._transport.request_model(Job, "POST", f"{_build_job_path(job_id)}/cancel")

    async def delete(self, job_id: str) -> None:
        await self._transport.send("DELETE", _build_job_path(job_id))


def _build_job_path(job_id: str) -> str:
    return f"/v1/jobs/{quote_path_segment(job_id)}"


def _build_query_path(job_id: str, query_id: str) -> str:
    return f"{_build_job_path(job_id)}/queries/{quote_path_segment(query_id)}"


def _build_query_parts(
    batch: Sequence[tuple[Upload, str | Sequence[str] | None]],
) -> list[tuple[str, Upload]]:
    """Number the files, as their names may repeat, and put their names and labels in a manifest."""
    entries = [
        ManifestQuery(
            file=str(index),
            name=upload.filename,
            labels=[labels] if isinstance(labels, str) else list(labels or ()),
        )
        for index, (upload, labels) in enumerate(batch)
    ]
    manifest = Upload(QUERY_MANIFEST_NAME, QueryManifest(queries=entries).model_dump_json().encode())
    images = (Upload(str(index), upload.content) for index, (upload, _) in enumerate(batch))
    return [("images", upload) for upload in (manifest, *images)]
