"""The usual pipeline for photographs: SIFT, a vote for candidates, Lowe's ratio test and MAGSAC."""

from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.common.baselines import Examples, Prediction, decode_file
from service.numeric.types import Array

EXAMPLE_BUDGET, QUERY_BUDGET, SCENE_BUDGET = (640, 1000), (800, 2000), (1600, 8000)  # longest side, keypoints
CLASSIFY_CANDIDATE_COUNT, DETECT_CANDIDATE_COUNT = 10, 40
MAX_DISTANCE_RATIO = 0.8
MAX_REPROJECTION_ERROR = 5.0  # pixels
MIN_INLIERS = 15


class _Features(NamedTuple):
    positions: Array
    descriptors: Array


class SiftRatioBaseline:
    def enrol(self, examples: Examples) -> None:
        self._examples = [(label, _extract_features(file, *EXAMPLE_BUDGET)) for label, file in examples]
        self._owners = np.repeat(range(len(examples)), [len(each.positions) for _, each in self._examples])
        self._descriptors = np.concatenate([each.descriptors for _, each in self._examples])
        self._forest = cv2.flann.Index(self._descriptors, {"algorithm": 1, "trees": 4})

    def classify(self, file: bytes) -> Prediction:
        if not (
            ranked := self._match_candidates(_extract_features(file, *QUERY_BUDGET), CLASSIFY_CANDIDATE_COUNT)
        ):
            return Prediction(None, None)
        label, inliers = ranked[0]
        return Prediction(label, label if len(inliers) >= MIN_INLIERS else None)

    def detect(self, file: bytes) -> list[Prediction]:
        """A candidate counts if most of its inliers are not a better candidate's."""
        query, predictions = _extract_features(file, *SCENE_BUDGET), []
        is_used = np.zeros(len(query.positions), bool)
        for label, inliers in self._match_candidates(query, DETECT_CANDIDATE_COUNT):
            if np.count_nonzero(~is_used[inliers]) >= max(MIN_INLIERS, len(inliers) / 2):
                predictions.append(Prediction(label, label))
                is_used[inliers] = True
        return predictions

    def _match_candidates(self, query: _Features, count: int) -> list[tuple[str, Array]]:
        """Return labels with the indices of the query's inliers, the most inliers first."""
        if not len(query.positions):
            return []
        neighbours: Array = self._forest.knnSearch(query.descriptors, 2, params={"checks": 64})[0]
        votes = np.bincount(self._owners[neighbours].ravel())
        candidates = (self._examples[index] for index in np.argsort(-votes)[:count])
        return sorted(
            ((label, _find_inliers(example, query)) for label, example in candidates),
            key=lambda each: -len(each[1]),
        )


def _extract_features(file: bytes, max_side: int, max_count: int) -> _Features:
    grey = decode_file(file)
    if (scale := max_side / max(grey.shape)) < 1:
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    keypoints, descriptors = cv2.SIFT.create(max_count, contrastThreshold=0.02).detectAndCompute(grey, None)
    descriptors = descriptors if keypoints else np.empty((0, 128), np.float32)
    positions = np.array([keypoint.pt for keypoint in keypoints], np.float32).reshape(-1, 2)
    return _Features(positions, np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1)))


def _find_inliers(example: _Features, query: _Features) -> Array:
    no_inliers = np.zeros(0, np.intp)
    if len(example.positions) < 2:
        return no_inliers
    similarities = query.descriptors @ example.descriptors.T  # RootSIFT has unit length
    second, first = 1 - np.partition(similarities, -2, axis=1)[:, -2:].T
    matched = np.flatnonzero(first < MAX_DISTANCE_RATIO**2 * second)
    nearest, unique = np.unique(similarities[matched].argmax(axis=1), return_index=True)
    if len(nearest) < 4:
        return no_inliers
    homography, mask = cv2.findHomography(
        example.positions[nearest], query.positions[matched[unique]], cv2.USAC_MAGSAC, MAX_REPROJECTION_ERROR
    )
    if homography is None or np.linalg.det(homography) / homography[2, 2] ** 3 <= 0:
        return no_inliers
    inliers: Array = matched[unique][mask[:, 0] > 0]
    return inliers
