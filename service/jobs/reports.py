"""Study reports. They are rendered on request, so that they never show a deleted example."""

import json

from pydantic import TypeAdapter

from service.errors import ConflictError, NotFoundError
from service.imaging.drawing import create_thumbnail, encode_jpeg
from service.imaging.image import DecodedImage
from service.jobs.query_images import load_query_image
from service.store.collection_reader import Store
from service.studies.report.annotation import draw_match
from service.studies.report.table import render_csv, render_queries_csv
from ume_client.schemas.jobs import EvaluationResult, Job, QueryResult, RefitResult, ReportFormat

QUERY_RESULTS = TypeAdapter(list[QueryResult])
_GALLERY_QUERY_SIDE, _GALLERY_EXAMPLE_SIDE = 560, 320


def render_report(store: Store, job_id: str, report_format: ReportFormat) -> str:
    jobs = store.jobs
    job = jobs.get(job_id)
    if job.kind == "refit" or isinstance(job.result, RefitResult):
        raise NotFoundError("A refit job has no report.")
    if job.result is None:
        raise _build_no_result_error(job)
    if report_format == "json":
        return job.result.model_dump_json()
    if report_format == "csv":
        if isinstance(job.result, EvaluationResult):
            return render_queries_csv(_read_query_results(store, job))
        return render_csv(job.result)
    from service.studies.report import page  # Jinja stays off the API's start-up path

    if isinstance(job.result, EvaluationResult):
        images = (_load_failure_images(store, job, failure) for failure in job.result.failures)
        return page.render_evaluation_html(job, read_threshold_plot(store, job_id), images)
    parts = jobs.read_report_parts(job_id)
    thumbnails = (
        store.read_image(job.collection, example_id) for example_id in json.loads(parts.pop("faces", "[]"))
    )
    return page.render_html(job, parts, thumbnails)


def get_evaluation_result(job: Job) -> EvaluationResult:
    if not isinstance(job.result, EvaluationResult):
        raise _build_no_result_error(job)
    return job.result


def read_threshold_plot(store: Store, job_id: str) -> bytes:
    get_evaluation_result(store.jobs.get_evaluation(job_id))
    return store.jobs.read_report_part(job_id, "thresholds")


def find_query_result(store: Store, job: Job, query_id: str) -> QueryResult:
    failures = get_evaluation_result(job).failures
    if not any(failure.id == query_id for failure in failures):  # only then parse every query's result
        failures = _read_query_results(store, job)
    for result in failures:
        if result.id == query_id:
            return result
    raise NotFoundError(f"The job {job.id} has no query with the id {query_id!r}.")


def render_query_image(store: Store, job_id: str, query_id: str, side: int, *, annotate: bool) -> bytes:
    """Return a JPEG, which carries none of the upload's metadata."""
    job = store.jobs.get_evaluation(job_id)
    image = _load_thumbnail(store, job, query_id, side)
    return encode_jpeg(
        draw_match(image, find_query_result(store, job, query_id).match) if annotate else image
    )


def _build_no_result_error(job: Job) -> ConflictError:
    return ConflictError(f"A job has results once it has succeeded, and this one's status is {job.status}.")


def _read_query_results(store: Store, job: Job) -> list[QueryResult]:
    return QUERY_RESULTS.validate_json(store.jobs.read_report_part(job.id, "queries"))


def _load_thumbnail(store: Store, job: Job, query_id: str, side: int) -> DecodedImage:
    # The decoder may undershoot the side that it is given by a quarter.
    return create_thumbnail(load_query_image(store.jobs.get_query_store(job.id), query_id, 2 * side), side)


def _load_failure_images(store: Store, job: Job, failure: QueryResult) -> list[DecodedImage | None]:
    """Return the annotated query, its best match's example and its own class's; None for an absent one."""
    query = draw_match(_load_thumbnail(store, job, failure.id, _GALLERY_QUERY_SIDE), failure.match)
    example_ids = (failure.match.example if failure.match else None, failure.expected_example)
    examples = (store.read_image(job.collection, key) if key else None for key in example_ids)
    return [query, *(each and create_thumbnail(each, _GALLERY_EXAMPLE_SIDE) for each in examples)]
