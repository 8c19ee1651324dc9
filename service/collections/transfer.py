"""Exporting a collection to an archive, and importing one."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import IO

from service.collections.archive import Archive, Row, read_archive, write_archive
from service.collections.batch_writer import ExampleMetadata, PreparedExample, split_into_batches, write_batch
from service.collections.features import reextract_features
from service.collections.management import build_collection_record, merge_settings
from service.collections.metadata import check_metadata
from service.collections.parallel import map_in_parallel
from service.errors import ConflictError, InvalidInputError
from service.recognition.factory import build_method
from service.recognition.interface import Method
from service.settings import Settings
from service.store import lifecycle
from service.store.collection_reader import Store, build_missing_collection_error
from service.store.keys import CollectionKeys
from service.store.records import CollectionRecord
from service.store.transactions import retry_on_conflict
from service.uploads.labels import normalise_filename, normalise_label
from ume_client.schemas.common import Metadata


def export_collection(store: Store, name: str) -> Iterator[bytes]:
    """Stream a snapshot of collection `name`, omitting examples that are deleted during the export."""
    record, model = store.get_collection_with_model(name)
    rows = _read_rows(store, name)

    def read_examples() -> Iterator[tuple[Row, bytes]]:
        sources = store.read_packed_sources(name, [row.id for row in rows])
        yield from ((row, source) for row, source in zip(rows, sources, strict=True) if source)
        if store.get_collection(name).uid != record.uid:  # abort rather than yield a partial backup
            raise build_missing_collection_error(name)

    return write_archive(record.settings, model, read_examples())


def import_collection(store: Store, settings: Settings, name: str, file: IO[bytes]) -> bool:
    """Stage the archive's collection and publish it atomically. Return False if it already exists."""
    archive = read_archive(file, settings)
    _check_settings(archive)
    _check_rows(archive.rows, settings)
    _propagate_metadata(archive.rows)
    if _is_repeated_import(store, store.find_collection(name), archive):
        return False
    method = build_method(archive.settings, archive.model)
    record, staging_keys = (
        build_collection_record(name, archive.settings, method.signature),
        CollectionKeys(name, staging=True),
    )

    def publish() -> bool:
        existing = store.find_collection(name)
        if _is_repeated_import(store, existing, archive):
            return False
        lifecycle.publish_staged_collection(store, staging_keys, record, replacing=existing)
        return True

    try:
        lifecycle.create_collection(store, staging_keys, record, archive.model)
        sources = ((row, archive.source(row.id)) for row in archive.rows)
        with closing(map_in_parallel(partial(_prepare_example, method), sources)) as results:
            for batch in split_into_batches(get_result() for get_result in results):
                write_batch(store, staging_keys, record.epoch, batch)
        return retry_on_conflict(publish)
    finally:
        lifecycle.discard_staged_collection(store, staging_keys)


def _read_rows(store: Store, name: str) -> list[Row]:
    return [
        Row(id=key, label=class_record.label, metadata=class_record.metadata, **dict(record))
        for key, record, class_record in store.read_inventory(name)
    ]


def _is_repeated_import(store: Store, existing: CollectionRecord | None, archive: Archive) -> bool:
    """Return whether `existing` equals `archive`. Raise `ConflictError` if it has other examples."""
    if existing is None or not existing.examples:
        return False
    stored = existing.settings, store.get_model(existing.name), _read_rows(store, existing.name)
    if stored != (archive.settings, archive.model, archive.rows):
        raise ConflictError(
            f"The collection {existing.name!r} has examples. Delete it, or import under a new name."
        )
    lifecycle.confirm_collection(store, existing.name)
    return True


def _check_settings(archive: Archive) -> None:
    merge_settings(archive.settings, {})  # validates them as a PUT would
    if archive.model is not None and archive.settings.method != "embedded":
        raise InvalidInputError(
            f"The archive has a model, which its method {archive.settings.method!r} does not use. "
            "Export the collection again."
        )


def _check_rows(rows: Sequence[Row], settings: Settings) -> None:
    for row in rows:
        row.label, row.filename = (
            normalise_label(row.label, settings.max_label_length),
            normalise_filename(row.filename),
        )
    classes = {(row.class_id, row.label) for row in rows}
    one_to_one = len(classes) == len({row.label for row in rows}) == len({row.class_id for row in rows})
    if not one_to_one:
        raise InvalidInputError("The archive's class ids and labels do not pair up one to one.")
    if len({(row.class_id, row.digest) for row in rows}) < len(rows):
        raise InvalidInputError("The archive repeats a digest within a class. Export the collection again.")


def _propagate_metadata(rows: Sequence[Row]) -> None:
    """Validate each class's metadata, and copy it to all of the class's rows."""
    by_class: dict[str, Metadata] = {}
    for row in rows:
        if row.metadata:
            check_metadata(row.metadata)
            if by_class.setdefault(row.class_id, row.metadata) != row.metadata:
                raise InvalidInputError(
                    f"The archive gives the class {row.label!r} two values of `metadata`."
                )
    for row in rows:
        row.metadata = by_class.get(row.class_id, row.metadata)


def _prepare_example(method: Method, example: tuple[Row, bytes]) -> PreparedExample:
    row, source = example
    metadata = ExampleMetadata(**row.model_dump(exclude={"metadata"}), class_metadata=row.metadata)
    return PreparedExample(metadata, source, reextract_features(method, row.id, source))
