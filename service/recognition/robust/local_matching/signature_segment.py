"""Immutable inverted lists of Hamming signatures, at 12 bytes a feature."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array
from service.recognition.robust.local_features.codebook import CELL_COUNT, SUBWORD_COUNT
from service.recognition.robust.local_features.compression import concatenate_records

SUBCELL_BITS = (SUBWORD_COUNT**2 - 1).bit_length()
SUBCELL_MASK = (1 << SUBCELL_BITS) - 1
TAG = 2  # the column after a row's signature: its example's number << SUBCELL_BITS | its subcell
MIN_SUBCELL_LIST_ROWS = 250_000  # a smaller segment has a list for each cell, to keep its offsets small
CELLS_PER_CHUNK = 256


class Segment(NamedTuple):
    """A subcell's key is its cell << SUBCELL_BITS | its number, and its list is its key >> `shift`."""

    shift: int  # 0 or SUBCELL_BITS
    offsets: Array  # (lists + 1,) uint32, at which each list starts
    rows: Array  # (n, 3) uint32
    is_live: Array  # by example number; a removed example's rows stay until a merge


def build_segment(records_by_example: Mapping[int, Array]) -> Segment:
    examples, parts = np.array(list(records_by_example)), list(records_by_example.values())
    records = concatenate_records(parts)
    rows = np.empty((len(records), 3), np.uint32)
    rows[:, :TAG] = records["signs"]
    rows[:, TAG] = np.repeat(examples << SUBCELL_BITS, list(map(len, parts))) | records["subcell"]
    is_live = np.zeros(examples.max() + 1, bool)
    is_live[examples] = True
    offsets = _compute_offsets(np.bincount(records["cell"], minlength=CELL_COUNT))
    rows = rows.take(np.argsort(records["cell"], kind="stable"), axis=0)
    segment = Segment(SUBCELL_BITS, offsets, rows, is_live)
    return segment if len(rows) < MIN_SUBCELL_LIST_ROWS else merge_segments([segment])


def merge_segments(segments: Sequence[Segment]) -> Segment:
    plan = plan_merge(segments)
    return plan._replace(rows=_merge_cells(segments, plan, 0, CELL_COUNT))


def plan_merge(segments: Sequence[Segment]) -> Segment:
    """Return the union of the live examples of `segments`, without its rows."""
    shift = SUBCELL_BITS if sum(len(each.rows) for each in segments) < MIN_SUBCELL_LIST_ROWS else 0
    counts = np.zeros(CELL_COUNT << SUBCELL_BITS >> shift, np.uint32)
    is_live = np.zeros(max((len(each.is_live) for each in segments), default=0), bool)
    for segment in segments:
        _count_rows(segment, shift, counts)
        is_live[: len(segment.is_live)] |= segment.is_live
    return Segment(shift, _compute_offsets(counts), np.empty((0, 3), np.uint32), is_live)


def generate_merged_rows(segments: Sequence[Segment], plan: Segment) -> Iterator[Array]:
    """Yield the rows of `plan` in chunks, so that they need not all be in memory."""
    for start, stop in pairwise(range(0, CELL_COUNT + 1, CELLS_PER_CHUNK)):
        yield _merge_cells(segments, plan, start, stop)


def _compute_offsets(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, dtype=np.uint32, out=offsets[1:])
    return offsets


def _merge_cells(segments: Sequence[Segment], plan: Segment, start_cell: int, stop_cell: int) -> Array:
    start, stop = (cell << SUBCELL_BITS >> plan.shift for cell in (start_cell, stop_cell))
    cursors = plan.offsets[start:stop] - plan.offsets[start]
    rows = np.empty((plan.offsets[stop] - plan.offsets[start], 3), np.uint32)
    for segment in segments:
        _scatter_rows(segment, start_cell, stop_cell, plan.shift, cursors, rows)
    return rows


@jit_compile
def _count_rows(segment: Segment, target_shift: int, counts: Array) -> None:
    shift, offsets, rows, is_live = segment
    step = 1 << SUBCELL_BITS >> shift
    for cell in range(CELL_COUNT):
        for row in range(offsets[cell * step], offsets[(cell + 1) * step]):
            tag = rows[row, TAG]
            counts[(cell << SUBCELL_BITS | tag & SUBCELL_MASK) >> target_shift] += is_live[
                tag >> SUBCELL_BITS
            ]


@jit_compile
def _scatter_rows(
    segment: Segment, start_cell: int, stop_cell: int, target_shift: int, cursors: Array, target: Array
) -> None:
    shift, offsets, rows, is_live = segment
    step = 1 << SUBCELL_BITS >> shift
    for cell in range(start_cell, stop_cell):
        for row in range(offsets[cell * step], offsets[(cell + 1) * step]):
            tag = rows[row, TAG]
            if is_live[tag >> SUBCELL_BITS]:
                index = ((cell - start_cell) << SUBCELL_BITS | tag & SUBCELL_MASK) >> target_shift
                position = cursors[index]
                target[position, 0], target[position, 1], target[position, TAG] = (
                    rows[row, 0],
                    rows[row, 1],
                    tag,
                )
                cursors[index] = position + 1
