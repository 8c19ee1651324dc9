"""A collection's features under a new method, written to staging keys and swapped in atomically."""

from collections.abc import Mapping, Sequence
from itertools import batched

from service.store.change_feed import ResyncRequiredError
from service.store.collection_reader import Store
from service.store.collection_writer import write_means
from service.store.keys import CollectionKeys
from service.store.lifecycle import discard_staged_collection, write_record
from service.store.records import CollectionRecord, ExampleFeatures
from service.store.scripts import write_key
from service.store.transactions import Transaction, WriteConflictError
from service.store.version_reader import CollectionVersion

_CLASS_BATCH_SIZE = 200
_WRITE_LOCK_MILLISECONDS = 3000


class StagedFeatures:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._live, self._staging = (
            store,
            CollectionKeys(name),
            CollectionKeys(name, staging=True),
        )

    def write(self, features_by_id: Mapping[str, ExampleFeatures | None]) -> None:
        """Stage features by example id; None removes an example."""
        transaction = Transaction(self._store.redis, self._staging)
        for example_id, features in features_by_id.items():
            if features is None:
                transaction.delete_field(self._staging.features, example_id)
                transaction.delete_field(self._staging.bases, example_id)
            else:
                transaction.set_field(self._staging.features, example_id, features.features)
                transaction.set_field(self._staging.bases, example_id, features.basis)
        transaction.commit()

    def write_class_means(self, class_ids: Sequence[str]) -> None:
        for batch in batched(class_ids, _CLASS_BATCH_SIZE, strict=False):
            transaction = Transaction(self._store.redis, self._staging)
            members = dict(zip(batch, self._store.read_members(self._live, batch), strict=True))
            write_means(self._store, transaction, self._staging, members, {})
            transaction.commit()

    def block_writers(self) -> None:
        """Block writers briefly, so that continuous writes cannot starve `swap_in`."""
        key = self._live.write_lock
        write_key(self._store.redis, "SET", key, 1, "PX", _WRITE_LOCK_MILLISECONDS, replicated=False)

    def swap_in(
        self, version: CollectionVersion, example_count: int, record: CollectionRecord, model: bytes | None
    ) -> bool:
        """Publish the staged features. Return False if the collection has changed since `version`."""
        transaction = Transaction(self._store.redis, self._live)
        transaction.expect(example_count, "HLEN", self._staging.features)
        for field, value in zip(("epoch", "version"), version, strict=True):
            transaction.expect(value, "HGET", self._live.meta, field)
        write_record(transaction, self._live, record, model)
        transaction.publish(self._staging.derived, self._live.derived)
        transaction.queue_command("UNLINK", self._live.write_lock)
        try:
            transaction.commit()
        except WriteConflictError:
            if self._store.redis.hmget(self._live.meta, "epoch", "version") == version:
                raise ResyncRequiredError from None  # the staging keys expired during a stall
            return False
        return True

    def close(self) -> None:
        discard_staged_collection(self._store, self._staging)
