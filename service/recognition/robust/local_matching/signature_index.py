"""Ranks the examples of a large collection by the Hamming signatures that they share with a query.

The index is a log-structured list of segments: an addition appends one, and segments of similar size merge.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.jit import jit_compile
from service.numeric.linalg import find_smallest_indices
from service.numeric.types import Array, Floats
from service.recognition.robust.local_features.codebook import (
    HALF_DIMENSION,
    SUBWORD_COUNT,
    WORD_COUNT,
    load_codebook,
)
from service.recognition.robust.local_matching.intrinsics import count_set_bits, prefetch_row
from service.recognition.robust.local_matching.signature_segment import (
    SUBCELL_BITS,
    SUBCELL_MASK,
    TAG,
    Segment,
    build_segment,
    generate_merged_rows,
    merge_segments,
    plan_merge,
)

MIN_SIZE_RATIO = 4  # between consecutive segments
NEAREST_WORD_COUNT, NEAREST_SUBWORD_COUNT, PROBE_COUNT = 4, 5, 10
MAX_SCAN_LENGTH = 6000  # rows of one segment, for one descriptor
MAX_HAMMING_DISTANCE, HAMMING_SIGMA = 18, 9.0
HAMMING_WEIGHTS = np.exp(-((np.arange(MAX_HAMMING_DISTANCE + 1) / HAMMING_SIGMA) ** 2)).astype(np.float32)
BURST_OFFSET = 0.5  # added to the sum of a descriptor's weights, so that a lone weak hit stays weak
MAX_HIT_COUNT = 512  # for one descriptor
PREFETCH_PROBE_DISTANCE, PREFETCH_ROW_COUNT, ROWS_PER_CACHE_LINE = 3, 60, 5


class SignatureIndex:
    def __init__(self, snapshot: ArrayReader | None = None) -> None:
        self._shared: list[Segment] = []  # never merged, which would make a private copy
        self._private: list[Segment] = []
        if snapshot:
            offsets, rows, is_live = (
                snapshot.get_array(f"signatures.{each}") for each in Segment._fields[1:]
            )
            self._shared.append(Segment(snapshot.read_json("signatures.shift"), offsets, rows, is_live))

    @property
    def byte_count(self) -> int:
        return sum(each.rows.nbytes + each.offsets.nbytes for each in self._shared + self._private)

    def add(self, records_by_example: Mapping[int, Array]) -> None:
        merging = [build_segment(records_by_example)]
        while self._private and len(self._private[-1].rows) < MIN_SIZE_RATIO * sum(
            len(each.rows) for each in merging
        ):
            merging.insert(0, self._private.pop())
        self._private.append(merge_segments(merging) if len(merging) > 1 else merging[0])

    def remove(self, examples: Sequence[int]) -> None:
        numbers = np.array(examples)
        for segment in self._shared + self._private:
            segment.is_live[numbers[numbers < len(segment.is_live)]] = False

    def save(self, writer: ArrayWriter) -> None:
        segments = self._shared + self._private
        plan = plan_merge(segments)
        writer.write_json("signatures.shift", plan.shift)
        writer.write_array("signatures.offsets", plan.offsets)
        writer.write_array("signatures.is_live", plan.is_live)
        writer.write_chunks("signatures.rows", generate_merged_rows(segments, plan))

    def compute_scores(self, descriptors: Array, is_allowed: Array) -> Floats:
        """Return each example's similarity to `descriptors`. `is_allowed` is by example number."""
        codebook = load_codebook()
        keys, signatures = _build_probes(
            descriptors, codebook.compute_distances(descriptors), codebook.subwords
        )
        hits, counts = (
            np.empty((len(descriptors), MAX_HIT_COUNT), np.uint32),
            np.zeros(len(descriptors), np.int64),
        )
        for segment in self._shared + self._private:
            _append_hits(segment, keys, signatures, is_allowed, hits, counts)
        return _sum_votes(hits, counts, len(is_allowed))


@jit_compile
def _build_probes(descriptors: Array, word_distances: Floats, subwords: Floats) -> tuple[Array, Array]:
    """Return the keys of each descriptor's PROBE_COUNT nearest subcells, and its signature in each."""
    keys = np.empty(len(descriptors) * PROBE_COUNT, np.int64)
    signatures = np.empty(len(descriptors) * PROBE_COUNT, np.uint64)
    values = np.empty(HALF_DIMENSION, np.float32)
    distances = np.empty((2, NEAREST_WORD_COUNT * SUBWORD_COUNT), np.float32)
    half_keys = np.empty((2, NEAREST_SUBWORD_COUNT), np.int64)
    half_signatures = np.empty((2, NEAREST_SUBWORD_COUNT), np.uint64)
    half_distances = np.empty((2, NEAREST_SUBWORD_COUNT), np.float32)
    sums = np.empty(NEAREST_SUBWORD_COUNT**2, np.float32)
    for query in range(len(descriptors)):
        for half in range(2):
            for index in range(HALF_DIMENSION):
                values[index] = descriptors[query, half * HALF_DIMENSION + index]
            words = find_smallest_indices(word_distances[half, query], NEAREST_WORD_COUNT)
            for candidate in range(NEAREST_WORD_COUNT * SUBWORD_COUNT):
                word, subword = words[candidate // SUBWORD_COUNT], candidate % SUBWORD_COUNT
                distance = np.float32(0)
                for index in range(HALF_DIMENSION):
                    difference = values[index] - subwords[half, word, subword, index]
                    distance += difference * difference
                distances[half, candidate] = distance
            nearest = find_smallest_indices(distances[half], NEAREST_SUBWORD_COUNT)
            for rank in range(NEAREST_SUBWORD_COUNT):
                word, subword = words[nearest[rank] // SUBWORD_COUNT], nearest[rank] % SUBWORD_COUNT
                signs = np.int64(0)
                for index in range(HALF_DIMENSION):
                    signs |= np.int64(values[index] > subwords[half, word, subword, index]) << index
                half_signatures[half, rank] = signs << half * HALF_DIMENSION
                half_distances[half, rank] = distances[half, nearest[rank]]
                half_keys[half, rank] = (
                    word << SUBCELL_BITS | subword
                    if half
                    else word * WORD_COUNT << SUBCELL_BITS | subword * SUBWORD_COUNT
                )
        for first in range(NEAREST_SUBWORD_COUNT):
            for second in range(NEAREST_SUBWORD_COUNT):
                sums[first * NEAREST_SUBWORD_COUNT + second] = (
                    half_distances[0, first] + half_distances[1, second]
                )
        pairs = find_smallest_indices(sums, PROBE_COUNT)
        for rank in range(PROBE_COUNT):
            first, second = pairs[rank] // NEAREST_SUBWORD_COUNT, pairs[rank] % NEAREST_SUBWORD_COUNT
            keys[query * PROBE_COUNT + rank] = half_keys[0, first] | half_keys[1, second]
            signatures[query * PROBE_COUNT + rank] = half_signatures[0, first] | half_signatures[1, second]
    return keys, signatures


@jit_compile
def _append_hits(
    segment: Segment,
    keys: Array,
    signatures: Array,
    is_allowed: Array,
    hits: Array,
    counts: Array,
) -> None:
    """A hit is an example's number << SUBCELL_BITS | its Hamming distance."""
    shift, offsets, rows, is_live = segment
    starts, stops = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for probe in range(len(keys)):  # a loop of its own, so that its cache misses overlap
        starts[probe], stops[probe] = offsets[keys[probe] >> shift], offsets[(keys[probe] >> shift) + 1]
    for first_probe in range(0, len(keys), PROBE_COUNT):
        remaining = MAX_SCAN_LENGTH
        for probe in range(first_probe, first_probe + PROBE_COUNT):
            length = stops[probe] - starts[probe]
            if length > remaining:  # truncation favours older examples, so only the nearest list is truncated
                length = remaining if probe == first_probe else 0
            stops[probe], remaining = starts[probe] + length, remaining - length
    for probe in range(len(keys)):
        ahead = min(probe + PREFETCH_PROBE_DISTANCE, len(keys) - 1)
        first = starts[ahead]
        for index in range(first, min(stops[ahead], first + PREFETCH_ROW_COUNT), ROWS_PER_CACHE_LINE):
            prefetch_row(rows, index)
        query, signature, subcell = probe // PROBE_COUNT, signatures[probe], keys[probe] & SUBCELL_MASK
        for row in range(np.uint64(starts[probe]), np.uint64(stops[probe])):
            distance = count_set_bits(
                signature ^ (np.uint64(rows[row, 1]) << np.uint64(32) | np.uint64(rows[row, 0]))
            )
            if distance > MAX_HAMMING_DISTANCE or rows[row, TAG] & SUBCELL_MASK != subcell:
                continue
            example = rows[row, TAG] >> SUBCELL_BITS
            if is_live[example] and is_allowed[example] and counts[query] < MAX_HIT_COUNT:
                hits[query, counts[query]] = example << SUBCELL_BITS | distance
                counts[query] += 1


@jit_compile
def _sum_votes(hits: Array, counts: Array, example_count: int) -> Floats:
    """A descriptor votes once for an example, and less the more examples it matches (Jégou et al., 2009)."""
    scores, weights = np.zeros(example_count, np.float32), np.zeros(example_count, np.float32)
    for query in range(len(hits)):
        total = BURST_OFFSET
        for hit in hits[query, : counts[query]]:
            weight = HAMMING_WEIGHTS[hit & SUBCELL_MASK]
            weights[hit >> SUBCELL_BITS] = max(weights[hit >> SUBCELL_BITS], weight)
            total += weight
        factor = 1 / np.sqrt(total)
        for hit in hits[query, : counts[query]]:
            scores[hit >> SUBCELL_BITS] += factor * weights[hit >> SUBCELL_BITS]
            weights[hit >> SUBCELL_BITS] = 0
    return scores
