"""One atomic change to a collection's examples, with the classes, means and indexes that follow from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from service.store.collection_reader import Store
from service.store.job_store import retain_sources
from service.store.keys import CollectionKeys, format_member
from service.store.pending_updates import track_deletion
from service.store.records import (
    ClassRecord,
    ExampleFeatures,
    ExampleRecord,
    generate_id,
    pack_basis,
    unpack_basis,
)
from service.store.transactions import Transaction, WriteConflictError
from service.ume.subspaces import compute_extrinsic_mean
from ume_client.schemas.common import Metadata


@dataclass
class MutableClass:
    id: str
    label: str
    stored_label: str | None = None
    members: list[str] = field(default_factory=list)
    metadata: Metadata = field(default_factory=dict)


class CollectionWriter:
    """An optimistic transaction: `commit` fails if anything read through this writer has changed."""

    def __init__(self, store: Store, keys: CollectionKeys, epoch: str) -> None:
        self._store, self._keys = store, keys
        self._transaction = Transaction(store.redis, keys)
        self._transaction.expect(epoch, "HGET", keys.meta, "epoch")
        self._transaction.expect(0, "EXISTS", keys.write_lock)
        self._changed: dict[str, MutableClass] = {}
        self._new_bases: dict[str, bytes] = {}
        self._deleted: list[str] = []

    def load_classes_by_id(self, class_ids: Sequence[str]) -> dict[str, MutableClass]:
        rows = self._read_and_watch(self._keys.classes, class_ids)
        records = {class_id: ClassRecord.model_validate_json(row) for class_id, row in rows.items()}
        members = self._store.read_members(self._keys, list(records))
        return {
            class_id: MutableClass(class_id, record.label, record.label, examples, record.metadata)
            for (class_id, record), examples in zip(records.items(), members, strict=True)
        }

    def load_classes_by_label(self, labels: Iterable[str]) -> dict[str, MutableClass]:
        """Return the existing classes among `labels`, by label."""
        class_ids = [
            class_id.decode()
            for class_id in self._read_and_watch(self._keys.labels, list(set(labels))).values()
        ]
        return {each.label: each for each in self.load_classes_by_id(class_ids).values()}

    def load_examples(self, example_ids: Sequence[str]) -> dict[str, ExampleRecord]:
        rows = self._read_and_watch(self._keys.examples, example_ids)
        return {example_id: ExampleRecord.model_validate_json(row) for example_id, row in rows.items()}

    def load_class_of_example(self, example_id: str) -> MutableClass:
        """Raises `NotFoundError` if there is no such example."""
        if (record := self.load_examples([example_id]).get(example_id)) is None:
            raise self._store.build_not_found_error(self._keys.name, "example", example_id)
        if (found := self.load_classes_by_id([record.class_id]).get(record.class_id)) is None:
            raise WriteConflictError
        return found

    def find_examples_by_digest(self, uploads: Sequence[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """Return the example id for each (class id, digest) in `uploads` that is already stored."""
        found = self._store.read_fields(self._keys.digests, [format_member(*upload) for upload in uploads])
        return {
            upload: example_id.decode()
            for upload, example_id in zip(uploads, found, strict=True)
            if example_id
        }

    def add_example(
        self,
        target: MutableClass,
        example_id: str,
        record: ExampleRecord,
        source: bytes,
        features: ExampleFeatures,
    ) -> None:
        self._write_example_data(example_id, source, features)
        self._add_member(target, example_id, record)

    def replace_source(
        self, target: MutableClass, example_id: str, source: bytes, features: ExampleFeatures
    ) -> None:
        self._write_example_data(example_id, source, features)
        self._transaction.record_change(f"e{example_id}")
        self._changed[target.id] = target

    def delete_examples(self, source_class: MutableClass, example_ids: Sequence[str]) -> None:
        for example_id in self._remove_members(source_class, example_ids):
            self._delete_example_data(example_id)

    def merge_classes(self, source_class: MutableClass, target: MutableClass) -> None:
        """Move every example to `target`, deleting those whose digest it already has."""
        moved = self._remove_members(source_class, source_class.members)
        duplicates = self.find_examples_by_digest([(target.id, record.digest) for record in moved.values()])
        for example_id, record in moved.items():
            if (target.id, record.digest) in duplicates:
                self._delete_example_data(example_id)
            else:
                self._add_member(target, example_id, record.model_copy(update={"class_id": target.id}))

    def rename_class(self, target: MutableClass, label: str) -> None:
        target.label = label
        self._changed[target.id] = target

    def set_metadata(self, target: MutableClass, metadata: Metadata) -> None:
        target.metadata = metadata
        self._changed[target.id] = target

    def commit(self) -> None:
        """Write the changes atomically, or raise `WriteConflictError` and write nothing."""
        for changed in self._changed.values():
            self._write_class(changed)
        members = {class_id: changed.members for class_id, changed in self._changed.items()}
        write_means(self._store, self._transaction, self._keys, members, self._new_bases)
        if self._deleted:
            retain_sources(self._store.redis, self._keys.name, self._deleted)
            with track_deletion(self._store.redis):
                self._transaction.commit(frees_memory=True)
        else:
            self._transaction.commit()

    def _read_and_watch(self, key: str, fields: Sequence[str]) -> dict[str, bytes]:
        rows = dict(zip(fields, self._store.read_fields(key, fields), strict=True))
        for name, value in rows.items():
            self._transaction.expect(value, "HGET", key, name)
        return {name: value for name, value in rows.items() if value}

    def _add_member(self, target: MutableClass, example_id: str, record: ExampleRecord) -> None:
        self._transaction.set_field(self._keys.examples, example_id, record.model_dump_json())
        self._transaction.set_field(self._keys.digests, format_member(target.id, record.digest), example_id)
        self._transaction.add_member(self._keys.members, format_member(target.id, example_id))
        self._transaction.record_change(f"e{example_id}")
        target.members.append(example_id)
        self._changed[target.id] = target

    def _remove_members(
        self, source_class: MutableClass, example_ids: Sequence[str]
    ) -> dict[str, ExampleRecord]:
        removed = self.load_examples(example_ids)
        if len(removed) < len(example_ids):
            raise WriteConflictError
        for example_id, record in removed.items():
            self._transaction.delete_field(self._keys.digests, format_member(source_class.id, record.digest))
            self._transaction.remove_member(self._keys.members, format_member(source_class.id, example_id))
        source_class.members = [
            example_id for example_id in source_class.members if example_id not in removed
        ]
        self._changed[source_class.id] = source_class
        return removed

    def _write_example_data(self, example_id: str, source: bytes, features: ExampleFeatures) -> None:
        self._transaction.set_field(self._keys.sources, example_id, source)
        self._transaction.set_field(self._keys.features, example_id, features.features)
        self._transaction.set_field(self._keys.bases, example_id, features.basis)
        self._new_bases[example_id] = features.basis

    def _delete_example_data(self, example_id: str) -> None:
        for key in (self._keys.examples, self._keys.sources, self._keys.features, self._keys.bases):
            self._transaction.delete_field(key, example_id)
        self._transaction.record_change(f"e{example_id}", deleted=True)
        self._deleted.append(example_id)

    def _write_class(self, changed: MutableClass) -> None:
        keys, transaction = self._keys, self._transaction
        label = changed.label if changed.members else None
        if changed.stored_label not in (None, label):
            transaction.delete_field(keys.labels, changed.stored_label or "")
            transaction.remove_member(keys.label_order, changed.stored_label or "")
        if label is None:
            transaction.delete_field(keys.classes, changed.id)
        else:
            first, count = min(changed.members), len(changed.members)
            record = ClassRecord(
                label=label, count=count, example=first, revision=generate_id(), metadata=changed.metadata
            )
            transaction.set_field(keys.classes, changed.id, record.model_dump_json(exclude_defaults=True))
            transaction.set_field(keys.labels, label, changed.id)
            transaction.add_member(keys.label_order, label)
        transaction.record_change(f"c{changed.id}", deleted=label is None)


def write_means(
    store: Store,
    transaction: Transaction,
    keys: CollectionKeys,
    members: Mapping[str, Sequence[str]],
    pending_bases: Mapping[str, bytes],
) -> None:
    """Recompute the mean of each class in `members` from the stored bases and `pending_bases`."""
    stored = [
        example for examples in members.values() for example in examples if example not in pending_bases
    ]
    bases = {**dict(zip(stored, store.read_fields(keys.bases, stored), strict=True)), **pending_bases}
    for class_id, examples in members.items():
        # Sorting makes the result bit-identical for any enrolment order.
        class_bases = [unpack_basis(basis) for example in sorted(examples) if (basis := bases[example])]
        if len({len(basis) for basis in class_bases}) > 1:
            raise WriteConflictError  # a refit changed the basis dimension
        if class_bases:
            transaction.set_field(keys.means, class_id, pack_basis(compute_extrinsic_mean(class_bases)))
        else:
            transaction.delete_field(keys.means, class_id)
