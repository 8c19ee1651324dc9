"""An inverted multi-index (Babenko and Lempitsky, 2012) over the cells of the fixed codebook.

The lists share one arena, each with spare capacity. A list that exceeds it moves to the arena's end, and the
arena is compacted when it is full, so a change has an amortised cost proportional to its size.
"""

from collections.abc import Mapping
from itertools import batched
from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.local_features.codebook import (
    CELL_COUNT,
    DESCRIPTOR_DIMENSION,
    DESCRIPTOR_NORM,
    WORD_COUNT,
    load_codebook,
)
from service.recognition.robust.local_features.compression import (
    concatenate_records,
    decompress_descriptors,
    decompress_frames,
)
from service.recognition.robust.local_matching.intrinsics import compute_descriptor_dot, prefetch_row

NEAREST_WORD_COUNT = 24
CHANCE_SIMILARITY = 0.55  # a similarity that means nothing, however few features are enrolled
BURST_LENGTH, PREFETCH_DISTANCE = 16, 32  # rows listed at once; rows fetched ahead of their use
START, COUNT, CAPACITY = 0, 1, 2  # columns of the table of lists
EXAMPLE, CLASS, FRAME = 0, 1, 2  # columns of a row's tag; its frame is six half floats in three columns
TAG_LENGTH = 5
INSERT_BATCH_SIZE = 64  # examples that are decoded at once


def _build_probe_order() -> Array:
    """Pairs of ranks among a descriptor's nearest words, the likeliest to hold its match first."""
    ranks = np.indices((NEAREST_WORD_COUNT, NEAREST_WORD_COUNT), np.uint8).reshape(2, -1).T
    return np.ascontiguousarray(ranks[np.argsort((ranks + 1.5).prod(axis=1), kind="stable")[:256]])


PROBES = _build_probe_order()
_NO_MASK = np.zeros(0, bool)


class Neighbours(NamedTuple):
    """Each query feature's most similar enrolled features, best first, no two of one class."""

    similarity: Floats  # (n, k) cosines; 0 where there are fewer than k
    examples: Array  # (n, k)
    classes: Array  # (n, k)
    frames: Array  # (n, k, 6) float16


class InvertedMultiIndex:
    """Each row is a descriptor with a tag: its example's number, its class's number and its frame."""

    def __init__(self) -> None:
        self._table = np.zeros((CELL_COUNT, 3), np.int32)
        self._descriptors = np.zeros((1, DESCRIPTOR_DIMENSION), np.int8)
        self._tags = np.zeros((1, TAG_LENGTH), np.int32)
        self._end = 0

    def insert(self, records_by_example: Mapping[int, Array], class_numbers: Array) -> None:
        """`class_numbers` is indexed by example."""
        self._reserve(concatenate_records(records_by_example.values())["cell"])
        for examples in batched(records_by_example, INSERT_BATCH_SIZE, strict=False):
            parts = [records_by_example[each] for each in examples]
            records = concatenate_records(parts)
            tags = np.empty((len(records), TAG_LENGTH), np.int32)
            tags[:, EXAMPLE] = np.repeat(examples, list(map(len, parts)))
            tags[:, CLASS] = class_numbers[tags[:, EXAMPLE]]
            tags[:, FRAME:] = decompress_frames(records).astype(np.float16).view(np.int32)
            cells, descriptors = records["cell"].astype(np.int64), decompress_descriptors(records)
            _append_rows(self._table, cells, descriptors, tags, self._descriptors, self._tags)

    def remove(self, records_by_example: Mapping[int, Array]) -> None:
        cells = np.unique(concatenate_records(records_by_example.values())["cell"]).astype(np.int64)
        _remove_rows(self._table, cells, np.array(sorted(records_by_example)), self._descriptors, self._tags)

    def find_neighbours(
        self, descriptors: Array, count: int, scan_length: int, class_mask: Array | None
    ) -> Neighbours:
        """Compare each descriptor with about `scan_length` rows of its nearest cells, within `class_mask`."""
        keys = load_codebook().compute_distances(descriptors).astype(np.int32)
        keys *= WORD_COUNT
        keys += np.arange(WORD_COUNT, dtype=np.int32)
        keys.sort(axis=2)  # sorting integers that carry their index is several times faster than argsort
        dots, rows = (
            np.zeros((len(descriptors), count), np.int32),
            np.zeros((len(descriptors), count), np.int64),
        )
        _scan_lists(
            self._table,
            self._descriptors,
            self._tags,
            descriptors,
            keys,
            scan_length,
            _NO_MASK if class_mask is None else class_mask,
            dots,
            rows,
        )
        tags = self._tags[rows]
        similarity = dots.astype(np.float32) / DESCRIPTOR_NORM**2
        return Neighbours(
            similarity, tags[..., EXAMPLE], tags[..., CLASS], tags[..., FRAME:].view(np.float16)
        )

    def _reserve(self, cells: Array) -> None:
        """Reserve one more row in each of `cells`, which may repeat."""
        needed = self._table[:, COUNT] + np.bincount(cells, minlength=CELL_COUNT)
        moving = np.flatnonzero(needed > self._table[:, CAPACITY])
        capacity = needed + needed // 8
        descriptors, tags = self._descriptors, self._tags
        if self._end + capacity[moving].sum() > len(descriptors):
            moving, self._end = np.arange(CELL_COUNT), 0
            rows = int(capacity.sum()) * 5 // 4 + 1
            self._descriptors, self._tags = (
                np.zeros((rows, DESCRIPTOR_DIMENSION), np.int8),
                np.zeros((rows, TAG_LENGTH), np.int32),
            )
        self._end = _move_lists(
            self._table, moving, capacity, self._end, descriptors, tags, self._descriptors, self._tags
        )


@jit_compile
def _copy_row(
    descriptors: Array, tags: Array, source: int, new_descriptors: Array, new_tags: Array, target: int
) -> None:
    for column in range(DESCRIPTOR_DIMENSION):
        new_descriptors[target, column] = descriptors[source, column]
    for column in range(TAG_LENGTH):
        new_tags[target, column] = tags[source, column]


@jit_compile
def _move_lists(
    table: Array,
    cells: Array,
    capacity: Array,
    end: int,
    descriptors: Array,
    tags: Array,
    new_descriptors: Array,
    new_tags: Array,
) -> int:
    for cell in cells:
        for row in range(table[cell, COUNT]):
            _copy_row(descriptors, tags, table[cell, START] + row, new_descriptors, new_tags, end + row)
        table[cell, START], table[cell, CAPACITY] = end, capacity[cell]
        end += capacity[cell]
    return end


@jit_compile
def _append_rows(
    table: Array, cells: Array, descriptors: Array, tags: Array, all_descriptors: Array, all_tags: Array
) -> None:
    for row in range(len(cells)):
        cell = cells[row]
        _copy_row(descriptors, tags, row, all_descriptors, all_tags, table[cell, START] + table[cell, COUNT])
        table[cell, COUNT] += 1


@jit_compile
def _remove_rows(table: Array, cells: Array, removed_ids: Array, descriptors: Array, tags: Array) -> None:
    for cell in cells:
        start = table[cell, START]
        for row in range(start + table[cell, COUNT] - 1, start - 1, -1):
            low, high = 0, len(removed_ids) - 1
            while low < high:  # np.searchsorted takes seconds to compile
                middle = (low + high) // 2
                low, high = (middle + 1, high) if removed_ids[middle] < tags[row, EXAMPLE] else (low, middle)
            if removed_ids[low] == tags[row, EXAMPLE]:
                table[cell, COUNT] -= 1
                _copy_row(descriptors, tags, start + table[cell, COUNT], descriptors, tags, row)


@jit_compile
def _scan_lists(
    table: Array,
    descriptors: Array,
    tags: Array,
    queries: Array,
    words: Array,
    scan_length: int,
    class_mask: Array,
    dots: Array,
    rows: Array,
) -> None:
    classes, candidates = (
        np.empty(dots.shape[1], np.int32),
        np.empty(2 * scan_length + BURST_LENGTH, np.uint32),
    )
    last = len(classes) - 1
    for query in range(len(queries)):
        classes[:] = -1
        floor = np.int32(CHANCE_SIMILARITY * DESCRIPTOR_NORM**2)
        for candidate in range(
            _list_candidates(table, words[0, query], words[1, query], scan_length, candidates)
        ):
            ahead = np.uint64(min(candidate + PREFETCH_DISTANCE, len(candidates) - 1))
            prefetch_row(descriptors, np.int64(candidates[ahead]))
            row = np.int64(candidates[candidate])
            product = compute_descriptor_dot(descriptors, row, queries, query)
            if product <= floor:
                continue
            position, class_number = 0, tags[row, CLASS]
            if len(class_mask) and not class_mask[class_number]:
                continue
            while position < last and classes[position] != class_number:
                position += 1
            if product <= dots[query, position]:
                continue
            while position > 0 and dots[query, position - 1] < product:
                dots[query, position], rows[query, position] = (
                    dots[query, position - 1],
                    rows[query, position - 1],
                )
                classes[position] = classes[position - 1]
                position -= 1
            dots[query, position], rows[query, position], classes[position] = product, row, class_number
            floor = max(floor, dots[query, last])


@jit_compile
def _list_candidates(table: Array, firsts: Array, seconds: Array, scan_length: int, candidates: Array) -> int:
    """List the rows of the nearest cells, until there are `scan_length`; return how many."""
    total = 0
    for probe in range(len(PROBES)):
        first, second = firsts[PROBES[probe, 0]], seconds[PROBES[probe, 1]]
        cell = (first & (WORD_COUNT - 1)) * WORD_COUNT + (second & (WORD_COUNT - 1))
        start, count = table[cell, START], min(table[cell, COUNT], 2 * scan_length - total)
        # Most lists are shorter, and a fixed length avoids a mispredicted branch.
        for row in range(BURST_LENGTH):
            candidates[np.uint64(total + row)] = start + row
        for row in range(BURST_LENGTH, count):
            candidates[np.uint64(total + row)] = start + row
        total += count
        if total >= scan_length:
            break
    return total
