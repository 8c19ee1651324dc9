"""Spooling, batching and writing of prepared examples."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from service.collections.metadata import serialise_metadata
from service.collections.throttling import is_throttled
from service.store.collection_reader import Store
from service.store.collection_writer import CollectionWriter, MutableClass
from service.store.keys import CollectionKeys
from service.store.records import ExampleFeatures, ExampleRecord
from ume_client.schemas.collections import EnrolledExample
from ume_client.schemas.common import Metadata

# The size of one transaction, and so of one fsync. Larger ones would block Redis for too long.
_EXAMPLES_PER_BATCH, _EXAMPLES_PER_THROTTLED_BATCH = 256, 16
_BYTES_PER_BATCH = 4 << 20
_MAX_SPOOL_MEMORY_BYTES = 32 << 20


class ExampleMetadata(NamedTuple):
    id: str
    class_id: str  # used only if the class is new
    label: str
    digest: str
    filename: str | None
    width: int
    height: int
    created: datetime
    class_metadata: Metadata | None = None  # None leaves the class's unchanged


class PreparedExample(NamedTuple):
    metadata: ExampleMetadata
    source: bytes
    description: ExampleFeatures


@contextlib.contextmanager
def spool_examples(examples: Iterable[PreparedExample]) -> Iterator[Iterator[PreparedExample]]:
    """Consume all `examples` before yielding the first, spooling them to an anonymous temporary file."""
    with tempfile.SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES) as spool:
        index = [
            (metadata, [spool.write(part) for part in (source, *description)])
            for metadata, source, description in examples
        ]
        spool.seek(0)
        yield (
            PreparedExample(
                metadata, spool.read(source), ExampleFeatures(spool.read(features), spool.read(basis))
            )
            for metadata, (source, features, basis) in index
        )


def split_into_batches(examples: Iterable[PreparedExample]) -> Iterator[list[PreparedExample]]:
    batch: list[PreparedExample] = []
    size = 0
    for example in examples:
        batch.append(example)
        size += len(example.source) + len(example.description.features)
        max_count = _EXAMPLES_PER_THROTTLED_BATCH if is_throttled() else _EXAMPLES_PER_BATCH
        if len(batch) >= max_count or size > _BYTES_PER_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def write_batch(
    store: Store, keys: CollectionKeys, epoch: str, batch: Sequence[PreparedExample]
) -> list[EnrolledExample]:
    """Add the examples of `batch` atomically, skipping duplicates. May raise `WriteConflictError`."""
    writer = CollectionWriter(store, keys, epoch)
    classes = writer.load_classes_by_label(example.metadata.label for example in batch)
    uploads = [
        (classes[metadata.label].id, metadata.digest) for metadata, *_ in batch if metadata.label in classes
    ]
    ids_by_digest = writer.find_examples_by_digest(uploads)
    records = writer.load_examples(list(ids_by_digest.values()))
    enrolled = []
    for metadata, source, description in batch:
        target = classes.setdefault(metadata.label, MutableClass(metadata.class_id, metadata.label))
        if (update := metadata.class_metadata) is not None and (
            serialise_metadata(update) != serialise_metadata(target.metadata)
        ):
            writer.set_metadata(target, update)
        example_id = ids_by_digest.setdefault((target.id, metadata.digest), metadata.id)
        if duplicate := example_id in records:
            record = records[example_id]
        else:
            record = ExampleRecord.model_validate(metadata._asdict() | {"class_id": target.id})
            records[example_id] = record
            writer.add_example(target, example_id, record, source, description)
        enrolled.append(
            EnrolledExample(id=example_id, label=metadata.label, duplicate=duplicate, **dict(record))
        )
    writer.commit()
    return enrolled
