"""Pairwise geometric-consistency voting: each match implies an affine map, and consistent ones vote."""

from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.local_matching.inverted_index import CHANCE_SIMILARITY, Neighbours

SHAPE_TOLERANCE = 0.55  # the relative difference between two linear maps that still agree
POSITION_TOLERANCE = 0.25  # the error of a match's prediction, relative to the distance predicted over
SIMILARITY_WEIGHT, MIN_WEIGHT = 0.1, 0.02
INDEPENDENT_AREA_FACTOR = 16.0  # squared distance, in frame areas, at which two matches are independent


class Seeds(NamedTuple):
    query_indices: Array  # (n,)
    examples: Array  # (n,)
    example_frames: Floats  # (n, 6)
    partners: Array  # (n,): the seed that agrees best with each, or itself
    votes: Floats  # (n,)


def rank_seeds(frames: Floats, neighbours: Neighbours, max_count_per_example: int) -> Seeds:
    similarity = neighbours.similarity
    # A match counts by its margin over other classes, and a little by itself, for near-duplicates.
    margin = similarity - np.maximum(similarity[:, -1:], CHANCE_SIMILARITY)
    weights = margin + SIMILARITY_WEIGHT * (similarity - CHANCE_SIMILARITY)
    indices, ranks = np.nonzero(weights > MIN_WEIGHT)
    weights, examples = weights[indices, ranks], neighbours.examples[indices, ranks]
    order = np.argsort(examples - weights.astype(np.float64))  # by example, then by falling weight
    examples = examples[order]
    order = order[np.arange(len(examples)) - np.searchsorted(examples, examples) < max_count_per_example]
    indices, ranks = indices[order], ranks[order]
    examples, example_frames = (
        neighbours.examples[indices, ranks],
        neighbours.frames[indices, ranks].astype(np.float32),
    )
    ends = np.searchsorted(examples, examples, side="right")
    votes, partners = _count_votes(frames[indices], example_frames, weights[order], ends)
    return Seeds(indices, examples, example_frames, partners, votes)


@jit_compile
def _count_votes(query: Floats, example: Floats, weights: Floats, ends: Array) -> tuple[Floats, Array]:
    """`query` and `example` are (n, 6) frames, and `ends` is where each match's example ends."""
    count = len(weights)
    rows = np.empty((8, count), np.float32)  # each match's linear map, and then its two centres
    votes, strongest, partners = weights.astype(np.float32), np.zeros(count, np.float32), np.arange(count)
    for i in range(count):
        area = example[i, 2] * example[i, 5] - example[i, 3] * example[i, 4]
        for row in range(2):
            first, second = query[i, 2 + 2 * row], query[i, 3 + 2 * row]
            rows[2 * row, i] = (first * example[i, 5] - second * example[i, 4]) / area
            rows[2 * row + 1, i] = (second * example[i, 2] - first * example[i, 3]) / area
            rows[4 + row, i], rows[6 + row, i] = example[i, row], query[i, row]
    is_consistent = np.empty(count, np.bool_)
    for i in range(count):
        _mark_consistent(rows, i, ends[i], is_consistent)
        independent_distance = INDEPENDENT_AREA_FACTOR * (
            query[i, 2] * query[i, 5] - query[i, 3] * query[i, 4]
        )
        for j in range(np.uint64(i + 1), np.uint64(ends[i])):
            if is_consistent[j]:
                squared_distance = (query[j, 0] - query[i, 0]) ** 2 + (query[j, 1] - query[i, 1]) ** 2
                independence = min(1.0, squared_distance / independent_distance)
                for seed, other in ((i, np.int64(j)), (np.int64(j), i)):
                    vote = independence * weights[other]
                    votes[seed] += vote
                    if vote > strongest[seed]:
                        strongest[seed], partners[seed] = vote, other
    return votes, partners


@jit_compile
def _mark_consistent(rows: Floats, match: int, end: int, is_consistent: Array) -> None:
    """Test the matches after `match` against their mean map with it; branch-free, to vectorise."""
    a0, b0, c0, d0 = rows[0, match], rows[1, match], rows[2, match], rows[3, match]
    u0, v0, x0, y0 = rows[4, match], rows[5, match], rows[6, match], rows[7, match]
    half = np.float32(0.5)
    for j in range(np.uint64(match + 1), np.uint64(end)):
        a, b = (a0 + rows[0, j]) * half, (b0 + rows[1, j]) * half
        c, d = (c0 + rows[2, j]) * half, (d0 + rows[3, j]) * half
        u, v, x, y = rows[4, j] - u0, rows[5, j] - v0, rows[6, j] - x0, rows[7, j] - y0
        position_error = (a * u + b * v - x) ** 2 + (c * u + d * v - y) ** 2
        half_shape_error = (a - a0) ** 2 + (b - b0) ** 2 + (c - c0) ** 2 + (d - d0) ** 2
        is_consistent[j] = (position_error <= np.float32(POSITION_TOLERANCE**2) * (x * x + y * y)) & (
            half_shape_error <= np.float32(SHAPE_TOLERANCE**2 / 4) * (a * a + b * b + c * c + d * d)
        )
