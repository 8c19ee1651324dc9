"""Validation of job parameters against a collection, and the division of jobs into tasks."""

import math
from collections.abc import Sequence
from typing import get_args

from service.collections.management import merge_settings
from service.errors import InvalidInputError, TooLargeError
from service.jobs.spec import ExampleReference, JobSpec, Step
from service.recognition.embedded.descriptors import LENGTHS, get_descriptor_length, split_descriptor_names
from service.recognition.embedded.projections import MAX_FITTED, MAX_RANK
from service.store.query_store import QueryRecord
from service.studies.robustness import DEFAULT_METHOD_VIEWS
from service.studies.splits import Splits, split_examples, split_queries
from service.studies.trials import QUERY_COUNTS
from ume_client.schemas.jobs import ComparisonRequest, EmbeddingName, RefitRequest, RobustnessRequest
from ume_client.schemas.settings import CollectionSettings

EXAMPLES_PER_TASK = 240
MIN_QUERIES_PER_TASK = 24
REFIT_SHARD_SIZE = 100  # examples
MAX_FINALISTS = 3  # cells, besides the default and the current method

_NO_EMBEDDING = {"descriptor": None, "embedding": None, "dimensions": None}
_PRESETS = {
    "quick": {"runs": 5, "size": 200, "training_views": 10, "test_views": 10},
    "paper": {"runs": 50, "size": 400, "training_views": 20, "test_views": 20},
}
_MAX_RUN_PIXELS, _MAX_RUN_VIEWS = 25_000_000, 100_000
_DEFAULT_METHOD_SECONDS = 0.015  # to enrol or classify an image
_GLOBAL_SEARCH_SECONDS = 0.004  # the same with the scene search off
_PHOTOGRAPH_SECONDS = 0.2  # to classify a cluttered photograph
_EXAMPLES_PER_EXTRA_QUERY = 100  # each task loads the gallery, so a large one needs larger shards


def build_grid(request: ComparisonRequest) -> dict[str, list[EmbeddingName]]:
    """Each descriptor's embeddings, without repeats."""
    pairs = [(cell.descriptor, cell.embedding) for cell in request.cells or []] or [
        (descriptor, embedding) for descriptor in request.descriptors for embedding in request.embeddings
    ]
    embeddings: dict[str, list[EmbeddingName]] = {}
    for descriptor, embedding in dict.fromkeys(pairs):
        embeddings.setdefault(descriptor, []).append(embedding)
    return embeddings


def build_splits(
    request: ComparisonRequest, examples: Sequence[ExampleReference], queries: Sequence[QueryRecord]
) -> Splits:
    """Indices count through `examples` and then `queries`."""
    if request.evaluation:
        enrolled_labels = {example.label for example in examples}
        is_enrolled = [not enrolled_labels.isdisjoint(query.labels) for query in queries]
        return split_queries(len(examples), is_enrolled, request.seed)
    labels, filenames = [item.label for item in examples], [item.filename for item in examples]
    return split_examples(labels, filenames, request.split, request.seed)


def plan_comparison(
    request: ComparisonRequest,
    examples: Sequence[ExampleReference],
    settings: CollectionSettings,
    queries: Sequence[QueryRecord] = (),
) -> list[Step]:
    training, image_count = (
        len(build_splits(request, examples, queries).training[0]),
        len(examples) + len(queries),
    )
    cells, repeats = build_grid(request), request.split.repeats
    baseline_count, fitted = 1 if settings.method == "robust" else 2, min(training, MAX_FITTED)
    pca_seconds = 2e-10 * fitted**3 + 5e-11 * image_count * fitted * max(map(get_descriptor_length, cells))
    cell = 0.01 + 4e-10 * min(fitted, MAX_RANK) ** 3 + 2e-8 * image_count * training
    describe_seconds = 0.0003 * (2 + len(split_descriptor_names(cells))) * min(image_count, EXAMPLES_PER_TASK)
    trial = training + sum(min(count, image_count) for count in QUERY_COUNTS)
    # The longest tasks come first, so that the short ones can even out the workers' loads.
    return [
        Step(
            "describe",
            "computing descriptors",
            math.ceil(image_count / EXAMPLES_PER_TASK),
            describe_seconds,
        ),
        Step("baseline", "evaluating the baseline methods", baseline_count, trial * _DEFAULT_METHOD_SECONDS),
        Step(
            "embed",
            "fitting and scoring the embeddings",
            len(cells) * repeats,
            0.1 + pca_seconds + cell * max(map(len, cells.values())),
            ("describe",),
        ),
        Step("draw", "plotting the curves", 1, 0.4, ("embed",)),
        Step(
            "challenger",
            "evaluating the finalists",
            min(len(cells), MAX_FINALISTS),
            0.002 * trial + pca_seconds,
            ("embed",),
        ),
        Step("conclude", "writing the report", 1, 0.1, ("baseline", "draw", "challenger")),
    ]


def plan_evaluation(query_count: int, example_count: int) -> list[Step]:
    shard_size = MIN_QUERIES_PER_TASK + example_count // _EXAMPLES_PER_EXTRA_QUERY
    task_count = math.ceil(query_count / shard_size)
    return [
        Step(
            "classify", "classifying the queries", task_count, _PHOTOGRAPH_SECONDS * query_count / task_count
        ),
        Step("conclude", "writing the report", 1, 0.5, ("classify",)),
    ]


def upgrade_spec(spec: JobSpec) -> JobSpec:
    """Re-plan a comparison that release 0.1 stored, as its trials pooled repeated images.

    The evaluation steps have new names, so they run again. The outputs of the other steps are reused.
    """
    if isinstance(spec.request, ComparisonRequest) and any(step.name == "default" for step in spec.steps):
        return spec.model_copy(update={"steps": plan_comparison(spec.request, spec.examples, spec.settings)})
    return spec


def apply_preset(request: RobustnessRequest, classes: int) -> RobustnessRequest:
    preset = {name: getattr(request, name) or value for name, value in _PRESETS[request.preset].items()}
    sweeps = {"sigmas": sorted(set(request.sigmas)), "levels": sorted(set(request.levels))}
    return request.model_copy(update={**preset, **sweeps, "classes": min(request.classes, classes)})


def plan_robustness(request: RobustnessRequest) -> list[Step]:
    assert request.runs and request.size and request.training_views and request.test_views
    sigmas, area = len(request.sigmas), (request.size / 400) ** 2
    views = request.classes * (request.training_views + request.test_views)
    if request.classes * request.size**2 > _MAX_RUN_PIXELS or views * sigmas > _MAX_RUN_VIEWS:
        raise TooLargeError(
            f"One run must fit in a worker's memory: at most {_MAX_RUN_PIXELS:,} for classes × size², and "
            f"{_MAX_RUN_VIEWS:,} for classes × views × sigmas."
        )
    plain = views * (0.004 * area + sigmas * (0.0004 * area + 0.0001 * len(request.levels)))
    default = request.classes * sigmas * sum(DEFAULT_METHOD_VIEWS) * _GLOBAL_SEARCH_SECONDS
    return [
        Step("run", "classifying deformed, noisy views", request.runs, plain + default),
        Step("conclude", "writing the report", 1, 1, ("run",)),
    ]


def fill_missing_settings(request: RefitRequest, current: CollectionSettings) -> RefitRequest:
    """The request with the collection's settings for those that it leaves out."""
    changes = request.settings.model_dump(exclude_unset=True)
    settings = merge_settings(current, changes)
    if settings.method != "embedded":
        if any(changes.get(name) for name in _NO_EMBEDDING):
            raise InvalidInputError(
                'A descriptor, an embedding and its dimensions need `"method": "embedded"`.'
            )
        settings = settings.model_copy(update=_NO_EMBEDDING)
    elif not set(split_descriptor_names([settings.descriptor or ""])) <= set(LENGTHS):
        raise InvalidInputError(
            f"Set `descriptor` to one of {', '.join(LENGTHS)}, or to several joined by +."
        )
    elif settings.embedding not in get_args(EmbeddingName):
        raise InvalidInputError(f"Set `embedding` to one of {', '.join(get_args(EmbeddingName))}.")
    return request.model_copy(update={"settings": settings})


def plan_refit(request: RefitRequest, examples: int) -> list[Step]:
    fit_task_count = int(request.settings.method == "embedded")
    # `plain` extracts its features faster than a shard could store them.
    is_sharded = examples > REFIT_SHARD_SIZE and request.settings.method != "plain"
    shard_count = math.ceil(examples / REFIT_SHARD_SIZE) if is_sharded else 0
    return [
        Step("fit", "fitting the embedding", fit_task_count, 0.1 + 0.002 * min(examples, MAX_FITTED)),
        Step("extract", "extracting features", shard_count, 0.015 * REFIT_SHARD_SIZE, ("fit",)),
        Step("conclude", "extracting features", 1, 0.1 + 0.002 * examples, ("fit", "extract")),
    ]
