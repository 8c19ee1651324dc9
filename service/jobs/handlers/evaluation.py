"""The tasks of an `evaluation` job: one for each shard of the queries, and the conclusion."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from pydantic import TypeAdapter

from service.errors import ConflictError
from service.imaging.image import DecodedImage
from service.jobs.context import JobOutput, TaskContext, TaskOutputs
from service.jobs.query_images import load_query_image
from service.jobs.reports import QUERY_RESULTS
from service.jobs.spec import ExampleReference
from service.recognition.factory import build_method, needs_refit
from service.recognition.interface import ClassificationResult, Gallery, Method, QueryOptions
from service.recognition.robust.gallery import RobustGallery
from service.recognition.robust.pipeline.decision import DEFAULT_MIN_SCORE
from service.serving.gallery_replica import to_match_schema
from service.store.query_store import QueryRecord
from service.studies import query_scores
from service.studies.labelled_examples import PendingEntry, enrol_examples
from service.studies.query_scores import ScoredQuery
from service.studies.report import figures
from ume_client.schemas.jobs import EvaluationRequest, QueryResult

type _Classify = Callable[[int, QueryOptions], ClassificationResult]  # one query, by limit and options

_SCORED_QUERIES = TypeAdapter(list[ScoredQuery])
_MATCH_LIMIT = 5  # the default of `classify`


def run_task(context: TaskContext) -> TaskOutputs | JobOutput:
    request = context.spec.request
    assert isinstance(request, EvaluationRequest)
    settings = context.spec.settings
    min_score = settings.min_score if request.min_score is None else request.min_score
    if min_score is None and settings.method == "robust":
        min_score = DEFAULT_MIN_SCORE
    options = QueryOptions(min_score, settings.min_visible_fraction)
    if context.task.step.name == "classify":
        return _classify_shard(context, options)
    return _build_output(context, options, request.max_error_rate)


def _classify_shard(context: TaskContext, options: QueryOptions) -> TaskOutputs:
    spec, task = context.spec, context.task
    method, gallery = _load_gallery(context)
    queries, side = context.store.jobs.get_query_store(context.job_id), method.get_query_side(detecting=False)
    examples_by_label = {example.label: example for example in reversed(spec.examples)}
    labels_by_class = {example.class_id: example.label for example in spec.examples}
    shard, scored = spec.queries[task.number :: task.step.tasks], []
    for index, record in enumerate(shard):
        context.report_progress(index / len(shard))
        image = load_query_image(queries, record.id, side)
        classify = _prepare_query(gallery, image, options)
        result = classify(_MATCH_LIMIT, options)
        class_ids = _sweep_thresholds(classify, result, options, spec.settings.method)
        scored.append(
            ScoredQuery(
                result=_build_query_result(record, result, examples_by_label, labels_by_class),
                verdicts=[
                    None if key is None else labels_by_class[key] in record.labels for key in class_ids
                ],
            )
        )
    return {task.name: _SCORED_QUERIES.dump_json(scored)}


def _load_gallery(context: TaskContext) -> tuple[Method, Gallery]:
    """Return a gallery of the examples that the job started with, from their stored features if possible."""
    context.check_collection()
    store, spec = context.store, context.spec
    collection, model = store.get_collection_with_model(spec.request.collection)
    if needs_refit(spec.settings, collection.settings):
        raise ConflictError("The collection's method changed during the evaluation. Submit it again.")
    method = build_method(spec.settings, model)
    stored = context.read_stored_features(method, [example.id for example in spec.examples])
    pending = [
        PendingEntry(example.id, example.class_id, features)
        for example, features in zip(spec.examples, stored, strict=True)
    ]
    return method, enrol_examples(method, pending, context.load_sources)


def _build_query_result(
    record: QueryRecord,
    result: ClassificationResult,
    examples_by_label: Mapping[str, ExampleReference],
    labels_by_class: Mapping[str, str],
) -> QueryResult:
    matches = [to_match_schema(match, labels_by_class[match.class_id]) for match in result.matches]
    expected_examples = [
        *(match.example for match in matches if match.label in record.labels and match.example),
        *(examples_by_label[label].id for label in record.labels if label in examples_by_label),
    ]
    return QueryResult(
        id=record.id,
        filename=record.filename,
        labels=record.labels,
        outcome=query_scores.get_outcome(
            is_enrolled=bool(expected_examples),
            is_accepted=result.reason is None,
            is_top1=bool(matches) and matches[0].label in record.labels,
        ),
        reason=result.reason,
        hints=list(result.hints),
        match=next(iter(matches), None),
        expected_example=next(iter(expected_examples), None),
        width=record.width,
        height=record.height,
    )


def _prepare_query(gallery: Gallery, image: DecodedImage, options: QueryOptions) -> _Classify:
    """The default method's search does not depend on the thresholds, so it runs once for all of them."""
    if not isinstance(gallery, RobustGallery):
        return partial(gallery.classify, image)
    decision = gallery.search(image, options)
    return lambda limit, thresholds: replace(decision, options=thresholds).build_classification(limit)


def _sweep_thresholds(
    classify: _Classify, result: ClassificationResult, options: QueryOptions, method_name: str
) -> Iterator[str | None]:
    """Yield the class id that each of `THRESHOLDS` accepts, or None.

    The verdict is not monotonic: a lower threshold can admit a second object, which rejects the query as
    `multiple`. But it changes only at a match's score, so one classification serves each interval.
    """
    matches = result.matches
    if method_name == "embedded":  # it ranks its best-scoring class first only if that is accepted
        matches = classify(_MATCH_LIMIT, replace(options, min_score=0)).matches

    def count_eligible_matches(min_score: float) -> int:
        return sum(match.score >= min_score for match in matches)

    results_by_count = {0: ClassificationResult([], "unknown")}
    if options.min_score is not None:
        results_by_count[count_eligible_matches(options.min_score)] = result
    for threshold in query_scores.THRESHOLDS:
        if (count := count_eligible_matches(threshold)) not in results_by_count:
            results_by_count[count] = classify(1, replace(options, min_score=threshold))
        verdict = results_by_count[count]
        yield None if verdict.reason else verdict.matches[0].class_id


def _build_output(context: TaskContext, options: QueryOptions, max_error_rate: float) -> JobOutput:
    spec = context.spec
    outputs = context.read_outputs(f"classify:{number}" for number in range(spec.steps[0].tasks))
    by_id = {each.result.id: each for output in outputs for each in _SCORED_QUERIES.validate_json(output)}
    scored = [by_id[record.id] for record in spec.queries]
    result = query_scores.build_result(scored, options.min_score, max_error_rate)
    if spec.enrolled_query_count:
        result.summary.append(
            f"Queries that are also examples, which inflate these figures: {spec.enrolled_query_count:,}."
        )
    parts = {
        "thresholds": figures.plot_threshold_curves(result),
        "queries": QUERY_RESULTS.dump_json([each.result for each in scored]),
    }
    return JobOutput(result, parts)
