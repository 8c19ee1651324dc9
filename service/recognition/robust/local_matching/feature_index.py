"""The local features of a collection's examples, by example and by descriptor.

A small collection keeps every feature in an inverted index. A large one keeps only their signatures, which
shortlist examples for each query; those examples' features are fetched and searched like a small collection.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.arrays import ensure_capacity
from service.numeric.linalg import find_smallest_indices
from service.numeric.types import Array, Floats
from service.recognition.robust.local_features.extractor import (
    NO_FEATURES,
    LocalFeatures,
    get_stored_records,
    get_working_transform,
    unpack_local_features,
)
from service.recognition.robust.local_matching.feature_cache import FeatureCache, FetchLocalFeatures
from service.recognition.robust.local_matching.inverted_index import InvertedMultiIndex, Neighbours
from service.recognition.robust.local_matching.signature_index import SignatureIndex

NEIGHBOUR_COUNT = 6
MIN_SCAN_LENGTH, SCAN_LENGTH_PER_EXAMPLE = 300, 0.25  # enrolled features compared with each of the query's
MAX_SMALL_EXAMPLE_COUNT = 1000
MIN_SHORTLIST_LENGTH, DESCRIPTORS_PER_SHORTLISTED_EXAMPLE = 8, 60
BYTES_PER_STORED_BYTE = 5  # in a small collection, whose index holds decoded features and spare capacity


class LocalFeatureIndex:
    """The caller numbers examples and classes, from 0 and below 2²⁶. A change must run alone.

    Without `fetch` it keeps every feature, however many there are. A `snapshot` requires `fetch`.
    """

    def __init__(self, fetch: FetchLocalFeatures | None = None, snapshot: ArrayReader | None = None) -> None:
        self._cache = FeatureCache(fetch) if fetch else None
        self._stored: dict[int, bytes] = {}  # while the collection is small
        self._inverted_index = InvertedMultiIndex()
        self._signatures = SignatureIndex(snapshot) if snapshot else None  # once it is large
        self._classes: Array = (
            snapshot.get_padded_array("local.classes") if snapshot else np.zeros(0, np.int32)
        )
        self._is_used: Array = snapshot.get_padded_array("local.is_used") if snapshot else np.zeros(0, bool)
        self._count = int(self._is_used.sum())

    def __len__(self) -> int:
        return self._count

    def estimate_bytes(self) -> int:
        if self._signatures:
            return self._signatures.byte_count
        return BYTES_PER_STORED_BYTE * sum(map(len, self._stored.values()))

    def add(self, examples: Sequence[int], classes: Sequence[int], features: Sequence[bytes]) -> None:
        """`features` come from `extract_example_features`. An example's number that is in use is replaced."""
        self.remove(examples)
        if not (
            added := {example: stored for example, stored in zip(examples, features, strict=True) if stored}
        ):
            return
        self._classes, self._is_used = (
            ensure_capacity(each, max(examples) + 1) for each in (self._classes, self._is_used)
        )
        self._classes[list(examples)], self._is_used[list(added)] = classes, True
        self._count += len(added)
        if self._signatures or (self._cache and self._count > MAX_SMALL_EXAMPLE_COUNT):
            self._convert_to_signatures().add(_get_records(added))
        else:
            self._inverted_index.insert(_get_records(added), self._classes)
            self._stored.update(added)

    def remove(self, examples: Sequence[int]) -> None:
        if not (removed := [each for each in examples if each < len(self._is_used) and self._is_used[each]]):
            return
        self._is_used[removed] = False
        self._count -= len(removed)
        if self._signatures and self._cache:
            self._signatures.remove(removed)
            self._cache.evict(removed)
        else:
            self._inverted_index.remove(_get_records({each: self._stored.pop(each) for each in removed}))

    def save(self, writer: ArrayWriter) -> None:
        end = len(np.trim_zeros(self._is_used, "b"))
        writer.write_array("local.classes", self._classes[:end])
        writer.write_array("local.is_used", self._is_used[:end])
        self._convert_to_signatures().save(writer)

    def find_neighbours(self, descriptors: Array, class_mask: Array | None) -> Neighbours:
        if self._signatures and self._cache:
            shortlist = self._shortlist_examples(self._signatures, descriptors, class_mask)
            index, example_count = InvertedMultiIndex(), len(shortlist)
            index.insert(_get_records(self._cache.load_features(shortlist)), self._classes)
        else:
            index, example_count = self._inverted_index, self._count
        scan_length = MIN_SCAN_LENGTH + int(SCAN_LENGTH_PER_EXAMPLE * example_count)
        return index.find_neighbours(descriptors, NEIGHBOUR_COUNT, scan_length, class_mask)

    def load_features(self, example: int) -> LocalFeatures:
        return unpack_local_features(self._load_stored(example))

    def get_working_transform(self, example: int) -> Floats:
        """Return the 3×3 map from the example's pixels to those in which its frames are given."""
        return get_working_transform(self._load_stored(example))

    def get_class_number(self, example: int) -> int:
        return int(self._classes[example])

    def _load_stored(self, example: int) -> bytes:
        if self._signatures and self._cache:
            return self._cache.load_features([example])[example] or NO_FEATURES
        return self._stored[example]

    def _convert_to_signatures(self) -> SignatureIndex:
        if self._signatures is None:
            self._signatures = SignatureIndex()
            if self._stored:
                self._signatures.add(_get_records(self._stored))
            self._stored, self._inverted_index = {}, InvertedMultiIndex()
        return self._signatures

    def _shortlist_examples(
        self, signatures: SignatureIndex, descriptors: Array, class_mask: Array | None
    ) -> list[int]:
        is_allowed = self._is_used if class_mask is None else class_mask.take(self._classes, mode="clip")
        scores = signatures.compute_scores(descriptors, is_allowed)
        length = max(MIN_SHORTLIST_LENGTH, len(descriptors) // DESCRIPTORS_PER_SHORTLISTED_EXAMPLE)
        examples = find_smallest_indices(-scores, length)
        shortlist: list[int] = examples[scores[examples] > 0].tolist()
        return shortlist


def _get_records(features: Mapping[int, bytes]) -> dict[int, Array]:
    return {example: get_stored_records(stored) for example, stored in features.items() if stored}
