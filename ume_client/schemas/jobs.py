"""Job requests and results."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)
from pydantic_core import PydanticCustomError

from ume_client.schemas.collections import Skipped
from ume_client.schemas.common import COLLECTION_NAME, Page, Point
from ume_client.schemas.recognition import Hint, Match, Reason
from ume_client.schemas.settings import CollectionSettings
from ume_client.schemas.uploads import Options

DescriptorPart = Literal["hog", "eoh", "lbp", "brisk", "surf", "ume", "colour"]
EmbeddingName = Literal["fda", "lfda", "mfa", "mmc", "dla", "dne", "none"]
Classifier = Literal["mean", "nearest", "robust"]
JobKind = Literal["comparison", "robustness", "refit", "evaluation"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Outcome = Literal["correct", "wrong", "rejected", "false_accept", "true_reject"]
ReportFormat = Literal["json", "csv", "html"]

QUERY_MANIFEST_NAME = "manifest.json"

_PART = "|".join(get_args(DescriptorPart))
_MAX_DESCRIPTOR_PARTS = 7
_METHOD_SETTINGS = {
    "robust": {"method"},
    "plain": {"method", "levels", "classifier"},
    "embedded": {"method", "descriptor", "embedding", "dimensions"},
}


def _validate_descriptor_name(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    """Replace the default error message, which quotes the regular expression."""
    try:
        return handler(value)
    except ValidationError:
        raise PydanticCustomError(
            "unknown_descriptor",
            "Unknown descriptor. Use one of {names}, or up to {count} of them joined by +",
            {"names": ", ".join(get_args(DescriptorPart)), "count": _MAX_DESCRIPTOR_PARTS},
        ) from None


DescriptorName = Annotated[
    str,
    Field(
        pattern=rf"^({_PART})(\+({_PART})){{0,{_MAX_DESCRIPTOR_PARTS - 1}}}$",
        description="One descriptor, or several joined by `+`.",
    ),
    WrapValidator(_validate_descriptor_name),
]
Seed = Annotated[int, Field(ge=0, lt=2**32, description="The same seed gives the same result.")]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class CellName(Parameters):
    descriptor: DescriptorName
    embedding: EmbeddingName


class Neighbours(Parameters):
    """The size of a view's neighbourhood, for LFDA, MFA, DLA and DNE."""

    same: int = Field(3, ge=1, le=100, description="K1, neighbours in its own class.")
    other: int = Field(5, ge=1, le=100, description="K2, neighbours in other classes.")


class Split(Parameters):
    """How each class is divided into training, validation and test sets."""

    kind: Literal["even", "random", "grouped"] = Field(
        "even",
        description="`even`: evenly spaced in file-name order. `random`: sampled uniformly. `grouped`: "
        "files whose names agree up to the last `group_separator` stay on one side.",
    )
    views: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="Training views per class. By default 8, or half of a class that has fewer than 16.",
    )
    repeats: int = Field(3, ge=1, le=100, description="Splits to average over; `even` moves its first view.")
    group_separator: str = Field("_", min_length=1, max_length=8)


class ComparisonRequest(Parameters):
    """Compares descriptors and embeddings with the default method and the collection's current one."""

    kind: Literal["comparison"] = "comparison"
    collection: str = Field(pattern=COLLECTION_NAME)
    descriptors: list[DescriptorName] = Field(
        ["hog", "eoh", "lbp", "brisk", "surf"], min_length=1, max_length=32
    )
    embeddings: list[EmbeddingName] = Field(list(get_args(EmbeddingName)), min_length=1, max_length=7)
    cells: list[CellName] | None = Field(
        None,
        min_length=1,
        max_length=224,
        description="These pairs, instead of every pairing of the two lists.",
    )
    dimensions: list[Annotated[int, Field(ge=1, le=1024)]] | None = Field(
        None,
        min_length=1,
        max_length=32,
        description="The values of k to choose from. By default a grid from 2 to twice the classes.",
    )
    metric_dimensions: int = Field(2, ge=1, le=64, description="k for radius, closest neighbour and Dunn.")
    neighbours: Neighbours = Neighbours()
    split: Split = Split()
    evaluation: str | None = Field(
        None,
        pattern=r"^[0-9a-f]{1,64}$",
        description="The id of a succeeded evaluation of this collection. Every example is then a training "
        "view, that job's queries are the validation and test sets, and `split` is not used.",
    )
    seed: Seed = 0


class RobustnessRequest(Parameters):
    """Measures the effect of noise and M on the mean and nearest-neighbour classifiers."""

    kind: Literal["robustness"] = "robustness"
    collection: str = Field(pattern=COLLECTION_NAME)
    preset: Literal["quick", "paper"] = Field(
        "quick",
        description="Fills in what is left out. `paper`: 50 runs, 400×400, 20 training and 20 test views. "
        "`quick`: 5 runs, 200×200, 10 and 10.",
    )
    runs: int | None = Field(None, ge=1, le=1000)
    classes: int = Field(10, ge=2, le=100, description="Images in each run, from different classes.")
    size: int | None = Field(None, ge=64, le=1024, description="Side of the synthesised images, in pixels.")
    training_views: int | None = Field(None, ge=1, le=100)
    test_views: int | None = Field(None, ge=1, le=100)
    sigmas: list[Annotated[float, Field(ge=0, le=2)]] = Field(
        [0, 0.1, 0.2, 0.3, 0.4, 0.5], min_length=1, max_length=16, description="Noise levels; white is 1."
    )
    levels: list[Annotated[int, Field(ge=3, le=255)]] = Field(
        [5, 10, 20, 30, 40, 50, 75, 100], min_length=1, max_length=16, description="The values of M."
    )
    noise_on: Literal["frame", "object"] = "frame"
    max_stretch: float = Field(1.5, ge=1, le=4, description="Largest ratio between a deformation's two axes.")
    seed: Seed = 0


class EvaluationRequest(Parameters):
    """Scores labelled queries against a collection. The job waits for its queries until it is started."""

    kind: Literal["evaluation"] = "evaluation"
    collection: str = Field(pattern=COLLECTION_NAME)
    min_score: float | None = Field(
        None, ge=0, le=1, description="The acceptance threshold to evaluate; by default the collection's."
    )
    max_error_rate: float = Field(
        0.01, ge=0, le=1, description="For `threshold`: (wrong labels + false accepts) / queries."
    )


class QueryUploadOptions(Options):
    label: str | None = Field(
        None, description="For every image sent. Without it, labels come from paths, as in an enrolment."
    )
    filename: str | None = Field(None, description="The name to record for an image sent as the raw body.")
    filename_encoding: str | None = Field(
        None, description="The code page of a zip's names, such as `cp850` or `gbk`, if they are not UTF-8."
    )
    skip_invalid: bool = Field(
        False, description="Add the usable images and list the others, instead of failing the request."
    )


class ManifestQuery(BaseModel):
    file: str = Field(min_length=1)
    labels: list[str] = Field(max_length=100, description="Each is acceptable; none if not enrolled.")
    name: str | None = Field(None, description="The file name to record; by default `file`.")


class QueryManifest(BaseModel):
    """The content of a `manifest.json`. Other fields are ignored."""

    queries: list[ManifestQuery]


class QueryUpload(BaseModel):
    added: int = Field(description="The queries in this request.")
    total: int = Field(description="The queries that the job now has.")
    skipped: list[Skipped]


class QueryEnrolment(Parameters):
    """Enrols an evaluation's query as an example."""

    label: str | None = Field(None, description="By default the query's label, if it has exactly one.")
    polygon: list[Point] | None = Field(
        None,
        min_length=3,
        max_length=1000,
        description="The object's corners in the query. By default the outline that the evaluation found "
        "for this label, or else the whole image.",
    )


class RefitRequest(Parameters):
    """Move a collection to other settings, from its stored examples."""

    kind: Literal["refit"] = "refit"
    collection: str = Field(pattern=COLLECTION_NAME)
    settings: Annotated[
        CollectionSettings,
        # A serialised default would overwrite the collection's value when the request is posted.
        WrapSerializer(
            lambda settings, serialise: {
                name: value
                for name, value in serialise(settings).items()
                if name in settings.model_fields_set
            }
        ),
    ] = Field(description="The settings to change; those left out stay.")
    neighbours: Neighbours = Neighbours()


def select_method_settings(settings: CollectionSettings) -> dict[str, object]:
    """Return the settings that identify the method, which are all that a study may change."""
    return settings.model_dump(include=_METHOD_SETTINGS[settings.method])


def _restrict_to_method(request: RefitRequest) -> RefitRequest:
    """Drop other settings: results that release 0.1 stored hold all of them, as of the study's submission."""
    settings = CollectionSettings.model_validate(select_method_settings(request.settings))
    return request.model_copy(update={"settings": settings})


MethodRefit = Annotated[
    RefitRequest,
    AfterValidator(_restrict_to_method),
    Field(description="Post this to `/v1/jobs` to serve the method. It changes no other setting."),
]
JobRequest = Annotated[
    ComparisonRequest | RobustnessRequest | RefitRequest | EvaluationRequest, Field(discriminator="kind")
]


class StudiedClass(BaseModel):
    id: str
    label: str
    count: int


class Separation(BaseModel):
    """Cluster measures, averaged over classes and splits, with each axis scaled to [0, 1]."""

    radius: float
    closest_sample: float = Field(description="From a class's samples to the nearest of another class.")
    closest_centroid: float = Field(description="From its centroid to the nearest other centroid.")
    dunn: float
    distances: list[list[float]] = Field(
        description="Between centroids in the first split, for the first 100 of `classes`."
    )
    class_indices: list[int] | None = Field(
        None,
        description="The rows of `distances`, as indices of `classes`: a set may lack some. Null means all.",
    )


class CurvePoint(BaseModel):
    dimensions: int
    accuracy: float


class Cell(BaseModel):
    descriptor: str
    embedding: EmbeddingName
    accuracy: float = Field(description="1-NN accuracy on the validation set, 0 to 1, at the best k.")
    accuracy_spread: float = Field(description="Standard deviation over the splits.")
    dimensions: int = Field(description="The best k; with no embedding, the descriptor's length.")
    accuracy_2d: float = Field(description="The same at k = 2.")
    accuracy_2d_spread: float
    curve: list[CurvePoint]
    training: Separation
    held_out: Separation = Field(description="On the validation set.")


class Finalist(BaseModel):
    """A method as it would be served. The validation set selects the winner, and the test set scores it."""

    name: str
    validation_score: float | None = Field(
        None,
        description="(Correct labels − wrong labels − false accepts) / validation images.",
    )
    picking_accuracy: float = Field(description="Top-1 accuracy on the validation set.")
    accuracy: float = Field(description="Top-1 accuracy on the test set, whether accepted or not.")
    accepted: float = Field(description="Fraction of the test set that gets the correct label.")
    wrong: float | None = Field(None, description="Fraction of the test set that gets a wrong label.")
    deformed_accuracy: float = Field(description="`accuracy` after rotation, scaling and shear.")
    deformed_accepted: float = Field(description="`accepted` after rotation, scaling and shear.")
    strangers_accepted: float = Field(description="False accept rate on classes that were not enrolled.")
    refit: MethodRefit


class Recommendation(BaseModel):
    name: str
    accuracy: float | None = Field(
        description="Top-1 accuracy on the test set; null if the study did not evaluate the method."
    )
    refit: MethodRefit


class ComparisonResult(BaseModel):
    kind: Literal["comparison"] = "comparison"
    summary: list[str] = Field(description="The recommendation and its evidence, in sentences.")
    recommendation: Recommendation
    finalists: list[Finalist]
    cells: list[Cell]
    classes: list[StudiedClass]
    splits: int


class NoisePoint(BaseModel):
    sigma: float
    classifier: Classifier
    levels: int | None = Field(description="M; null for the default method.")
    accuracy: float
    accuracy_spread: float = Field(description="Standard deviation over the runs.")
    queries: int


class RobustnessResult(BaseModel):
    kind: Literal["robustness"] = "robustness"
    summary: list[str]
    recommendation: Recommendation
    recommended_levels: int = Field(description="For `plain`: the M that is nearest to the best at every σ.")
    points: list[NoisePoint]


class RefitResult(BaseModel):
    kind: Literal["refit"] = "refit"
    summary: list[str]
    settings: CollectionSettings
    examples: int


class Rate(BaseModel):
    """A proportion with its 95% Clopper-Pearson interval."""

    count: int
    total: int
    rate: float | None = Field(description="`count` / `total`; null if `total` is 0.")
    low: float
    high: float


class ThresholdPoint(BaseModel):
    """The counts that a value of `min_score` would give."""

    min_score: float
    accepted: int
    wrong: int
    false_accepts: int


class Threshold(BaseModel):
    min_score: float
    accepted: Rate
    errors: Rate = Field(description="Wrong labels and false accepts, of all queries.")


class Confusion(BaseModel):
    expected: str | None = Field(description="The queries' label; null if they have none.")
    predicted: str = Field(description="The label of their best match.")
    count: int
    accepted: int = Field(description="How many of them were given the label `predicted`.")


class QueryResult(BaseModel):
    id: str
    filename: str
    labels: list[str] = Field(description="As uploaded, whether enrolled or not.")
    outcome: Outcome
    reason: Reason | None
    hints: list[Hint]
    match: Match | None = Field(description="The best match, accepted or not.")
    expected_example: str | None = Field(description="The id of an example of the query's own class.")
    width: int = Field(description="Of the query, upright.")
    height: int


class EvaluationResult(BaseModel):
    kind: Literal["evaluation"] = "evaluation"
    summary: list[str]
    min_score: float | None = Field(description="The threshold evaluated; null for the method's own rule.")
    accepted: Rate = Field(description="Queries of enrolled objects that get a correct label.")
    wrong: Rate = Field(description="Queries of enrolled objects that get another label.")
    top1: Rate = Field(description="Queries of enrolled objects whose best match is correct.")
    false_accepts: Rate = Field(description="Queries of unenrolled objects that get a label.")
    curve: list[ThresholdPoint]
    threshold: Threshold | None = Field(description="For `max_error_rate`; null if no threshold meets it.")
    confusions: list[Confusion] = Field(description="The 20 most frequent pairs.")
    failure_count: int
    failures: list[QueryResult] = Field(description="The first 100: false labels, then rejections.")


JobResult = Annotated[
    ComparisonResult | RobustnessResult | RefitResult | EvaluationResult, Field(discriminator="kind")
]


class Job(BaseModel):
    id: str
    kind: JobKind
    collection: str
    status: JobStatus
    progress: float = Field(description="0 to 1.")
    stage: str = Field(description="What is being done, in words.")
    request: JobRequest
    created_at: datetime
    finished_at: datetime | None = None
    error: str | None = Field(None, description="Why the job failed.")
    result: JobResult | None = Field(None, description="Null until the job succeeds, and in lists.")
    reports: dict[ReportFormat, str] = Field({}, description="The path of each report of a finished study.")

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")


class JobPage(Page):
    jobs: list[Job] = Field(description="Newest first.")
