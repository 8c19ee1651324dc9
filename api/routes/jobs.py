"""Asynchronous jobs on a collection."""

from typing import Annotated

from fastapi import APIRouter, Body, Header, Path, Query, Response

from api.dependencies import Context
from api.openapi import describe_binary_response
from api.parameters import Cursor, PageSize
from api.uploads.route import UploadRequest, register_upload_route
from service.enrolment import Enroller
from service.errors import InvalidInputError
from service.jobs import query_upload
from service.jobs.query_enrolment import prepare_query_enrolment
from service.jobs.query_images import REDUCED_SIDE
from service.jobs.reports import read_threshold_plot, render_query_image, render_report
from service.jobs.submission import create_job, start_evaluation
from ume_client.schemas.collections import Enrolment
from ume_client.schemas.common import COLLECTION_NAME
from ume_client.schemas.jobs import (
    Job,
    JobPage,
    JobRequest,
    QueryEnrolment,
    QueryUpload,
    QueryUploadOptions,
    ReportFormat,
)

router = APIRouter(tags=["Jobs"])

_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "html": "text/html"}
_NO_STORE = {"Cache-Control": "no-store"}
_EXAMPLES = [
    {"kind": "comparison", "collection": "parts"},
    {"kind": "robustness", "collection": "parts", "preset": "paper"},
    {"kind": "evaluation", "collection": "parts", "max_error_rate": 0.01},
    {"kind": "refit", "collection": "parts", "settings": {"method": "plain", "levels": 50}},
]
JobId = Annotated[str, Path(description="The `id` that submitting the job returned.")]
QueryId = Annotated[str, Path(description="The query's `id`, from the evaluation's result or CSV report.")]
Form = Annotated[ReportFormat, Path(description="The report's format.")]
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=200, description="Sending the same request and key again gives the same job."),
]


@router.post("/v1/jobs", status_code=202)
def submit_job(
    context: Context,
    request: Annotated[JobRequest, Body(examples=_EXAMPLES)],
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start a study or a refit. A study works on the examples that the collection has now.

    An evaluation waits for its queries and for `…/start`.
    """
    return create_job(context.store, context.settings, request, idempotency_key)


@router.get("/v1/jobs")
def list_jobs(
    context: Context,
    collection: Annotated[
        str | None, Query(pattern=COLLECTION_NAME, description="Only this collection's.")
    ] = None,
    cursor: Cursor = None,
    limit: PageSize = 100,
) -> JobPage:
    """Jobs without their results, newest first."""
    return context.store.jobs.list_page(collection, cursor, limit)


@router.get("/v1/jobs/{job_id}")
def get_job(context: Context, job_id: JobId) -> Job:
    """A job's status and progress, and its result once it has succeeded."""
    return context.store.jobs.get(job_id)


@router.post("/v1/jobs/{job_id}/cancel")
def cancel_job(context: Context, job_id: JobId) -> Job:
    """Stop a job within two seconds. One that has already ended stays as it is."""
    return context.store.jobs.cancel(job_id)


@router.delete("/v1/jobs/{job_id}", status_code=204)
def delete_job(context: Context, job_id: JobId) -> None:
    """Stop a job if need be, and delete it with its result and reports."""
    context.store.jobs.delete(job_id)


@router.get(
    "/v1/jobs/{job_id}/report.{form}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
def get_report(context: Context, job_id: JobId, form: Form) -> Response:
    """A finished study as JSON, as CSV, or as one self-contained HTML page."""
    return Response(render_report(context.store, job_id, form), media_type=_MEDIA_TYPES[form])


@register_upload_route(
    router,
    "/v1/jobs/{job_id}/queries",
    body="examples",
    options=QueryUploadOptions,
    response_model=QueryUpload,
)
def add_queries(request: UploadRequest[QueryUploadOptions]) -> QueryUpload:
    """Add labelled queries to an evaluation that has not started: images or zips, as in an enrolment.

    A label that is not enrolled marks an unenrolled object. A multipart file named `manifest.json`, with
    `{"queries": [{"file": …, "labels": […]}]}`, gives each other file any number of acceptable labels.
    """
    context, options, form = request.context, request.options, request.form
    if form.mask or form.text_fields.keys() - {"label"}:
        raise InvalidInputError("A query takes only `label`: no box, polygon, mask or metadata.")
    uploads = form.get_uploads(options.filename, options.filename_encoding)
    labels = form.get_values("label", options.label)
    return query_upload.add_queries(
        context.store,
        context.settings,
        request.path_parameters["job_id"],
        uploads,
        labels=labels,
        skip_invalid=options.skip_invalid,
    )


@router.post("/v1/jobs/{job_id}/start", status_code=202)
def start_job(context: Context, job_id: JobId) -> Job:
    """Start an evaluation on the queries that it has, and the examples that the collection has now."""
    return start_evaluation(context.store, context.settings, job_id)


@router.get(
    "/v1/jobs/{job_id}/plot.png",
    response_class=Response,
    responses=describe_binary_response("The plot.", "image/png"),
)
def get_threshold_plot(context: Context, job_id: JobId) -> Response:
    """An evaluation's accepted, wrong and false accept rates against `min_score`."""
    return Response(read_threshold_plot(context.store, job_id), media_type="image/png")


@router.get(
    "/v1/jobs/{job_id}/queries/{query_id}/image",
    response_class=Response,
    responses=describe_binary_response("The image.", "image/jpeg"),
)
def get_query_image(
    context: Context,
    job_id: JobId,
    query_id: QueryId,
    size: Annotated[int, Query(ge=1, le=4096, description="The longest side, at most.")] = REDUCED_SIDE,
    annotate: Annotated[bool, Query(description="Draw the best match's outline and differences.")] = False,
) -> Response:
    """An evaluation's query, upright and without metadata."""
    content = render_query_image(context.store, job_id, query_id, size, annotate=annotate)
    return Response(content, media_type="image/jpeg", headers=_NO_STORE)


@router.post("/v1/jobs/{job_id}/queries/{query_id}/enrol")
def enrol_query(
    context: Context, job_id: JobId, query_id: QueryId, request: QueryEnrolment | None = None
) -> Enrolment:
    """Enrol a query of a succeeded evaluation as an example of its collection. The request is idempotent."""
    query = prepare_query_enrolment(context.store, job_id, query_id, request or QueryEnrolment())
    enroller = Enroller(context.store, context.galleries, context.settings, query.collection)
    enrolment = enroller.enrol([query.upload], labels=[query.label], region=query.region)
    context.store.jobs.get_query_store(job_id).record_enrolment(query_id, enrolment.examples[0].id)
    return enrolment
