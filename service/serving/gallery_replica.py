"""An in-memory replica of one collection, synchronised through the change feed."""

import itertools
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from service.errors import UnavailableError
from service.imaging.image import DecodedImage
from service.numeric.array_file import ArrayWriter
from service.numeric.mapped_table import MappedTable, OverlayDict, write_table
from service.numeric.types import Floats
from service.recognition import interface
from service.recognition.interface import Entry, Method, QueryOptions, SharedGallery
from service.serving.class_directory import ClassDirectory
from service.serving.metadata_index import MetadataFilter, parse_filter
from service.serving.rwlock import ReadWriteLock
from service.serving.snapshot_directory import Snapshot, SnapshotHeader
from service.store.change_feed import Changes, ResyncRequiredError
from service.store.collection_reader import ResultPage, Store, build_corruption_error
from service.store.records import CollectionRecord
from service.store.version_reader import CollectionVersion
from ume_client.schemas.common import Metadata
from ume_client.schemas.recognition import Candidate, Classification, Detection, Match
from ume_client.schemas.uploads import RecognitionOptions

_NO_OVERRIDES = RecognitionOptions()

# A replica's memory, estimated from what is stored.
_BYTES_PER_FEATURE_BYTE = 2.2
_BYTES_PER_EXAMPLE = 1000  # ids, labels and dictionary entries
_BYTES_PER_REPLICA = 100_000


class GalleryReplica:
    """A replica of one epoch of a collection. A change of settings requires a new replica."""

    def __init__(
        self,
        store: Store,
        record: CollectionRecord,
        method: Method,
        snapshot: Snapshot | None = None,
        process_count: int = 1,
    ) -> None:
        """`process_count` processes share the memory of `snapshot`."""
        self.record, self.method = record, method
        self._gallery = method.create_gallery(partial(store.read_image, record.name))
        self._shared_gallery = self._gallery if isinstance(self._gallery, SharedGallery) else None
        self._feed = store.open_change_feed(record.name, record.epoch)
        arrays = snapshot.arrays if snapshot else None
        self._classes = ClassDirectory(arrays)
        self._default_options = QueryOptions(record.settings.min_score, record.settings.min_visible_fraction)
        # By example id.
        self._feature_sizes = OverlayDict[int](MappedTable(arrays, "feature_sizes") if arrays else None)
        self._feature_bytes: int = arrays.read_json("feature_bytes") if arrays else 0
        self._sync_lock = threading.Lock()
        self._lock = ReadWriteLock()
        self.load_seconds = 0.0
        self.last_used = time.monotonic()
        self._is_inconsistent = False  # a sync was interrupted between pages
        self.snapshot_header = snapshot.header if snapshot else None
        self._other_processes_bytes = (
            snapshot.byte_count * (process_count - 1) // process_count if snapshot else 0
        )
        self.estimated_bytes = 0  # this process's share, as of the last change
        if self._shared_gallery:
            self._shared_gallery.connect(partial(_fetch_features, store, record), arrays)
        if snapshot:
            self._feed.resume(snapshot.header.checkpoint)

    @property
    def is_shareable(self) -> bool:
        return self._shared_gallery is not None

    @property
    def example_count(self) -> int:
        return len(self._feature_sizes)

    def estimate_total_bytes(self) -> int:
        overhead = _BYTES_PER_REPLICA + _BYTES_PER_EXAMPLE * self.example_count
        if self._shared_gallery:
            return overhead + self._shared_gallery.estimate_bytes()
        return overhead + int(_BYTES_PER_FEATURE_BYTE * self._feature_bytes)

    def build_snapshot_header(self) -> SnapshotHeader:
        return SnapshotHeader(
            self.record.name, self.record.get_index_epoch(), self._feed.get_checkpoint(), self.example_count
        )

    def save(self, writer: ArrayWriter) -> None:
        """Requires a replica that `is_shareable`, and that no other thread uses."""
        assert self._shared_gallery
        self._shared_gallery.save(writer)
        self._classes.save(writer)
        write_table(writer, "feature_sizes", self._feature_sizes.read_items())
        writer.write_json("feature_bytes", self._feature_bytes)

    def apply_changes(self, version: CollectionVersion | None = None, *, lock_timeout: float = 0) -> bool:
        """Apply pending changes and return True, unless already at `version`.

        Raises `LockTimeoutError`, with nothing applied, if running queries outlast `lock_timeout` seconds.
        May raise `ResyncRequiredError`.
        """
        if version == self._feed.version:
            return False
        with self._sync_lock:
            if version == self._feed.version:
                return False
            pages = self._feed.read_changes()
            first = next(pages)  # fetched before locking, so that queries do not wait for Redis
            with closing(pages), self._lock.write_lock(lock_timeout):
                self._is_inconsistent = True
                for changes in itertools.chain([first], pages):
                    self._apply_page(changes)
                self._is_inconsistent = False
            self.estimated_bytes = max(self.estimate_total_bytes() - self._other_processes_bytes, 0)
            if len(self._feature_sizes) != self._feed.example_count:
                self._feed.version = []
                # Redis was rolled back or, if this is a load from nothing, has evicted keys.
                raise (
                    ResyncRequiredError
                    if version or self.snapshot_header
                    else build_corruption_error(self.record.name)
                )
        return True

    def classify(
        self, query: DecodedImage, limit: int, options: RecognitionOptions = _NO_OVERRIDES
    ) -> Classification:
        with self._lock:
            result = self._get_consistent_gallery().classify(query, limit, self._resolve_options(options))
            matches = [self._build_match(match) for match in result.matches]
        label = None if result.reason else matches[0].label
        width, height = query.size
        return Classification(
            label=label,
            reason=result.reason,
            matches=matches,
            width=width,
            height=height,
            hints=list(result.hints),
        )

    def detect(self, query: DecodedImage, options: RecognitionOptions = _NO_OVERRIDES) -> Detection:
        with self._lock:
            result = self._get_consistent_gallery().detect(query, self._resolve_options(options))
            objects = [self._build_match(match) for match in result.objects]
            candidates = [
                Candidate(**dict(self._build_match(match)), reason=reason)
                for match, reason in result.candidates
            ]
        return Detection(objects=objects, candidates=candidates, width=query.size[0], height=query.size[1])

    def search_classes(
        self, text: str, metadata_filter: MetadataFilter, *, label: str | None, cursor: str | None, limit: int
    ) -> ResultPage[str]:
        """Return a page of class ids in label order. `cursor` is as in `Store.list_classes`."""
        after = bytes.fromhex(cursor or "").decode(errors="replace")
        with self._lock:
            self._get_consistent_gallery()
            classes, total = self._classes.search(
                text, metadata_filter, label=label, after=after, limit=limit + 1
            )
        next_cursor = classes[limit - 1][0].encode().hex() if len(classes) > limit else None
        return ResultPage([class_id for _, class_id in classes[:limit]], total, next_cursor)

    def prepare(self, example_id: str) -> None:
        with self._lock:
            self._get_consistent_gallery().prepare(example_id)

    def review_example(self, entry: Entry) -> tuple[list[str], str | None]:
        """Return the labels of the classes that `entry` is indistinguishable from, and its own defect."""
        with self._lock:
            if entry.example_id not in self._feature_sizes or entry.class_id not in self._classes.labels:
                return [], None
            class_ids, defect = self._get_consistent_gallery().review_example(entry)
            return [self._classes.labels[class_id] for class_id in class_ids], defect

    def _get_consistent_gallery(self) -> interface.Gallery:
        if self._is_inconsistent:
            raise UnavailableError(
                "The connection to Redis broke while the collection was being read. Try again."
            )
        return self._gallery

    def _resolve_options(self, options: RecognitionOptions) -> QueryOptions:
        """Return the collection's thresholds, overridden by the request's, and the filter's class ids."""
        defaults = self._default_options
        if not options.filter and options.min_score is None and options.min_visible_fraction is None:
            return defaults
        return QueryOptions(
            defaults.min_score if options.min_score is None else options.min_score,
            defaults.min_visible_fraction
            if options.min_visible_fraction is None
            else options.min_visible_fraction,
            self._classes.metadata.resolve_filter(parse_filter(options.filter)) if options.filter else None,
        )

    def _build_match(self, match: interface.Match) -> Match:
        classes = self._classes
        return to_match_schema(
            match, classes.labels[match.class_id], classes.metadata.by_class.get(match.class_id)
        )

    def _apply_page(self, changes: Changes) -> None:
        if replaced := [example_id for example_id in changes.examples if example_id in self._feature_sizes]:
            self._gallery.remove(replaced)
            self._feature_bytes -= sum(map(self._feature_sizes.pop, replaced))
        entries = [entry for entry in changes.examples.values() if entry]
        if with_features := [entry for entry in entries if entry.features]:
            self._gallery.add(with_features)
        self._feature_sizes.update((entry.example_id, len(entry.features)) for entry in entries)
        self._feature_bytes += sum(len(entry.features) for entry in entries)
        means: dict[str, Floats | None] = {}
        for class_id, state in changes.classes.items():
            # Methods without subspaces have classes without a mean; None would delete those.
            if state and state.mean is not None:
                means[class_id] = state.mean
            elif not state and class_id in self._classes.labels:
                means[class_id] = None
            self._classes.put(class_id, state)
        if means:
            self._gallery.set_means(means)


def _fetch_features(
    store: Store, record: CollectionRecord, example_ids: Sequence[str]
) -> Sequence[bytes | None]:
    return store.read_features(record.name, record.epoch, example_ids) or [None] * len(example_ids)


def to_match_schema(match: interface.Match, label: str, metadata: Metadata | None = None) -> Match:
    return Match(
        label=label,
        class_id=match.class_id,
        score=match.score,
        distance=match.distance,
        example=match.example_id,
        transform=None if match.transform is None else match.transform.tolist(),
        outline=None if match.outline is None else match.outline.round(2).tolist(),
        visible_fraction=match.visible_fraction,
        differences=[polygon.round(1).tolist() for polygon in match.differences],
        metadata=metadata or {},
    )
