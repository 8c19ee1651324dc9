"""Reading collections, their classes and their examples."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from pydantic_core import from_json

from service.errors import ConflictError, NotFoundError, UnavailableError
from service.imaging.image import DecodedImage
from service.numeric.types import Floats
from service.store import records
from service.store.change_feed import ChangeFeed, ResyncRequiredError
from service.store.client import RedisClient
from service.store.health import HealthChecker
from service.store.job_store import JobStore
from service.store.keys import (
    COLLECTIONS_KEY,
    CollectionKeys,
    format_member,
    get_member_range,
    parse_example_id,
)
from service.store.records import ClassRecord, CollectionRecord, ExampleRecord
from service.store.scripts import read_atomically
from service.store.version_reader import VersionReader
from ume_client.schemas.collections import ClassSummary, Example

_SOURCE_BATCH_SIZE = 32
_MAX_READ_ATTEMPTS = 20


class ResultPage[Item](NamedTuple):
    items: list[Item]
    total: int
    next: str | None


def build_missing_collection_error(name: str) -> NotFoundError:
    return NotFoundError(f"There is no collection named {name!r}. Create it with PUT /v1/collections/{name}.")


def build_corruption_error(name: str) -> ConflictError:
    return ConflictError(
        f"Redis has lost part of the collection {name!r}. Set its maxmemory-policy to noeviction, "
        "then delete the collection and import a backup."
    )


class Store:
    def __init__(self, redis: RedisClient) -> None:
        self.redis = redis
        self.jobs = JobStore(redis)
        self.health = HealthChecker(redis)

    def close(self) -> None:
        self.redis.close()

    def open_change_feed(self, name: str, epoch: str) -> ChangeFeed:
        return ChangeFeed(self.redis, name, epoch)

    def open_version_reader(self) -> VersionReader:
        return VersionReader(self.redis)

    def find_collection(self, name: str) -> CollectionRecord | None:
        keys = CollectionKeys(name)
        (version, record), examples, classes = read_atomically(
            self.redis,
            ("HMGET", keys.meta, "format", "record"),
            ("HLEN", keys.examples),
            ("HLEN", keys.classes),
        )
        if record is None:
            return None
        if int(version) > records.FORMAT:
            raise ConflictError(f"A later release stored the collection {name!r}. Upgrade this service.")
        fields = {"examples": examples, "classes": classes, "format": int(version)}
        return CollectionRecord.model_validate_json(record).model_copy(update=fields)

    def get_collection(self, name: str) -> CollectionRecord:
        if record := self.find_collection(name):
            return record
        raise build_missing_collection_error(name)

    def list_collection_names(self) -> list[str]:
        return [name.decode() for name in self.redis.zrange(COLLECTIONS_KEY, 0, -1)]

    def list_collections(self, cursor: str | None, limit: int) -> ResultPage[CollectionRecord]:
        names, total, next_cursor = self._read_page(COLLECTIONS_KEY, ("-", "+"), cursor, limit)
        return ResultPage(
            [record for name in names if (record := self.find_collection(name.decode()))], total, next_cursor
        )

    def count_totals(self) -> dict[str, int]:
        collections = map(CollectionKeys, self.list_collection_names())
        counts = self.redis.read_pipelined(
            ("HLEN", key) for keys in collections for key in (keys.classes, keys.examples)
        )
        return {"collections": len(counts) // 2, "classes": sum(counts[::2]), "examples": sum(counts[1::2])}

    def get_model(self, name: str) -> bytes | None:
        return self.redis.hget(CollectionKeys(name).meta, "model") or None

    def get_collection_with_model(self, name: str) -> tuple[CollectionRecord, bytes | None]:
        """Return the record and the model of one epoch, even during a refit."""
        while True:
            record = self.get_collection(name)
            epoch, model = self.redis.hmget(CollectionKeys(name).meta, "epoch", "model")
            if epoch == record.epoch.encode():
                return record, model or None

    def read_fields(self, key: str, fields: Sequence[str | bytes]) -> list[bytes | None]:
        return self.redis.hmget(key, fields) if fields else []

    def list_classes(
        self, name: str, cursor: str | None, limit: int, label: str | None
    ) -> ResultPage[ClassSummary]:
        keys = CollectionKeys(self.get_collection(name).name)
        bounds = ("-", "+") if label is None else (f"[{label}", f"[{label}")
        labels, total, next_cursor = self._read_page(keys.label_order, bounds, cursor, limit)
        class_ids = [class_id.decode() for class_id in self.read_fields(keys.labels, labels) if class_id]
        return ResultPage(self.read_classes(name, class_ids), total, next_cursor)

    def read_classes(self, name: str, class_ids: Sequence[str]) -> list[ClassSummary]:
        """Return those of `class_ids` that exist, in order."""
        return list(self._read_classes(CollectionKeys(name), class_ids).values())

    def get_class_with_mean(self, name: str, class_id: str) -> tuple[ClassSummary, Floats | None]:
        keys = CollectionKeys(name)
        record, mean = read_atomically(
            self.redis, ("HGET", keys.classes, class_id), ("HGET", keys.means, class_id)
        )
        if record is None:
            raise self.build_not_found_error(name, "class", class_id)
        return _parse_class_summary(class_id, record), records.unpack_basis(mean) if mean else None

    def list_examples(
        self, name: str, cursor: str | None, limit: int, class_id: str | None, label: str | None
    ) -> ResultPage[Example]:
        keys = CollectionKeys(self.get_collection(name).name)
        if label is not None:
            (label_class_id,) = self.read_fields(keys.labels, [label])
            if label_class_id is None or class_id not in (None, label_class_id.decode()):
                return ResultPage([], 0, None)
            class_id = label_class_id.decode()
        bounds = ("-", "+") if class_id is None else get_member_range(class_id)
        members, total, next_cursor = self._read_page(keys.members, bounds, cursor, limit)
        return ResultPage(
            self._read_examples(keys, [parse_example_id(member) for member in members]), total, next_cursor
        )

    def get_example(self, name: str, example_id: str) -> Example:
        for example in self._read_examples(CollectionKeys(name), [example_id]):
            return example
        raise self.build_not_found_error(name, "example", example_id)

    def read_snapshot(self, name: str) -> list[Example]:
        """Return a snapshot of the examples, ordered by class and then by enrolment."""
        return [
            record.to_schema(example_id, class_record.label)
            for example_id, record, class_record in self.read_inventory(name)
        ]

    def read_inventory(self, name: str) -> list[tuple[str, ExampleRecord, ClassRecord]]:
        """Return a snapshot of every example's id, record and class, ordered by class id and then by id."""
        for _ in range(_MAX_READ_ATTEMPTS):
            feed = self.open_change_feed(name, self.get_collection(name).epoch)
            try:
                examples, classes = feed.read_records()
            except ResyncRequiredError:
                continue
            class_records = {key: ClassRecord.model_validate_json(data) for key, data in classes.items()}
            by_id = {key: ExampleRecord.model_validate_json(data) for key, data in examples.items()}
            if len(by_id) != feed.example_count or any(
                each.class_id not in class_records for each in by_id.values()
            ):
                raise build_corruption_error(name)
            rows = [(key, record, class_records[record.class_id]) for key, record in by_id.items()]
            return sorted(rows, key=lambda row: format_member(row[1].class_id, row[0]))
        raise UnavailableError(
            f"The settings of {name!r} kept changing while it was read. Retry the request."
        )

    def read_packed_sources(self, name: str, example_ids: Sequence[str]) -> Iterator[bytes | None]:
        for batch in batched(example_ids, _SOURCE_BATCH_SIZE, strict=False):
            yield from self.read_fields(CollectionKeys(name).sources, batch)

    def read_features(self, name: str, epoch: str, example_ids: Sequence[str]) -> list[bytes | None] | None:
        """Return the features of each of `example_ids`, or None if the collection has left `epoch`."""
        keys = CollectionKeys(name)
        features = self.read_fields(keys.features, example_ids)
        return features if self.redis.hget(keys.meta, "epoch") == epoch.encode() else None

    def read_image(self, name: str, example_id: str) -> DecodedImage | None:
        data = self.redis.hget(CollectionKeys(name).sources, example_id)
        return records.unpack_image(data) if data else None

    def list_example_ids(self, name: str, start: int, count: int) -> list[str]:
        """Return `count` ids from position `start`, in an order that only enrolments and edits change."""
        members = self.redis.zrange(CollectionKeys(name).members, start, start + count - 1)
        return [parse_example_id(member) for member in members]

    def read_members(self, keys: CollectionKeys, class_ids: Sequence[str]) -> list[list[str]]:
        """Return the example ids of each of `class_ids`."""
        rows = self.redis.read_pipelined(
            ("ZRANGEBYLEX", keys.members, *get_member_range(class_id)) for class_id in class_ids
        )
        return [[parse_example_id(member) for member in members] for members in rows]

    def build_not_found_error(self, name: str, noun: str, identifier: str) -> NotFoundError:
        self.get_collection(name)
        return NotFoundError(f"The collection {name!r} has no {noun} with the id {identifier!r}.")

    def _read_page(
        self, key: str, bounds: tuple[str, str], cursor: str | None, limit: int
    ) -> ResultPage[bytes]:
        """Return a page of the sorted set `key`. `cursor` is the last member returned, in hexadecimal."""
        low, high = bounds[0].encode(), bounds[1].encode()
        after = bytes.fromhex(cursor or "")
        start = b"(" + after if cursor and after >= low[1:] else low
        members, total = read_atomically(
            self.redis,
            ("ZRANGEBYLEX", key, start, high, "LIMIT", 0, limit + 1),
            ("ZLEXCOUNT", key, low, high),
        )
        return ResultPage(members[:limit], total, members[limit - 1].hex() if len(members) > limit else None)

    def _read_classes(self, keys: CollectionKeys, class_ids: Sequence[str]) -> dict[str, ClassSummary]:
        rows = zip(class_ids, self.read_fields(keys.classes, class_ids), strict=True)
        return {class_id: _parse_class_summary(class_id, record) for class_id, record in rows if record}

    def _read_labelled_records(
        self, keys: CollectionKeys, example_ids: Sequence[str]
    ) -> list[tuple[str, ExampleRecord, str]]:
        for _ in range(_MAX_READ_ATTEMPTS):
            rows = zip(example_ids, self.read_fields(keys.examples, example_ids), strict=True)
            by_id = {example_id: ExampleRecord.model_validate_json(row) for example_id, row in rows if row}
            class_ids = {record.class_id for record in by_id.values()}
            classes = self._read_classes(keys, list(class_ids))
            if len(classes) == len(class_ids):  # otherwise a class was deleted between the reads
                return [(key, record, classes[record.class_id].label) for key, record in by_id.items()]
        raise build_corruption_error(keys.name)

    def _read_examples(self, keys: CollectionKeys, example_ids: Sequence[str]) -> list[Example]:
        return [
            record.to_schema(key, label)
            for key, record, label in self._read_labelled_records(keys, example_ids)
        ]


def _parse_class_summary(class_id: str, data: bytes) -> ClassSummary:
    return ClassSummary.model_validate(from_json(data) | {"id": class_id})
