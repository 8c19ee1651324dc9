"""The mean universal manifold embedding as published: nearest subspace of the full image's grey levels.

The paper's classifier is closed-set. Here a match must also pass a distance threshold and a ratio test. Noise
reduces the distances between all subspaces, so a noisy query is usually rejected, while `matches` still ranks
the classes as the paper does.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from service.errors import NoObjectError
from service.imaging.image import DecodedImage
from service.numeric.types import Array, Floats
from service.recognition.interface import (
    DEFAULT_OPTIONS,
    ClassificationResult,
    Entry,
    ExampleReview,
    FetchImage,
    FullImageGallery,
    Match,
    QueryOptions,
    Source,
)
from service.ume.moments import compute_grey_moments, compute_level_moments, estimate_affine_transform
from service.ume.subspace_index import SubspaceIndex
from service.ume.subspaces import compute_column_space, compute_distance
from ume_client.schemas.recognition import Reason
from ume_client.schemas.settings import CollectionSettings

# One principal angle of 25°. Resampling a photograph causes up to about 18°, and unrelated
# photographs lie twice as far apart as this.
_MAX_ACCEPTED_DISTANCE = math.sqrt(2) * math.sin(math.radians(25))
_MAX_DISTANCE_RATIO = 0.6  # nearest over second-nearest class distance; near 1 for an unknown object
_DISTANCE_RESOLUTION = 0.01  # distances below this differ by rounding alone
_MAX_DISTANCE = math.sqrt(6)


def compute_image_moments(image: DecodedImage) -> Floats:
    """The (256, 3) moments of each grey value inside the mask, in the upload's coordinates."""
    to_upload = np.roll(image.to_upload, 1, axis=(0, 1))  # moments are ordered (1, x, y)
    return np.asarray(
        compute_grey_moments(_compute_masked_grey(image)) @ to_upload.T * (to_upload[1, 1] * to_upload[2, 2])
    )


class _Example(NamedTuple):
    class_id: str
    corners: Floats  # (4, 2): the box around the object
    moments: Floats  # T(f)


class PlainMethod:
    def __init__(self, settings: CollectionSettings) -> None:
        self._settings = settings

    @property
    def signature(self) -> str:
        return f"plain-1-{self._settings.levels}"

    def get_query_side(self, *, detecting: bool) -> int | None:
        return None

    def extract_features(self, source: Source) -> bytes:
        """The object's four corners, then T(f), as little-endian doubles."""
        if _is_blank(source.grey_moments, source.image):
            raise NoObjectError(
                "The image shows no object: it is uniform, or the object is black, "
                "which the plain method treats as background."
            )
        moments = compute_level_moments(source.grey_moments, self._settings.levels)
        return np.concatenate([_compute_corners(source.image), moments], axis=None).astype("<f8").tobytes()

    def get_basis(self, features: bytes) -> Floats:
        return compute_column_space(_unpack_features(features)[1])

    def get_outline(self, features: bytes) -> None:
        """This method does not segment."""

    def create_gallery(self, fetch: FetchImage) -> PlainGallery:
        return PlainGallery(self._settings)


class PlainGallery(FullImageGallery):
    def __init__(self, settings: CollectionSettings) -> None:
        self._levels = settings.levels
        self._uses_class_means = settings.classifier == "mean"
        self._examples: dict[str, _Example] = {}
        self._members: dict[str, dict[str, None]] = {}  # each class's example ids, in order
        self._bases = SubspaceIndex(settings.levels)
        self._means = SubspaceIndex(settings.levels)

    def add(self, entries: Sequence[Entry]) -> None:
        self.remove([entry.example_id for entry in entries])
        for example_id, class_id, features in entries:
            example = self._examples[example_id] = _Example(class_id, *_unpack_features(features))
            self._members.setdefault(class_id, {})[example_id] = None
            self._bases.put(example_id, compute_column_space(example.moments))

    def remove(self, example_ids: Sequence[str]) -> None:
        for example_id in example_ids:
            if example := self._examples.pop(example_id, None):
                self._bases.remove(example_id)
                del self._members[example.class_id][example_id]
                if not self._members[example.class_id]:
                    del self._members[example.class_id]

    def set_means(self, means: Mapping[str, Floats | None]) -> None:
        for class_id, basis in means.items():
            if basis is None:
                self._means.remove(class_id)
            else:
                self._means.put(class_id, basis)

    def classify(
        self, query: DecodedImage, limit: int, options: QueryOptions = DEFAULT_OPTIONS
    ) -> ClassificationResult:
        grey_moments = compute_image_moments(query)
        if _is_blank(grey_moments, query):
            return ClassificationResult([], "unknown")
        moments = compute_level_moments(grey_moments, self._levels)
        basis = compute_column_space(moments)
        nearest = self._find_nearest_classes(basis, max(limit, 2))
        allowed = options.class_ids
        ranking = nearest if allowed is None else self._find_nearest_classes(basis, limit, allowed)
        matches = [
            self._build_match(class_id, distance, moments, basis) for class_id, distance in ranking.items()
        ]
        # With no more occupied levels than its rank, the subspace carries no shape information.
        is_degenerate = np.count_nonzero(moments[:, 0]) <= basis.shape[1]
        # Excluded classes take part in the decision, so that a filter never turns one into a wrong label.
        reason = _get_rejection_reason(
            list(nearest.values()), options.min_score, is_degenerate=bool(is_degenerate)
        )
        if reason is None and allowed is not None and next(iter(nearest)) not in allowed:
            reason = "unknown"
        return ClassificationResult(matches[:limit], reason if matches else "unknown")

    def review_example(self, entry: Entry) -> ExampleReview:
        return ExampleReview(self._find_confusable_classes(entry))

    def _find_confusable_classes(self, entry: Entry) -> list[str]:
        nearest = self._find_nearest_classes(compute_column_space(_unpack_features(entry.features)[1]), 6)
        max_distance = _MAX_ACCEPTED_DISTANCE * _MAX_DISTANCE_RATIO
        return [
            other
            for other, distance in nearest.items()
            if other != entry.class_id and distance < max_distance
        ]

    def _find_nearest_classes(
        self, basis: Floats, count: int, allowed: Collection[str] | None = None
    ) -> dict[str, float]:
        """Class ids and their distances by the collection's classifier, nearest first."""
        index = self._means if self._uses_class_means else self._bases
        distances = index.compute_distances(basis)
        nearest: dict[str, float] = {}
        count = count if allowed is None else min(count, len(allowed))
        for row in np.argsort(distances):
            key = index.keys[row]
            class_id = key if self._uses_class_means else self._examples[key].class_id
            if class_id in self._members and (allowed is None or class_id in allowed):
                nearest.setdefault(class_id, float(distances[row]))
            if len(nearest) == count:
                break
        return nearest

    def _build_match(self, class_id: str, distance: float, moments: Floats, basis: Floats) -> Match:
        example_id = self._bases.find_nearest(basis, list(self._members[class_id]))
        example = self._examples[example_id]
        transform = estimate_affine_transform(example.moments, moments)
        return Match(
            class_id,
            example_id,
            score=_compute_score(distance),
            distance=compute_distance(basis, self._means[class_id]) if class_id in self._means else None,
            transform=transform,
            outline=None if transform is None else example.corners @ transform[:2, :2].T + transform[:2, 2],
        )


def _compute_score(distance: float) -> float:
    return max(0.0, 1 - distance / _MAX_DISTANCE)


def _get_rejection_reason(
    distances: Sequence[float], min_score: float | None, *, is_degenerate: bool
) -> Reason | None:
    min_score = _compute_score(_MAX_ACCEPTED_DISTANCE) if min_score is None else min_score
    if not distances or _compute_score(distances[0]) < min_score:
        return "unknown"
    fails_ratio_test = (
        len(distances) > 1 and max(distances[0], _DISTANCE_RESOLUTION) > _MAX_DISTANCE_RATIO * distances[1]
    )
    return "ambiguous" if is_degenerate or fails_ratio_test else None


def _unpack_features(features: bytes) -> tuple[Floats, Floats]:
    values = np.frombuffer(features, "<f8")
    return values[:8].reshape(4, 2), values[8:].reshape(-1, 3)


def _compute_masked_grey(image: DecodedImage) -> Array:
    pixels = image.pixels
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]
    return grey if image.mask is None else cv2.copyTo(grey, image.mask)


def _is_blank(grey_moments: Floats, image: DecodedImage) -> bool:
    counts = grey_moments[:, 0]
    return not counts[1:].any() or (image.mask is None and np.count_nonzero(counts) == 1)


def _compute_corners(image: DecodedImage) -> Floats:
    x, y, width, height = cv2.boundingRect(_compute_masked_grey(image).astype(bool).view(np.uint8))
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width, height) + (x - 0.5, y - 0.5)
    return np.asarray(corners @ image.to_upload[:2, :2] + image.to_upload[:2, 2])
