"""Re-extraction of a collection's features from its sources, concurrent with queries and enrolments."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched

from service.collections.features import extract_features, reextract_features
from service.collections.management import merge_settings
from service.collections.parallel import map_in_parallel
from service.errors import NoObjectError
from service.recognition.factory import build_method
from service.recognition.interface import Method
from service.store.change_feed import ResyncRequiredError
from service.store.collection_reader import Store, build_missing_collection_error
from service.store.records import CollectionRecord, ExampleFeatures
from service.store.staging import StagedFeatures
from ume_client.schemas.settings import CollectionSettings

ProgressCallback = Callable[[int, int], None]  # called with the processed and the total example count
FeatureExtractor = Callable[[str, bytes], ExampleFeatures]
# Given the settings and an example's source, returns the features if they were extracted in advance.
FindExtracted = Callable[[CollectionSettings, bytes], ExampleFeatures | None]

_EXAMPLES_PER_TRANSACTION = 32
_MODEL_SETTINGS = {"method", "descriptor", "embedding", "dimensions"}  # must agree with the fitted model


def refit_collection(
    store: Store,
    name: str,
    settings: CollectionSettings,
    model: bytes | None = None,
    progress: ProgressCallback | None = None,
    *,
    base_settings: CollectionSettings | None = None,
    find_extracted: FindExtracted = lambda *_: None,
) -> CollectionSettings:
    """Switch a collection to `settings` atomically, and return the settings that it then has.

    A setting that has changed since `base_settings` (by default, since this call began) keeps its new value.
    An error, including one from `progress`, changes nothing.
    """
    initial = store.get_collection(name)
    while (old := store.get_collection(name)).uid == initial.uid:
        merged = _merge_concurrent_changes(settings, base_settings or initial.settings, old.settings)
        method = build_method(merged, model)
        with contextlib.suppress(ResyncRequiredError):  # raised by any further change of settings
            new = old.start_epoch(merged, method.signature, keeps_indexes=False)
            extractor = partial(_find_or_extract, partial(find_extracted, merged), method)
            _Reextraction(store, old, extractor, progress).switch_to(new, model)
            return merged
    raise build_missing_collection_error(name)


def _merge_concurrent_changes(
    requested: CollectionSettings, base: CollectionSettings, current: CollectionSettings
) -> CollectionSettings:
    """Three-way merge in which `current`, the later write, wins every setting but `_MODEL_SETTINGS`."""
    changes = {
        name: value for name, value in current if value != getattr(base, name) and name not in _MODEL_SETTINGS
    }
    return merge_settings(requested, changes)


def upgrade_features(store: Store, old: CollectionRecord, method: Method, model: bytes | None) -> None:
    """Replace another release's features. Raises `ResyncRequiredError` if another process does so first."""
    reextraction = _Reextraction(store, old, partial(reextract_features, method), None)
    reextraction.switch_to(old.start_epoch(old.settings, method.signature, keeps_indexes=False), model)


def _find_or_extract(
    find: Callable[[bytes], ExampleFeatures | None], method: Method, example_id: str, source: bytes
) -> ExampleFeatures:
    return find(source) or extract_or_raise(method, example_id, source)


def extract_or_raise(method: Method, example_id: str, source: bytes) -> ExampleFeatures:
    try:
        return extract_features(method, source)
    except NoObjectError as error:
        raise NoObjectError(f"The new method cannot use example {example_id}. {error}") from error


def map_sources[Result](
    store: Store, name: str, example_ids: Sequence[str], function: Callable[[str, bytes], Result]
) -> Iterator[tuple[str, Result | None]]:
    """Apply `function` to each example's id and source, on every core. A deleted example's result is None."""

    def apply_function(item: tuple[str, bytes | None]) -> tuple[str, Result | None]:
        example_id, source = item
        return example_id, function(example_id, source) if source else None

    items = zip(example_ids, store.read_packed_sources(name, example_ids), strict=True)
    with contextlib.closing(map_in_parallel(apply_function, items)) as results:
        yield from (get_result() for get_result in results)


class _Reextraction:
    def __init__(
        self,
        store: Store,
        old: CollectionRecord,
        extractor: FeatureExtractor,
        progress: ProgressCallback | None,
    ):
        self._store, self._old, self._extract, self._progress = store, old, extractor, progress
        self._feed = store.open_change_feed(old.name, old.epoch)
        self._staged = StagedFeatures(store, old.name)
        self._processed_count = 0

    def switch_to(self, new: CollectionRecord, model: bytes | None) -> None:
        with contextlib.closing(self._staged):
            self._stage_changes()
            while not self._staged.swap_in(self._feed.version, self._feed.example_count, new, model):
                self._stage_changes()
                self._staged.block_writers()
                self._stage_changes()

    def _stage_changes(self) -> None:
        class_ids: set[str] = set()
        for changes in self._feed.read_changes():
            class_ids.update(changes.classes)
            for example_ids in batched(changes.examples, _EXAMPLES_PER_TRANSACTION, strict=False):
                self._staged.write(dict(self._extract_batch(example_ids)))
        self._staged.write_class_means(sorted(class_ids))

    def _extract_batch(self, example_ids: Sequence[str]) -> Iterator[tuple[str, ExampleFeatures | None]]:
        for example_id, features in map_sources(self._store, self._old.name, example_ids, self._extract):
            yield example_id, features
            self._processed_count += features is not None
            if self._progress:
                self._progress(self._processed_count, max(self._processed_count, self._old.examples))
