"""Creating, changing and deleting whole collections."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial

from service.store import cleanup
from service.store.collection_reader import Store
from service.store.keys import CollectionKeys
from service.store.pending_updates import track_deletion, track_update
from service.store.records import FORMAT, CollectionRecord
from service.store.scripts import confirm_replication
from service.store.transactions import Transaction


def write_record(
    transaction: Transaction, keys: CollectionKeys, record: CollectionRecord, model: bytes | None
) -> None:
    transaction.set_field(keys.meta, "format", FORMAT)
    transaction.set_field(
        keys.meta, "record", record.model_dump_json(exclude={"examples", "classes", "format"})
    )
    transaction.set_field(keys.meta, "epoch", record.epoch)
    transaction.set_field(keys.meta, "model", model or b"")


def create_collection(
    store: Store, keys: CollectionKeys, record: CollectionRecord, model: bytes | None = None
) -> None:
    transaction = Transaction(store.redis, keys)
    transaction.expect(0, "EXISTS", keys.meta)
    write_record(transaction, keys, record, model)
    with nullcontext() if keys.is_staging else _track_collection(store, keys.name):
        transaction.commit()


def confirm_collection(store: Store, name: str) -> None:
    """Complete a creation or change that is found already made: its first attempt may have failed midway."""
    confirm_replication(store.redis, CollectionKeys(name).meta)
    cleanup.update_collection_index(store, name)


def update_collection(
    store: Store, old: CollectionRecord, new: CollectionRecord, model: bytes | None, *, if_empty: bool
) -> None:
    keys = CollectionKeys(old.name)
    transaction = Transaction(store.redis, keys)
    transaction.expect(old.epoch, "HGET", keys.meta, "epoch")
    if if_empty:
        transaction.expect(0, "HLEN", keys.examples)
    write_record(transaction, keys, new, model)
    transaction.commit()


def publish_staged_collection(
    store: Store, staging_keys: CollectionKeys, record: CollectionRecord, replacing: CollectionRecord | None
) -> None:
    """Rename `staging_keys` to the live keys. `replacing` is the existing empty collection, if any."""
    keys = CollectionKeys(staging_keys.name)
    transaction = Transaction(store.redis, keys)
    transaction.expect(record.epoch, "HGET", staging_keys.meta, "epoch")
    transaction.expect(replacing.epoch if replacing else None, "HGET", keys.meta, "epoch")
    transaction.expect(0, "HLEN", keys.examples)
    transaction.publish(staging_keys.all, keys.all)
    with _track_collection(store, keys.name), track_deletion(store.redis) if replacing else nullcontext():
        transaction.commit()


def discard_staged_collection(store: Store, staging_keys: CollectionKeys) -> None:
    transaction = Transaction(store.redis, staging_keys)
    transaction.queue_command("UNLINK", *staging_keys.all)
    has_pixels = store.redis.exists(staging_keys.sources)  # of a failed import
    with track_deletion(store.redis) if has_pixels else nullcontext():
        transaction.commit(frees_memory=True)


def delete_collection(store: Store, record: CollectionRecord) -> None:
    keys = CollectionKeys(record.name)
    transaction = Transaction(store.redis, keys)
    transaction.expect(record.epoch, "HGET", keys.meta, "epoch")
    transaction.queue_command("UNLINK", keys.write_lock, *keys.all)
    with _track_collection(store, keys.name), track_deletion(store.redis):
        transaction.commit(frees_memory=True)


def _track_collection(store: Store, name: str) -> AbstractContextManager[None]:
    return track_update(store.redis, partial(cleanup.reconcile_collection, store, name), name)
