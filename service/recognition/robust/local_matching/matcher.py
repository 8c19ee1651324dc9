"""Proposes where examples lie in a query, from the local features that they share."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from service.numeric.geometry import invert_transform, transform_points
from service.numeric.types import Array, Floats
from service.recognition.robust.local_features.extractor import Extractor
from service.recognition.robust.local_matching.feature_index import LocalFeatureIndex
from service.recognition.robust.local_matching.hypotheses import (
    LocalHypothesis,
    find_hypotheses,
    suppress_non_maxima,
)
from service.recognition.robust.local_matching.inverted_index import Neighbours
from service.recognition.robust.pyramid import ImagePyramid

FEATURES_PER_SEED, FEATURES_PER_VOTE = 28, 12
# A match is ambiguous if this many other classes match about as well.
MIN_SHARING_CLASS_COUNT, SIMILARITY_TOLERANCE, MIN_SHARED_SIMILARITY = 3, 0.08, 0.8


class SearchScale(NamedTuple):
    min_area: int  # pixels of the working image; the query is resized into this range
    max_area: int
    feature_count: int

    def shrink(self, fraction: float) -> SearchScale:
        """Return the scale with the same resolution and density, for a `fraction` of the image's area."""
        return SearchScale(*(round(fraction * each) for each in self))


COARSE_SCALE, FINE_SCALE = SearchScale(250**2, 250**2, 250), SearchScale(400**2, 440**2, 1000)
DETECT_SCALE = SearchScale(1100**2, 1600**2, 12000)


class Proposal(NamedTuple):
    example: int
    transform: Floats  # 3×3, from the example's pixels to the query's
    support: float  # about the number of independent matches that agree
    points: Floats  # (n, 2): those matches, in the example's pixels
    ambiguous_match_fraction: float


def generate_proposals(
    index: LocalFeatureIndex,
    pyramid: ImagePyramid,
    scale: SearchScale,
    *,
    limit: int,
    mask: Array | None = None,
    class_mask: Array | None = None,
    allow_mirror: bool = False,
) -> Iterator[list[Proposal]]:
    """Yield up to `limit` proposals, best first. `scale` applies to the bounding box of `mask`.

    Local features are not invariant to reflection, so `allow_mirror` then yields those of a flipped query.
    """
    left, top, width, height = (
        (0, 0, pyramid.width, pyramid.height) if mask is None else cv2.boundingRect(mask)
    )
    if not (index and width):
        return
    box = np.s_[top : top + height, left : left + width]
    for direction in (1, -1) if allow_mirror else (1,):
        grey = np.ascontiguousarray(pyramid.get_level(0, colour=False)[box][:, ::direction])
        window = None if mask is None else np.ascontiguousarray(mask[box][:, ::direction])
        from_box = np.array([[direction, 0, left + (width - 1) * (direction < 0)], [0, 1, top], [0, 0, 1]])
        extractor = Extractor(grey, window, scale.max_area, scale.min_area)
        to_image = from_box @ invert_transform(extractor.to_working)
        yield _search_scale(index, extractor, to_image, scale.feature_count, limit, class_mask)


def _search_scale(
    index: LocalFeatureIndex,
    extractor: Extractor,
    to_image: Floats,
    feature_count: int,
    limit: int,
    class_mask: Array | None,
) -> list[Proposal]:
    features = extractor.extract_features(feature_count)
    neighbours = index.find_neighbours(features.descriptors, class_mask)
    hypotheses = find_hypotheses(
        features,
        neighbours,
        index.load_features,
        feature_count // FEATURES_PER_SEED,
        feature_count // FEATURES_PER_VOTE,
    )
    chosen = suppress_non_maxima(hypotheses, len(features.frames), limit)
    return [_build_proposal(index, each, to_image, neighbours) for each in chosen]


def _build_proposal(
    index: LocalFeatureIndex, hypothesis: LocalHypothesis, to_image: Floats, neighbours: Neighbours
) -> Proposal:
    class_number, to_working = (
        index.get_class_number(hypothesis.example),
        index.get_working_transform(hypothesis.example),
    )
    transform = to_image @ hypothesis.build_transform() @ to_working
    points = transform_points(invert_transform(to_working), hypothesis.points)
    threshold = np.maximum(hypothesis.similarity - SIMILARITY_TOLERANCE, MIN_SHARED_SIMILARITY)[:, None]
    indices = hypothesis.query_indices
    is_shared = (neighbours.similarity[indices] > threshold) & (neighbours.classes[indices] != class_number)
    ambiguous_fraction = float((is_shared.sum(axis=1) >= MIN_SHARING_CLASS_COUNT).mean())
    return Proposal(
        hypothesis.example, transform / transform[2, 2], hypothesis.support, points, ambiguous_fraction
    )
