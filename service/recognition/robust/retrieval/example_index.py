"""A collection's examples and classes in memory, with the indexes over them."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.arrays import ensure_capacity, sample_evenly
from service.numeric.geometry import build_rotation, invert_transform
from service.numeric.types import Array, Floats
from service.recognition.interface import Entry, FetchFeatures
from service.recognition.robust.global_features.records import REGION_RECORD_DTYPE
from service.recognition.robust.local_matching.feature_index import LocalFeatureIndex
from service.recognition.robust.registration.pose import PoseHypothesis
from service.recognition.robust.retrieval.entries import (
    ClassEntry,
    ExampleEntry,
    ExampleView,
    SnapshotEntries,
    save_entries,
)
from service.recognition.robust.retrieval.quantised_index import QuantisedSubspaceIndex
from service.recognition.robust.retrieval.rotation import RotationCandidate, find_rotation_peaks
from service.recognition.robust.stored_features import unpack_features
from service.ume.subspaces import pad_basis

__all__ = ["SAME_IMAGE_CORRELATION", "ClassEntry", "ClassFilter", "ExampleEntry", "ExampleIndex"]

NEAREST_MEAN_COUNT, EXAMPLES_PER_MEAN = 4, 4
LARGE_SHORTLIST_EXTRA = 24  # further rows that are correlated in a large collection
MIN_RELATED_CORRELATION = 0.6  # below which two examples are separate designs, such as a front and a back
SAME_IMAGE_CORRELATION = 0.97  # above which two examples differ only by noise and perspective
VARIABILITY_SAMPLE_COUNT, VARIABILITY_NEIGHBOUR_COUNT = 8, 128  # examples of one class

BYTES_PER_ROW = REGION_RECORD_DTYPE.itemsize + 350  # with its subspace, magnitudes and sketch
BYTES_PER_EXAMPLE = 6000  # a typical thumbnail, its class's mean and their Python objects

# NumPy copies this type whole, and not field by field.
_OPAQUE_RECORD = np.dtype((np.void, REGION_RECORD_DTYPE.itemsize))


class ClassFilter(NamedTuple):
    row_mask: Array
    class_mask: Array  # by class number


class _IndexAllocator:
    """Reuses freed indices, so that arrays do not grow as examples are added and removed."""

    def __init__(self, end: int = 0, free: Sequence[int] = ()) -> None:
        self.end, self.free = end, list(free)

    def allocate(self) -> int:
        if self.free:
            return self.free.pop()
        self.end += 1
        return self.end - 1

    def release(self, index: int) -> None:
        self.free.append(index)


class ExampleIndex:
    def __init__(self, *, has_local_features: bool) -> None:
        # With a snapshot, these three hold only the classes that have changed since.
        self._classes: dict[str, ClassEntry] = {}
        self._examples: dict[str, ExampleEntry] = {}
        self._example_by_row: dict[int, ExampleEntry] = {}
        self._snapshot_entries: SnapshotEntries | None = None
        self._example_count = 0
        self.examples: Mapping[str, ExampleEntry] = self._examples
        self.example_by_row: Mapping[int, ExampleEntry] = self._example_by_row
        self.local_index = LocalFeatureIndex() if has_local_features else None
        self.subspaces = QuantisedSubspaceIndex()
        self.version = 0  # counts additions
        self.row_versions: Array = np.zeros(0, np.int64)  # at which each row was written
        self._opaque_records: Array = np.zeros(0, _OPAQUE_RECORD)
        self.records = self._opaque_records.view(REGION_RECORD_DTYPE)
        self._row_classes: Array = np.zeros(0, np.int32)
        self._class_by_number: dict[int, ClassEntry] = {}  # the same entries as `_classes`
        self._variabilities: dict[int, float] = {}  # by class number, computed on first use
        self._row_allocator, self._class_allocator = _IndexAllocator(), _IndexAllocator()
        self._means = QuantisedSubspaceIndex()
        self._cached_filter: tuple[Collection[str], int, ClassFilter] | None = None

    def __del__(self) -> None:
        # Without these cycles a replaced snapshot is unmapped at once, and not at a later garbage collection.
        loaded = self._snapshot_entries.list_loaded_classes() if self._snapshot_entries else []
        for entry in (*self._classes.values(), *loaded):
            entry.examples.clear()

    def connect(self, fetch_features: FetchFeatures, snapshot: ArrayReader | None) -> None:
        """See `SharedGallery.connect`."""
        if snapshot:
            self._restore_entries(snapshot)
            self._opaque_records = snapshot.get_padded_array("records")
            self.records = self._opaque_records.view(REGION_RECORD_DTYPE)
            self._row_classes = snapshot.get_padded_array("row_classes")
            self.version, self.row_versions = 1, np.ones(len(self.records), np.int64)
            self.subspaces.restore(snapshot, "subspaces")
            self._means.restore(snapshot, "mean_subspaces")
        if self.local_index is not None:
            fetch = partial(_fetch_local_features, fetch_features, self.example_by_row)
            self.local_index = LocalFeatureIndex(fetch, snapshot)

    def save(self, writer: ArrayWriter) -> None:
        self._save_entries(writer)
        writer.write_array("records", self._opaque_records[: self._row_allocator.end])
        writer.write_array("row_classes", self._row_classes[: self._row_allocator.end])
        self.subspaces.save(writer, "subspaces")
        self._means.save(writer, "mean_subspaces")
        if self.local_index is not None:
            self.local_index.save(writer)

    def estimate_bytes(self) -> int:
        local_bytes = 0 if self.local_index is None else self.local_index.estimate_bytes()
        row_count = self._row_allocator.end - len(self._row_allocator.free)
        return BYTES_PER_ROW * row_count + BYTES_PER_EXAMPLE * self._example_count + local_bytes

    def add(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        features = [unpack_features(entry.features) for entry in entries]
        added = [
            ExampleEntry(
                entry.example_id,
                self._get_mutable_class(entry.class_id),
                tuple(self._row_allocator.allocate() for _ in range(each.record_count)),
                each.thumbnail,
            )
            for entry, each in zip(entries, features, strict=True)
        ]
        for example in added:
            example.class_entry.examples.append(example)
            self._variabilities.pop(example.class_entry.number, None)
            self._register_example(example)
        self._example_count += len(added)
        rows = np.array([row for example in added for row in example.rows])
        records = np.frombuffer(b"".join(each.records for each in features), REGION_RECORD_DTYPE)
        self._opaque_records, self._row_classes, self.row_versions = (
            ensure_capacity(array, self._row_allocator.end)
            for array in (self._opaque_records, self._row_classes, self.row_versions)
        )
        self.version += 1
        self._opaque_records[rows], self.row_versions[rows] = records.view(_OPAQUE_RECORD), self.version
        self._row_classes[rows] = [example.class_entry.number for example in added for _ in example.rows]
        self.records = self._opaque_records.view(REGION_RECORD_DTYPE)
        fields = (
            records["descriptor"][name]
            for name in ("basis", "basis_weights", "mean_chroma", "has_colour", "spectra")
        )
        self.subspaces.put(rows, *fields)
        if self.local_index is not None:
            self.local_index.add(
                [example.rows[0] for example in added],
                [example.class_entry.number for example in added],
                [each.local_features for each in features],
            )

    def remove(self, example_ids: Sequence[str]) -> None:
        removed = [example for each in dict.fromkeys(example_ids) if (example := self.examples.get(each))]
        self._example_count -= len(removed)
        for example in removed:
            self._get_mutable_class(example.class_entry.id).examples.remove(example)
            self._variabilities.pop(example.class_entry.number, None)
            del self._examples[example.id]
            for row in example.rows:
                del self._example_by_row[row]
                self.subspaces.remove(row)
                self._opaque_records[row] = bytes(_OPAQUE_RECORD.itemsize)  # or a snapshot would keep it
                self._row_allocator.release(row)
        if self.local_index is not None and removed:
            self.local_index.remove([example.rows[0] for example in removed])

    def set_means(self, means: Mapping[str, Floats | None]) -> None:
        for class_id, mean in means.items():
            entry = self._get_mutable_class(class_id)
            entry.mean = mean
            self._means.remove(entry.number)
            if mean is None and not entry.examples:
                del self._classes[class_id], self._class_by_number[entry.number]
                self._class_allocator.release(entry.number)
            elif mean is not None and len(entry.examples) > 1:  # a single example is its own mean
                weights = (np.arange(3) < mean.shape[1])[None].astype(np.float32)
                self._means.put(
                    np.array([entry.number]), pad_basis(mean)[None], weights, np.zeros((1, 2)), np.zeros(1)
                )

    def build_filter(self, class_ids: Collection[str]) -> ClassFilter:
        """The last result is reused while the caller passes the same object and no example is added."""
        if (cached := self._cached_filter) and cached[0] is class_ids and cached[1] == self.version:
            return cached[2]
        class_mask = np.zeros(self._class_allocator.end, bool)
        class_mask[[self._classes[each].number for each in class_ids if each in self._classes]] = True
        if self._snapshot_entries:
            class_mask[self._snapshot_entries.find_class_numbers(class_ids)] = True
        result = ClassFilter(class_mask[self._row_classes[: self._row_allocator.end]], class_mask)
        self._cached_filter = class_ids, self.version, result
        return result

    def shortlist(
        self, descriptor: Array, count: int, allowed: ClassFilter | None = None
    ) -> list[RotationCandidate]:
        """Return rotations of the `count` nearest regions and of the nearest means' examples, best first.

        Means are the more robust to noise, but the views of a solid object share no subspace.
        """
        row_mask, class_mask = allowed or (None, None)
        extra_count = LARGE_SHORTLIST_EXTRA * self.subspaces.is_large
        rows = set(self.subspaces.find_nearest(descriptor, count + extra_count, row_mask))
        for number in self._means.find_nearest(descriptor, NEAREST_MEAN_COUNT, class_mask):
            examples = self._get_class_by_number(number).examples
            rows.update(each.rows[0] for each in examples[:EXAMPLES_PER_MEAN])
        return find_rotation_peaks(descriptor, self.records["descriptor"], np.array(sorted(rows), np.intp))

    def build_hypothesis(self, descriptor: Array, candidate: RotationCandidate) -> PoseHypothesis:
        """Return the affine pose of a candidate's example in the image that `descriptor` was computed on."""
        to_image = descriptor["frame"] @ build_rotation(candidate.angle, mirrored=candidate.mirrored)
        transform = to_image @ invert_transform(self.records["descriptor"]["frame"][candidate.row])
        return PoseHypothesis(self.example_by_row[candidate.row].rows[0], transform)

    def get_class(self, row: int) -> ClassEntry:
        return self.example_by_row[row].class_entry

    def get_variability(self, entry: ClassEntry) -> float:
        """Return 0 if a class's examples are affine views of one image, and up to 1 the more they differ."""
        if len(entry.examples) < 2:
            return 0.0
        if entry.number not in self._variabilities:
            self._variabilities[entry.number] = self._compute_variability(entry)
        return self._variabilities[entry.number]

    def _compute_variability(self, entry: ClassEntry) -> float:
        rows, descriptors = np.array([each.rows[0] for each in entry.examples]), self.records["descriptor"]
        correlations = [
            find_rotation_peaks(
                descriptors[row], descriptors, rows[rows != row][:VARIABILITY_NEIGHBOUR_COUNT]
            )[0].correlation
            for row in sample_evenly(rows, VARIABILITY_SAMPLE_COUNT)
        ]
        related = [each for each in correlations if each > MIN_RELATED_CORRELATION]
        return float(np.sqrt(max(SAME_IMAGE_CORRELATION - np.median(related or [1]), 0)))

    def _get_class_by_number(self, number: int) -> ClassEntry:
        unchanged = self._snapshot_entries.find_class(number) if self._snapshot_entries else None
        return unchanged or self._class_by_number[number]

    def _get_mutable_class(self, class_id: str) -> ClassEntry:
        """Return a class that may be changed: detach it from the snapshot, or create it, if necessary."""
        if class_id not in self._classes:
            detached = self._snapshot_entries.detach_class(class_id) if self._snapshot_entries else None
            entry = detached or ClassEntry(class_id, self._class_allocator.allocate(), [])
            self._classes[class_id] = self._class_by_number[entry.number] = entry
            for example in entry.examples:
                self._register_example(example)
        return self._classes[class_id]

    def _register_example(self, example: ExampleEntry) -> None:
        self._examples[example.id] = example
        for row in example.rows:
            self._example_by_row[row] = example

    def _save_entries(self, writer: ArrayWriter) -> None:
        rows, numbers = self._row_allocator, self._class_allocator
        unchanged = self._snapshot_entries.load_classes() if self._snapshot_entries else ()
        classes = [*unchanged, *self._classes.values()]
        save_entries(writer, classes, class_count=numbers.end, row_count=rows.end)
        writer.write_json("allocators", [(each.end, each.free) for each in (rows, numbers)])
        writer.write_json("example_count", self._example_count)

    def _restore_entries(self, snapshot: ArrayReader) -> None:
        entries = self._snapshot_entries = SnapshotEntries(snapshot)
        self.examples = ExampleView(self._examples, entries, entries.find_example, entries.list_example_ids)
        self.example_by_row = ExampleView(
            self._example_by_row, entries, entries.find_example_by_row, entries.list_rows
        )
        self._row_allocator, self._class_allocator = (
            _IndexAllocator(*state) for state in snapshot.read_json("allocators")
        )
        self._example_count = snapshot.read_json("example_count")


def _fetch_local_features(
    fetch_features: FetchFeatures, example_by_row: Mapping[int, ExampleEntry], rows: Sequence[int]
) -> list[bytes]:
    features = fetch_features([example_by_row[row].id for row in rows])
    return [unpack_features(each).local_features if each else b"" for each in features]
