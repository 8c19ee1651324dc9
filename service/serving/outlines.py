"""Reading and redrawing the outlines of stored examples, which need the collection's current method."""

from collections.abc import Sequence

from service.collections.management import upgrade_format
from service.collections.redrawing import build_redrawn_source, write_source
from service.errors import InvalidInputError
from service.recognition.interface import Method
from service.serving.gallery_cache import GalleryCache
from service.store.collection_reader import Store
from service.store.transactions import WriteConflictError, retry_on_conflict
from ume_client.schemas.collections import Example, ExampleUpdate
from ume_client.schemas.common import Point


def get_outline(method: Method, features: bytes | None) -> list[Point] | None:
    outline = method.get_outline(features) if features else None
    return None if outline is None else [(x, y) for x, y in outline.round(2).tolist()]


def add_outlines(store: Store, galleries: GalleryCache, name: str, examples: Sequence[Example]) -> None:
    def read_outlines() -> None:
        gallery = galleries.get_replica(name)
        features = store.read_features(name, gallery.record.epoch, [example.id for example in examples])
        if features is None:
            raise WriteConflictError  # a refit changed the method
        for example, data in zip(examples, features, strict=True):
            example.outline = get_outline(gallery.method, data)

    retry_on_conflict(read_outlines)


def redraw_example(
    store: Store, galleries: GalleryCache, name: str, example_id: str, update: ExampleUpdate
) -> None:
    if not update.model_fields_set or (update.box is not None and update.polygon is not None):
        raise InvalidInputError("Give either `polygon` or `box`. Null restores the automatic outline.")
    (stored_source,) = store.read_packed_sources(name, [example_id])
    if stored_source is None:
        raise store.build_not_found_error(name, "example", example_id)
    source = build_redrawn_source(stored_source, update)

    def try_write() -> None:
        gallery = galleries.get_replica(name)
        write_source(store, gallery.record, gallery.method, example_id, source)

    upgrade_format(store, name)
    retry_on_conflict(try_write)
