"""What every recognition method offers to the rest of the service."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from service.imaging.image import DecodedImage
from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.types import Floats
from ume_client.schemas.recognition import Hint, Reason

FetchImage = Callable[[str], DecodedImage | None]  # an example's working copy by id; None once it is deleted
FetchFeatures = Callable[[Sequence[str]], Sequence[bytes | None]]  # likewise, several examples' features


class Source(NamedTuple):
    """All that is stored of an example, and so all that a method may extract features from."""

    image: DecodedImage  # the working copy
    grey_moments: Floats  # (256, 3): the upload's moments for each 8-bit grey value


class Entry(NamedTuple):
    example_id: str
    class_id: str
    features: bytes  # from `Method.extract_features`


@dataclass(frozen=True)
class Match:
    class_id: str
    example_id: str | None
    score: float  # 0 to 1, higher is better
    distance: float | None = None  # Frobenius, from the query's projection matrix to the class's mean
    transform: Floats | None = None  # 3×3, from the example's uploaded pixels to the query's
    outline: Floats | None = None  # (corners, 2), in the query's uploaded pixels
    visible_fraction: float | None = None  # of the object, that was compared
    differences: Sequence[Floats] = ()  # polygons in the query's uploaded pixels


@dataclass(frozen=True)
class ClassificationResult:
    matches: list[Match]  # one for each of the nearest classes, best first
    reason: Reason | None  # None when the first match is accepted
    hints: Sequence[Hint] = ()  # why the photograph was hard


@dataclass(frozen=True)
class DetectionResult:
    objects: list[Match]  # accepted
    candidates: Sequence[tuple[Match, Reason]] = ()  # located but not accepted


@dataclass(frozen=True)
class QueryOptions:
    """A threshold that is None takes the method's default."""

    min_score: float | None = None
    min_visible_fraction: float | None = None
    class_ids: Collection[str] | None = None  # the classes that may be returned; None for all


DEFAULT_OPTIONS = QueryOptions()


class ExampleReview(NamedTuple):
    confusable_class_ids: Sequence[str] = ()  # the other classes that the example cannot be told from
    defect: str | None = None  # why it is unlikely to be recognised, as a clause for the user


class Gallery(Protocol):
    """One collection's examples, in memory. Queries may run concurrently; a change must run alone."""

    def add(self, entries: Sequence[Entry]) -> None: ...

    def remove(self, example_ids: Sequence[str]) -> None: ...

    def set_means(self, means: Mapping[str, Floats | None]) -> None:
        """Take the basis of each changed class's mean projection; None drops the class."""

    def classify(
        self, query: DecodedImage, limit: int, options: QueryOptions = DEFAULT_OPTIONS
    ) -> ClassificationResult: ...

    def detect(self, query: DecodedImage, options: QueryOptions = DEFAULT_OPTIONS) -> DetectionResult: ...

    def prepare(self, example_id: str) -> None:
        """Build now what the first query for an added example would otherwise wait for."""

    def review_example(self, entry: Entry) -> ExampleReview:
        """Check an example that has been added."""


@runtime_checkable
class SharedGallery(Gallery, Protocol):
    """A gallery that scales by leaving features in the store, and by sharing a snapshot between processes."""

    def connect(self, fetch_features: FetchFeatures, snapshot: ArrayReader | None) -> None:
        """Start from what `save` wrote, or from nothing. Call this before any other method."""

    def save(self, writer: ArrayWriter) -> None:
        """Must run alone. Nothing of a removed example is written."""

    def estimate_bytes(self) -> int:
        """Return the size of its indexes, including any snapshot."""


class FullImageGallery(Gallery):
    """The base of galleries that describe the full image and do not locate objects."""

    def detect(self, query: DecodedImage, options: QueryOptions = DEFAULT_OPTIONS) -> DetectionResult:
        """Classify the full image, which gives at most one match."""
        result = self.classify(query, 1, options)
        return DetectionResult([] if result.reason else result.matches)

    def prepare(self, example_id: str) -> None:
        """Do nothing: this gallery has no lazily built state."""


class Method(Protocol):
    @property
    def signature(self) -> str:
        """Names the format of the features: under another signature they must be extracted again."""

    def get_query_side(self, *, detecting: bool) -> int | None:
        """Return the longest side that a query needs, or None for full resolution."""

    def extract_features(self, source: Source) -> bytes:
        """Raises NoObjectError."""

    def get_basis(self, features: bytes) -> Floats | None:
        """Return the example's (M, rank) orthonormal subspace basis, if the method has one."""

    def get_outline(self, features: bytes) -> Floats | None:
        """Return what was taken for the object, as (corners, 2) in the upload's pixels, if the
        method segments.
        """

    def create_gallery(self, fetch: FetchImage) -> Gallery: ...
