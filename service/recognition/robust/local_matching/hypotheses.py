"""From a query's nearest neighbours to scored pose hypotheses, and their non-maximum suppression."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.local_features.extractor import LocalFeatures
from service.recognition.robust.local_matching.guided_matching import (
    GriddedFeatures,
    build_feature_grid,
    build_homography,
    compute_match_weight,
    run_guided_matching,
)
from service.recognition.robust.local_matching.inverted_index import Neighbours
from service.recognition.robust.local_matching.voting import Seeds, rank_seeds

MIN_SUPPORT = 3.5
MIN_SEED_VOTES, MIN_SEED_COUNT = 0.4, 4  # the best seeds are expanded however few votes they have
SIGNIFICANT_SUPPORT = 8.0  # that chance does not reach
MAX_HYPOTHESES_PER_FEATURE = 3
SAME_POSE_DISTANCE = 6.0  # pixels
OVERLAP_AREA_FACTOR = 4.0  # squared distance, in frame areas, within which two features share pixels
MIN_SAME_LOCATION_FRACTION = 0.4  # of a hypothesis's features
MAX_SUPPRESSED_SCORE = 0.75  # the factor that another example at the same location keeps at most


class LocalHypothesis(NamedTuple):
    example: int
    parameters: Floats  # (8,), of the homography about `origin`
    origin: Floats
    support: float
    points: Floats  # (n, 2), in the example's working pixels
    query_indices: Array  # (n,)
    similarity: Floats  # (n,)

    def build_transform(self) -> Floats:
        return build_homography(self.parameters, self.origin)


def find_hypotheses(
    features: LocalFeatures,
    neighbours: Neighbours,
    load_features: Callable[[int], LocalFeatures],
    max_seed_count: int,
    max_votes_per_example: int,
) -> list[LocalHypothesis]:
    """Run guided matching from the best seeds, skipping those that earlier hypotheses explain."""
    grid, seeds = build_feature_grid(features), rank_seeds(features.frames, neighbours, max_votes_per_example)
    use_counts = np.zeros(len(features.frames), np.int64)
    examples: dict[int, tuple[LocalFeatures, Array]] = {}
    hypotheses: list[LocalHypothesis] = []
    order = np.argsort(-seeds.votes)[: max(np.count_nonzero(seeds.votes > MIN_SEED_VOTES), MIN_SEED_COUNT)]
    table = (
        seeds.examples[order],
        seeds.query_indices[order],
        seeds.query_indices[seeds.partners[order]],
        order,
    )
    for example, feature, partner, seed in np.column_stack(table).tolist():
        if (
            use_counts[feature] >= MAX_HYPOTHESES_PER_FEATURE
            or use_counts[partner] >= MAX_HYPOTHESES_PER_FEATURE
        ):
            continue
        if example not in examples:
            examples[example] = load_features(example), np.zeros(len(use_counts), bool)
        example_features, is_explained = examples[example]
        if is_explained[feature] or is_explained[partner]:
            continue
        hypothesis = _expand_seed(grid, features.frames, example_features, seeds, seed)
        if hypothesis.support >= MIN_SUPPORT:
            hypotheses.append(hypothesis)
        is_explained[hypothesis.query_indices] = True
        if hypothesis.support >= SIGNIFICANT_SUPPORT:
            is_used = np.zeros(len(use_counts), bool)
            is_used[hypothesis.query_indices] = True
            _mark_consistent_features(hypothesis.build_transform(), seeds, features.frames, is_used)
            use_counts += is_used
        if not (max_seed_count := max_seed_count - 1):
            break
    return hypotheses


def suppress_non_maxima(
    hypotheses: list[LocalHypothesis], feature_count: int, limit: int
) -> list[LocalHypothesis]:
    """Soft suppression: each further example at one location yields to other locations."""
    ranked = sorted(hypotheses, key=lambda hypothesis: -hypothesis.support)
    feature_masks = np.zeros((len(ranked), feature_count), bool)
    for mask, hypothesis in zip(feature_masks, ranked, strict=True):
        mask[hypothesis.query_indices] = True
    scores, sizes = np.array([each.support for each in ranked]), feature_masks.sum(axis=1)
    examples = np.array([each.example for each in ranked])
    chosen: list[LocalHypothesis] = []
    while len(chosen) < limit and scores.any():
        best = ranked[scores.argmax()]
        is_same_location = (
            feature_masks[:, best.query_indices].sum(axis=1) > MIN_SAME_LOCATION_FRACTION * sizes
        )
        scores[is_same_location] *= min(SIGNIFICANT_SUPPORT / scores.max(), MAX_SUPPRESSED_SCORE)
        scores[is_same_location & (examples == best.example)] = 0
        chosen.append(best)
    return chosen


@jit_compile
def _mark_consistent_features(h: Floats, seeds: Seeds, frames: Floats, is_used: Array) -> None:
    """Mark the query's features whose seeds, in any example, would only lead to the pose `h` again."""
    for seed, feature in enumerate(seeds.query_indices):
        u, v = seeds.example_frames[seed, 0], seeds.example_frames[seed, 1]
        depth = h[2, 0] * u + h[2, 1] * v + h[2, 2]
        error_x = h[0, 0] * u + h[0, 1] * v + h[0, 2] - frames[feature, 0] * depth
        error_y = h[1, 0] * u + h[1, 1] * v + h[1, 2] - frames[feature, 1] * depth
        if error_x**2 + error_y**2 < (SAME_POSE_DISTANCE * depth) ** 2:
            is_used[feature] = True


def _expand_seed(
    grid: GriddedFeatures, frames: Floats, example: LocalFeatures, seeds: Seeds, seed: int
) -> LocalHypothesis:
    chosen = [seed, seeds.partners[seed]]
    start = np.concatenate((seeds.example_frames[chosen], frames[seeds.query_indices[chosen]]), axis=1)
    parameters, pairs, quality = run_guided_matching(grid, example, start)
    support, points = _compute_support(frames, pairs, quality), example.frames[pairs[:, 0], :2]
    return LocalHypothesis(
        int(seeds.examples[seed]), parameters, start[0], support, points, pairs[:, 1], quality[:, 0]
    )


@jit_compile
def _compute_support(frames: Floats, pairs: Array, quality: Floats) -> float:
    """Sum the matches' weights, discounting features that overlap, which are not independent."""
    total = 0.0
    x, y = np.empty(len(pairs), np.float32), np.empty(len(pairs), np.float32)
    for match in range(len(pairs)):
        x[match], y[match] = frames[pairs[match, 1], 0], frames[pairs[match, 1], 1]
    for match in range(len(pairs)):
        frame, overlap_count = frames[pairs[match, 1]], 0
        squared_radius = np.float32(OVERLAP_AREA_FACTOR) * (frame[2] * frame[5] - frame[3] * frame[4])
        for other in range(len(pairs)):
            overlap_count += (x[match] - x[other]) ** 2 + (y[match] - y[other]) ** 2 <= squared_radius
        total += compute_match_weight(quality[match], 0.0) / np.sqrt(overlap_count)
    return total
