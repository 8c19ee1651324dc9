"""Families of near-duplicate examples, indexed by the pixels in which their members differ.

A query that is aligned with one member is aligned with all, so one scan ranks the whole family. A family is
built when a query first needs it, and afterwards takes in the examples that were added since.
"""

import threading
from collections.abc import Sequence
from itertools import batched

import cv2
import numpy as np

from service.numeric.arrays import ensure_capacity
from service.numeric.geometry import compute_signed_distance, invert_transform, transform_points
from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.global_features.records import get_outline
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.homography import refine_homography
from service.recognition.robust.registration.pose import PoseHypothesis
from service.recognition.robust.registration.thumbnail import decode_thumbnail
from service.recognition.robust.retrieval.example_index import ExampleEntry, ExampleIndex
from service.recognition.robust.retrieval.rotation import find_rotation_peaks

MIN_FAMILY_CORRELATION = 0.9  # of the global descriptors
MIN_LARGE_FAMILY_SIZE = 100  # examples, among which the global descriptor no longer finds the right one
MAX_SUBSPACE_DISTANCE = 2.0  # squared; only prunes the rows that are correlated
MIN_ALIGNED_CORRELATION = 0.6
ALIGNMENT_CELL_SIDE, ALIGNMENT_STEP_COUNT = 9, 5
MIN_DEPTH = 3.0  # grid pixels inside the anchor's outline
HIGH_PASS_SIGMA, CONTRAST_SIGMA = 3.0, 6.0  # grid pixels
CONTRAST_FLOOR = 0.5  # of the mean local contrast
CODE_SCALE = 24.0  # int8 steps for one unit of local contrast
MIN_DEVIATION = 30  # int8 steps by which a member must differ from the anchor for a pixel to be indexed
REMOVED_DISTANCE = np.iinfo(np.int32).max
BATCH_SIZE = 256  # rows


class _Family:
    def __init__(self, index: ExampleIndex, anchor: ExampleEntry) -> None:
        record = index.records[anchor.rows[0]]
        self._descriptor = record["descriptor"].copy()
        pixels, self._from_anchor = decode_thumbnail(anchor.thumbnail, record)
        self._grey = pixels / np.float32(255)
        self._coarse_grey = np.asarray(cv2.pyrDown(self._grey), np.float32)
        outline = transform_points(self._from_anchor, get_outline(record))
        self._mask = compute_signed_distance(outline, *pixels.shape) > MIN_DEPTH
        self._anchor_code = _normalise_contrast(self._grey)
        self._pixel_indices: Array = np.zeros(0, np.intp)  # the pixels in which some member differs
        self._is_unindexed = self._mask.ravel().copy()
        self._codes: Array = np.zeros((0, 0), np.int8)  # each member's difference from the anchor at those
        self._members: list[ExampleEntry] = []
        self._version = 0
        self.to_members: dict[ExampleEntry, Floats] = {}  # 3×3, from the family's grid to each one's pixels

    def update(self, index: ExampleIndex) -> None:
        if self._version == index.version:
            return
        distances = index.subspaces.compute_distances(self._descriptor)
        is_new = index.row_versions[: len(distances)] > self._version
        seen = set()
        for rows in batched(
            np.flatnonzero(is_new & (distances < MAX_SUBSPACE_DISTANCE)), BATCH_SIZE, strict=False
        ):
            for peak in find_rotation_peaks(
                self._descriptor, index.records["descriptor"], np.array(rows), per_row=4
            ):
                example = index.example_by_row[peak.row]
                if peak.correlation >= MIN_FAMILY_CORRELATION and not peak.mirrored and example not in seen:
                    seen.add(example)
                    self._add_member(index, example, index.build_hypothesis(self._descriptor, peak).transform)
        self._version = index.version

    def rank_members(
        self, index: ExampleIndex, pyramid: ImagePyramid, to_image: Floats, count: int
    ) -> list[tuple[int, PoseHypothesis]]:
        """Return the nearest members with their distances. `to_image` maps the family's grid to the query."""
        code = (
            _normalise_contrast(pyramid.warp_patch(to_image, self._grey.shape, colour=False))
            - self._anchor_code
        )
        distances = _compute_distances(
            self._codes[: len(self._members)], code[self._pixel_indices].astype(np.int16)
        )
        ranked: list[tuple[int, PoseHypothesis]] = []
        while len(ranked) < count and distances[nearest := distances.argmin()] < REMOVED_DISTANCE:
            if index.examples.get((member := self._members[nearest]).id) is member:
                transform = to_image @ invert_transform(self.to_members[member])
                ranked.append((int(distances[nearest]), PoseHypothesis(member.rows[0], transform)))
            distances[nearest] = REMOVED_DISTANCE
        return ranked

    def compute_live_fraction(self, index: ExampleIndex) -> float:
        return sum(index.examples.get(each.id) is each for each in self._members) / max(len(self._members), 1)

    def _add_member(self, index: ExampleIndex, example: ExampleEntry, to_anchor: Floats) -> None:
        pixels, to_thumbnail = decode_thumbnail(example.thumbnail, index.records[example.rows[0]])
        start = to_thumbnail @ invert_transform(self._from_anchor @ to_anchor)
        warp, correlation = refine_homography(
            self._coarse_grey,
            self._mask[::2, ::2].copy(),
            1,
            ImagePyramid(pixels, None, np.eye(3)),
            start,
            cell_side=ALIGNMENT_CELL_SIDE,
            step_count=ALIGNMENT_STEP_COUNT,
        )
        if correlation < MIN_ALIGNED_CORRELATION:
            return
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        aligned = cv2.warpPerspective(
            pixels, warp, self._grey.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        code = _normalise_contrast(aligned / np.float32(255)) - self._anchor_code
        if len(new_indices := np.flatnonzero((np.abs(code) > MIN_DEVIATION) & self._is_unindexed)):
            self._is_unindexed[new_indices] = False
            self._pixel_indices = np.concatenate([self._pixel_indices, new_indices])
            if len(self._pixel_indices) > self._codes.shape[1]:  # earlier members equal the anchor there
                self._codes = np.pad(
                    self._codes[: len(self._members)],
                    [(0, 0), (0, len(new_indices) + len(self._pixel_indices) // 4)],
                )
        self._codes = ensure_capacity(self._codes, len(self._members) + 1)
        self._codes[len(self._members), : len(self._pixel_indices)] = code[self._pixel_indices].clip(
            -127, 127
        )
        self._members.append(example)
        self.to_members[example] = invert_transform(to_thumbnail) @ warp


class FamilyIndex:
    """Queries may call it concurrently, while the example index does not change."""

    def __init__(self, index: ExampleIndex) -> None:
        self._index = index
        self._families: list[_Family] = []
        self._removed_count = 0
        self._lock = threading.Lock()

    def count_members(self, row: int) -> int:
        """Return the size of an example's family, or 0 if it is in none."""
        family = self._find_family(self._index.example_by_row[row])
        return len(family.to_members) if family else 0

    def is_large(self, row: int) -> bool:
        return self.count_members(row) >= MIN_LARGE_FAMILY_SIZE

    def admit(self, row: int) -> None:
        """Put an example in a family, as the anchor of a new one if none takes it."""
        example = self._index.example_by_row[row]
        with self._lock:
            for family in self._families:
                family.update(self._index)
            if self._find_family(example) is None:
                family = _Family(self._index, example)
                family.update(self._index)
                if example in family.to_members:
                    self._families.append(family)

    def rank_members(
        self, row: int, pyramid: ImagePyramid, poses: Sequence[Floats], count: int
    ) -> list[PoseHypothesis]:
        """Return the `count` members of an example's family that are nearest to the query at any pose."""
        example = self._index.example_by_row[row]
        family = self._find_family(example)
        assert family is not None
        with self._lock:
            family.update(self._index)
        to_example = family.to_members[example]
        ranked = [
            each
            for pose in poses
            for each in family.rank_members(self._index, pyramid, pose @ to_example, count)
        ]
        return [hypothesis for _, hypothesis in sorted(ranked, key=lambda each: each[0])[:count]]

    def record_removals(self, count: int) -> None:
        """Drop the families in which most members are deleted, once enough deletions may have caused that."""
        self._removed_count += count
        if self._families and self._removed_count > min(len(each.to_members) for each in self._families) / 2:
            self._families = [
                each for each in self._families if each.compute_live_fraction(self._index) > 0.5
            ]
            self._removed_count = 0

    def _find_family(self, example: ExampleEntry) -> _Family | None:
        return next((each for each in self._families if example in each.to_members), None)


def _normalise_contrast(grey: Array) -> Array:
    """Return the flattened high-pass image over its local contrast, in int8 steps."""
    high_pass = grey - cv2.GaussianBlur(grey, (0, 0), HIGH_PASS_SIGMA)
    side = round(3 * CONTRAST_SIGMA) | 1
    contrast = cv2.blur(np.abs(high_pass), (side, side))
    code: Array = (
        high_pass * np.float32(CODE_SCALE) / (contrast + np.float32(CONTRAST_FLOOR * contrast.mean() + 1e-4))
    )
    return code.ravel()


@jit_compile
def _compute_distances(codes: Array, query: Array) -> Array:
    """Return each row's squared Euclidean distance from `query`, over the columns that `query` has."""
    distances = np.empty(len(codes), np.int32)
    for row in range(len(codes)):
        total = np.int32(0)
        for column in range(len(query)):
            difference = np.int16(codes[row, column] - query[column])
            total = np.int32(total + np.int32(difference) * np.int32(difference))
        distances[row] = total
    return distances
