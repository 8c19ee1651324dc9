"""A replica's classes: their labels and metadata, and searches over both."""

import heapq
import threading

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.mapped_table import MappedTable, OverlayDict, write_table
from service.serving.label_index import LabelIndex, SearchResult, fold_text
from service.serving.metadata_index import MetadataFilter, MetadataIndex
from service.store.change_feed import ClassState


class ClassDirectory:
    """Searches may run concurrently; `put` must run alone."""

    def __init__(self, snapshot: ArrayReader | None = None) -> None:
        self.labels = OverlayDict[str](MappedTable(snapshot, "labels") if snapshot else None)  # by class id
        self.metadata = MetadataIndex(MappedTable(snapshot, "metadata") if snapshot else None)
        self._label_index: LabelIndex | None = None  # built by the first search without a filter
        self._lock = threading.Lock()

    def save(self, writer: ArrayWriter) -> None:
        write_table(writer, "labels", self.labels.read_items())
        write_table(writer, "metadata", self.metadata.by_class.read_items())

    def put(self, class_id: str, state: ClassState | None) -> None:
        """Record a class's current state; None deletes it."""
        old_label, new_label = self.labels.pop(class_id, None), state.label if state else None
        if new_label:
            self.labels[class_id] = new_label
        self.metadata.put(class_id, state.metadata if state else None)
        if self._label_index and old_label != new_label:
            if old_label:
                self._label_index.remove((old_label, class_id))
            if new_label:
                self._label_index.add((new_label, class_id))

    def search(
        self, text: str, metadata_filter: MetadataFilter, *, label: str | None, after: str, limit: int
    ) -> SearchResult:
        """Return the first `limit` classes after the label `after` that meet every condition."""
        if not metadata_filter and label is None:
            return self._get_label_index().search(text, after, limit)
        class_ids = self.metadata.resolve_filter(metadata_filter) if metadata_filter else None
        classes = [
            (stored, class_id)
            for class_id, stored in self.labels.read_items(class_ids)
            if label in (None, stored)
        ]
        if pattern := fold_text(text):
            classes = [each for each in classes if pattern in fold_text(each[0])]
        return SearchResult(
            heapq.nsmallest(limit, (each for each in classes if each[0] > after)), len(classes)
        )

    def _get_label_index(self) -> LabelIndex:
        with self._lock:
            if self._label_index is None:
                self._label_index = LabelIndex(
                    (label, class_id) for class_id, label in self.labels.read_items()
                )
            return self._label_index
