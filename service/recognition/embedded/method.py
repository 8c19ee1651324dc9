"""Nearest-neighbour classification of a full-image descriptor in a fitted embedding.

The embedding ranks the classes. It discards the directions in which unknown objects differ, so acceptance is
a ratio test on the full descriptor: the query's distance to its class, over the distance from the query or
the matched example to any other class.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from service.errors import InvalidInputError, NoObjectError
from service.imaging.image import DecodedImage
from service.numeric.keyed_table import KeyedTable
from service.numeric.types import Floats
from service.recognition.embedded.descriptors import (
    LENGTHS,
    SIDE,
    compute_descriptors,
    get_descriptor_length,
    split_descriptor_names,
)
from service.recognition.embedded.model import MIN_DISTANCE, EmbeddingModel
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
from ume_client.schemas.recognition import Reason
from ume_client.schemas.settings import CollectionSettings

_FULL_WEIGHT_DIMENSIONS = 16  # with fewer, an unknown object often projects near a class by chance
_NEAR_DUPLICATE_FRACTION = 0.15  # of `median_interclass_distance`


class EmbeddedMethod:
    def __init__(self, settings: CollectionSettings, model: bytes | None) -> None:
        self._parts = split_descriptor_names([settings.descriptor or ""])
        if model is None or not set(self._parts) <= set(LENGTHS):
            raise InvalidInputError(
                "The embedded method needs a descriptor and a fitted embedding: run a refit job."
            )
        self._model = EmbeddingModel.from_bytes(model, get_descriptor_length("+".join(self._parts)))
        self.signature = f"embedded-1-{'+'.join(self._parts)}-{hashlib.sha256(model).hexdigest()[:16]}"

    def get_query_side(self, *, detecting: bool) -> int | None:
        return 6 * SIDE

    def extract_features(self, source: Source) -> bytes:
        if is_blank(source.image):
            raise NoObjectError("The image shows no object: it is uniform.")
        return pack_features(compute_descriptors(source.image, self._parts))

    def get_basis(self, features: bytes) -> None:
        return None

    def get_outline(self, features: bytes) -> None:
        """This method does not segment."""

    def create_gallery(self, fetch: FetchImage) -> EmbeddedGallery:
        return EmbeddedGallery(self._parts, self._model)


class EmbeddedGallery(FullImageGallery):
    def __init__(self, parts: list[str], model: EmbeddingModel) -> None:
        self._parts, self._model = parts, model
        self._index_by_class_id: dict[str, int] = {}
        self._class_ids: list[str] = []
        descriptor_length, dimension_count = model.projection.shape
        self._table = KeyedTable(
            class_index=np.int32,
            vector=(np.float32, (descriptor_length,)),
            point=(np.float32, (dimension_count,)),
            squared_norm=np.float32,
        )

    def add(self, entries: Sequence[Entry]) -> None:
        for example_id, class_id, features in entries:
            class_index = self._index_by_class_id.setdefault(class_id, len(self._class_ids))
            if class_index == len(self._class_ids):
                self._class_ids.append(class_id)
            vector = _unpack_features(features)
            point = vector @ self._model.projection
            self._table.put(
                example_id, class_index=class_index, vector=vector, point=point, squared_norm=vector @ vector
            )

    def remove(self, example_ids: Sequence[str]) -> None:
        for example_id in example_ids:
            self._table.remove(example_id)

    def set_means(self, means: Mapping[str, Floats | None]) -> None:
        """This method has no subspaces."""

    def classify(
        self, query: DecodedImage, limit: int, options: QueryOptions = DEFAULT_OPTIONS
    ) -> ClassificationResult:
        if is_blank(query):
            return ClassificationResult([], "unknown")
        return self.classify_features(pack_features(compute_descriptors(query, self._parts)), limit, options)

    def classify_features(
        self, features: bytes, limit: int, options: QueryOptions = DEFAULT_OPTIONS
    ) -> ClassificationResult:
        """Classify a query by what `EmbeddedMethod.extract_features` returns for it."""
        if not self._table.keys:
            return ClassificationResult([], "unknown")
        vector = _unpack_features(features)
        distances = self._compute_distances(vector)
        class_distances = self._reduce_by_class(distances)
        embedded_distances = (
            self._reduce_by_class(self._compute_embedded_distances(vector))
            if self._model.projection.size
            else class_distances
        )
        # The embedding may misrank a class enrolled after the fit, so an accepted match goes first.
        best = int(class_distances.argmin())
        distance_ratio = self._compute_distance_ratio(
            best, distances, class_distances
        ) * self._compute_margin_factor(best, embedded_distances)
        ratios = class_distances / class_distances[best]
        ratios[best] = distance_ratio
        scores = 1 / (1 + (ratios / self._model.threshold) ** 4)  # 0.5 at the threshold
        # Excluded classes take part in the decision, so that a filter never turns one into a wrong label.
        is_allowed = options.class_ids is None or self._class_ids[best] in options.class_ids
        passes_default = distance_ratio < self._model.threshold
        accepted = is_allowed and (
            passes_default if options.min_score is None else float(scores[best]) >= options.min_score
        )
        ranking = self._rank_classes(embedded_distances, options.class_ids, limit)
        if accepted or (is_allowed and passes_default):
            ranking = [best, *(class_index for class_index in ranking if class_index != best)][:limit]
        matches = self._build_matches(ranking, scores, distances)
        if accepted:
            return ClassificationResult(matches, None)
        return ClassificationResult(
            matches, self._get_rejection_reason(class_distances) if matches else "unknown"
        )

    def review_example(self, entry: Entry) -> ExampleReview:
        return ExampleReview(self._find_confusable_classes(entry))

    def _find_confusable_classes(self, entry: Entry) -> list[str]:
        class_distances = self._reduce_by_class(self._compute_distances(_unpack_features(entry.features)))
        near_duplicates = np.flatnonzero(
            class_distances
            <= _NEAR_DUPLICATE_FRACTION * self._model.median_interclass_distance + MIN_DISTANCE
        )
        return [
            self._class_ids[class_index]
            for class_index in near_duplicates
            if self._class_ids[class_index] != entry.class_id
        ]

    def _rank_classes(
        self, class_distances: Floats, allowed: Collection[str] | None, limit: int
    ) -> list[int]:
        """Return the indices of the `limit` nearest of the `allowed` classes that have examples."""
        if allowed is None:
            order = np.argsort(class_distances)
        else:
            known = self._index_by_class_id
            indices = np.array(sorted(known[class_id] for class_id in allowed if class_id in known), int)
            order = indices[np.argsort(class_distances[indices])]
        return [int(index) for index in order[:limit] if np.isfinite(class_distances[index])]

    def _build_matches(self, ranking: list[int], class_scores: Floats, distances: Floats) -> list[Match]:
        """The score never rises down the ranking."""
        scores = np.minimum.accumulate(class_scores[ranking])
        return [
            Match(
                self._class_ids[class_index],
                self._table.keys[self._find_nearest_row(class_index, distances)],
                float(score),
            )
            for class_index, score in zip(ranking, scores, strict=True)
        ]

    def _compute_distances(self, vector: Floats) -> Floats:
        vectors, squared_norms = self._table.get_column("vector"), self._table.get_column("squared_norm")
        squared_distances: Floats = squared_norms - 2 * (vectors @ vector) + vector @ vector
        return np.sqrt(np.maximum(squared_distances, MIN_DISTANCE**2))

    def _compute_embedded_distances(self, vector: Floats) -> Floats:
        offsets = self._table.get_column("point") - vector @ self._model.projection
        distances: Floats = np.sqrt(np.einsum("ij,ij->i", offsets, offsets) + 1e-12)
        return distances

    def _reduce_by_class(self, distances: Floats) -> Floats:
        """Return the (classes,) minima of (examples,) `distances`; infinite for an empty class."""
        minima = np.full(len(self._class_ids), np.inf, distances.dtype)
        np.minimum.at(minima, self._table.get_column("class_index"), distances)
        return minima

    def _find_nearest_row(self, class_index: int, distances: Floats) -> int:
        return int(np.where(self._table.get_column("class_index") == class_index, distances, np.inf).argmin())

    def _compute_distance_ratio(self, class_index: int, distances: Floats, class_distances: Floats) -> float:
        example_distances = self._reduce_by_class(
            self._compute_distances(
                self._table.get_column("vector")[self._find_nearest_row(class_index, distances)]
            )
        )
        other_class_distance = min(
            _find_min_other_class_distance(class_distances, class_index),
            _find_min_other_class_distance(example_distances, class_index),
        )
        median_distance = self._model.median_interclass_distance  # the fallback when no other class is left
        return float(
            class_distances[class_index]
            / (
                min(other_class_distance, 2 * median_distance)
                if np.isfinite(other_class_distance)
                else median_distance
            )
        )

    def _compute_margin_factor(self, class_index: int, embedded_distances: Floats) -> float:
        """Return a factor below 1 if the embedding separates the class clearly, and above 1 if not."""
        weight = min(self._model.projection.shape[1] / _FULL_WEIGHT_DIMENSIONS, 1)
        other_class_distance = _find_min_other_class_distance(embedded_distances, class_index)
        margin = (
            embedded_distances[class_index] / other_class_distance if np.isfinite(other_class_distance) else 1
        )
        return float(np.clip(3 * margin, 0.6, 1.3) ** (weight / 2))

    def _get_rejection_reason(self, class_distances: Floats) -> Reason:
        near_class_count = np.count_nonzero(
            class_distances
            <= max(self._model.threshold * self._model.median_interclass_distance, MIN_DISTANCE)
        )
        return "ambiguous" if near_class_count > 1 else "unknown"


def _find_min_other_class_distance(distances: Floats, class_index: int) -> float:
    return float(np.delete(distances, class_index).min(initial=np.inf))


def pack_features(descriptors: Sequence[Floats]) -> bytes:
    """Concatenate the descriptors, as little-endian half-precision floats."""
    return np.concatenate(descriptors).astype("<f2").tobytes()


def _unpack_features(features: bytes) -> Floats:
    return np.frombuffer(features, "<f2").astype(np.float32)


def is_blank(image: DecodedImage) -> bool:
    return (
        image.mask is None
        and bool((image.pixels[1:] == image.pixels[:-1]).all())
        and bool((image.pixels[0] == image.pixels[0, 0]).all())
    )
