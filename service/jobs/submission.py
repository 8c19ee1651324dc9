"""Job validation and creation."""

from service.errors import ConflictError, InvalidInputError, TooLargeError, UnavailableError
from service.jobs import planning
from service.jobs.reports import get_evaluation_result
from service.jobs.spec import ExampleReference, JobSpec
from service.settings import Settings
from service.store.collection_reader import Store
from service.store.query_store import UPLOAD_STAGE, QueryRecord
from service.store.records import CollectionRecord
from service.studies.splits import get_natural_sort_key
from ume_client.schemas.jobs import (
    ComparisonRequest,
    EvaluationRequest,
    Job,
    JobRequest,
    RefitRequest,
    RobustnessRequest,
    Split,
)


def create_job(store: Store, limits: Settings, request: JobRequest, retry_key: str | None = None) -> Job:
    """The same request with the same `retry_key` gives the same job for a day."""
    jobs = store.jobs
    retry_key = retry_key and f"{retry_key}\n{request.model_dump_json()}"
    if retry_key and (existing := jobs.find_by_retry_key(retry_key)):
        return existing
    collection = store.get_collection(request.collection)
    _check_capacity(jobs.list_active(), request, limits)
    spec = _build_spec(store, collection, request, limits)
    _check_duration(spec, limits)
    job = jobs.get(jobs.create(spec.request, collection.uid, spec.model_dump_json(), retry_key))
    store.jobs.enqueue(job.id)
    return job


def start_evaluation(store: Store, limits: Settings, job_id: str) -> Job:
    """End the upload of queries, and fix the job's examples and settings. A repeated call changes nothing."""
    while (job := store.jobs.get_evaluation(job_id)).stage == UPLOAD_STAGE:
        collection = store.get_collection(job.collection)
        queries, enrolled_ids = _list_queries(store, collection, job_id)
        if not queries:
            raise ConflictError(f"The job has no queries. Add them with POST /v1/jobs/{job_id}/queries.")
        spec = _build_spec(store, collection, job.request, limits)
        spec.queries, spec.enrolled_query_count = queries, len(enrolled_ids)
        spec.steps = planning.plan_evaluation(len(queries), len(spec.examples))
        _check_duration(spec, limits)
        if store.jobs.get_query_store(job_id).close(len(queries), spec.model_dump_json()):
            store.jobs.enqueue(job_id)
    store.jobs.confirm(job)
    return job


def _check_duration(spec: JobSpec, limits: Settings) -> None:
    if spec.seconds > limits.max_job_hours * 3600:
        raise TooLargeError(
            f"This job would take about {spec.seconds / 3600:.1f} CPU hours, and the limit is "
            f"{limits.max_job_hours:g} (UME_MAX_JOB_HOURS). Request fewer runs, splits, cells or queries."
        )


def _check_capacity(active: list[Job], request: JobRequest, limits: Settings) -> None:
    if len(active) >= limits.max_active_jobs:
        raise UnavailableError(
            f"{len(active)} jobs are unfinished, the limit of UME_MAX_ACTIVE_JOBS. Wait, or cancel one."
        )
    for job in active:
        if job.kind == request.kind == "refit" and job.collection == request.collection:
            raise ConflictError(
                f"The job {job.id} is already refitting this collection. Wait for it, or cancel it."
            )


def _build_spec(store: Store, collection: CollectionRecord, request: JobRequest, limits: Settings) -> JobSpec:
    if isinstance(request, RefitRequest):
        request = planning.fill_missing_settings(request, collection.settings)
    examples: list[ExampleReference] = []
    if not isinstance(request, RefitRequest) or request.settings.method == "embedded":
        examples = _list_examples(store, collection, limits, 1 if request.kind == "evaluation" else 2)
    queries: list[QueryRecord] = []
    enrolled_ids: set[str] = set()
    match request:
        case ComparisonRequest():
            if evaluation_id := request.evaluation:
                request = request.model_copy(update={"split": Split(repeats=1)})  # the training set is fixed
                get_evaluation_result(store.jobs.get_evaluation(evaluation_id))
                queries, enrolled_ids = _list_queries(store, collection, evaluation_id)
                queries = [query for query in queries if query.id not in enrolled_ids]
            steps = planning.plan_comparison(request, examples, collection.settings, queries)
        case EvaluationRequest():
            steps = []  # planned by `start_evaluation`
        case RobustnessRequest():
            request = planning.apply_preset(request, len({example.class_id for example in examples}))
            steps = planning.plan_robustness(request)
        case RefitRequest():
            steps = planning.plan_refit(request, collection.examples)
    return JobSpec(
        request=request,
        uid=collection.uid,
        settings=collection.settings,
        examples=examples,
        steps=steps,
        queries=queries,
        enrolled_query_count=len(enrolled_ids),
    )


def _list_queries(
    store: Store, collection: CollectionRecord, job_id: str
) -> tuple[list[QueryRecord], set[str]]:
    """Return an evaluation's queries in file-name order, and the ids of those that are also examples."""
    if store.jobs.get_collection_uid(job_id) != collection.uid:
        raise ConflictError(f"The job {job_id} evaluates another collection than {collection.name!r}.")
    query_store = store.jobs.get_query_store(job_id)
    queries = sorted(
        query_store.list_records(), key=lambda each: (get_natural_sort_key(each.filename), each.id)
    )
    digests_by_example = {key: record.digest for key, record, _ in store.read_inventory(collection.name)}
    digests, enrolments = set(digests_by_example.values()), query_store.read_enrolments()
    return queries, {
        query.id
        for query in queries
        if query.digest in digests or enrolments.get(query.id) in digests_by_example
    }


def _list_examples(
    store: Store, collection: CollectionRecord, limits: Settings, min_classes: int
) -> list[ExampleReference]:
    if collection.examples > limits.max_job_examples:
        raise TooLargeError(
            f"The collection has {collection.examples:,} examples, and this job takes at most "
            f"{limits.max_job_examples:,} (UME_MAX_JOB_EXAMPLES)."
        )
    examples = [
        ExampleReference(item.id, item.class_id, item.label, item.filename or "")
        for item in store.read_snapshot(collection.name)
    ]
    if (classes := len({example.class_id for example in examples})) < min_classes:
        contents = "only one class" if classes else "no examples"
        required = "two classes" if min_classes > 1 else "one class"
        raise InvalidInputError(
            f"This job needs at least {required}, and the collection has {contents}. Enrol more."
        )
    # Ids depend on the enrolment order, which must not affect the result.
    return sorted(
        examples,
        key=lambda example: (
            get_natural_sort_key(example.label),
            example.label,
            get_natural_sort_key(example.filename),
        ),
    )
