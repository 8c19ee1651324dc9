"""A collection's change feed. Read from version 0, it lists the whole collection."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from pydantic_core import from_json

from service.numeric.types import Floats
from service.recognition.interface import Entry
from service.store.client import RedisClient
from service.store.keys import CollectionKeys
from service.store.records import unpack_basis
from service.store.version_reader import CollectionVersion
from ume_client.schemas.common import Metadata

_PAGE_ITEMS = 2000
_PAGE_BYTES = 2 << 20

_PAGE_SCRIPT = """#!lua flags=no-writes,allow-oom
local meta, changes, examples, features, classes, means = unpack(KEYS)
local changed = redis.call('ZRANGEBYSCORE', changes, '(' .. ARGV[1], '+inf', 'LIMIT', 0, ARGV[2])
local items, remaining_bytes, last = {}, tonumber(ARGV[3]), nil
for _, change in ipairs(changed) do
    local id, is_example = string.sub(change, 2), string.sub(change, 1, 1) == 'e'
    local data = ARGV[4] == '1' and redis.call('HGET', is_example and features or means, id)
    items[#items + 1] = {change, redis.call('HGET', is_example and examples or classes, id), data}
    remaining_bytes, last = remaining_bytes - (data and #data or 0), change
    if remaining_bytes < 0 then break end
end
local more = remaining_bytes < 0 or #changed == tonumber(ARGV[2])
return {
    redis.call('HMGET', meta, 'epoch', 'version', 'floor'), redis.call('HLEN', examples),
    more and redis.call('ZSCORE', changes, last), items
}
"""

# If Redis was rolled back to before the checkpoint, its last change is missing or has an earlier version.
_BACKLOG_SCRIPT = """#!lua flags=no-writes,allow-oom
local meta, changes, tombstones = unpack(KEYS)
local epoch, floor = unpack(redis.call('HMGET', meta, 'epoch', 'floor'))
local version = tonumber(ARGV[2])
local function get_version(change) return tonumber(change and redis.call('ZSCORE', changes, change) or 0) end
if epoch ~= ARGV[1] or tonumber(floor or 0) > version or get_version(ARGV[3]) < version then return false end
local last_deletion = get_version(redis.call('LINDEX', tombstones, -1))
return {redis.call('ZCOUNT', changes, '(' .. ARGV[2], '+inf'), last_deletion > version and 1 or 0}
"""


class ResyncRequiredError(Exception):
    """The feed no longer covers the reader's position, so the reader must reload the collection."""


class ClassState(NamedTuple):
    label: str
    mean: Floats | None
    metadata: Metadata | None


class Changes(NamedTuple):
    """The current state of changed examples and classes, by id; None marks a deletion."""

    examples: dict[str, Entry | None]
    classes: dict[str, ClassState | None]


class Checkpoint(NamedTuple):
    """A position from which a later reader can resume."""

    version: int
    last_change: str  # the member of the feed that had this version


class Backlog(NamedTuple):
    """What has happened since a checkpoint."""

    change_count: int  # examples and classes
    has_deletions: bool


class ChangeFeed:
    """A reader's cursor in the changes of one epoch of a collection."""

    def __init__(self, redis: RedisClient, name: str, epoch: str) -> None:
        keys = CollectionKeys(name)
        self._keys = [keys.meta, keys.changes, keys.examples, keys.features, keys.classes, keys.means]
        self._redis, self._tombstones_key = redis, keys.tombstones
        self._epoch = epoch.encode()
        self._position = 0
        self._initial_version: int | None = None  # earlier deletions are irrelevant to this reader
        self.version: CollectionVersion = []  # as of the last complete read
        self.example_count = 0
        self._last_change = ""

    def get_checkpoint(self) -> Checkpoint:
        return Checkpoint(self._position, self._last_change)

    def resume(self, checkpoint: Checkpoint) -> None:
        self._position, self._last_change = checkpoint
        self._initial_version = checkpoint.version

    def read_backlog(self, checkpoint: Checkpoint) -> Backlog | None:
        """Return None if the feed cannot resume from `checkpoint`."""
        keys = [*self._keys[:2], self._tombstones_key]
        row = self._redis.eval(_BACKLOG_SCRIPT, len(keys), *keys, self._epoch, *checkpoint)
        return Backlog(row[0], bool(row[1])) if row else None

    def read_changes(self) -> Generator[Changes]:
        """Yield pages of changes. The last is read atomically, so together they form a snapshot."""
        for items in self._read_items(with_features=True):
            yield _parse_changes(items)

    def read_records(self) -> tuple[dict[str, bytes], dict[str, bytes]]:
        """Return a snapshot of the changed example records and class records, each by id."""
        examples: dict[str, bytes] = {}
        classes: dict[str, bytes] = {}
        for items in self._read_items(with_features=False):
            for change, record, _ in items:
                records = examples if change.startswith(b"e") else classes
                if record:
                    records[change[1:].decode()] = record
                else:
                    records.pop(change[1:].decode(), None)
        return examples, classes

    def _read_items(self, *, with_features: bool) -> Iterator[list[list[Any]]]:
        for (epoch, version, floor), count, cursor, items in self._read_pages(with_features=with_features):
            current_version = int(version or 0)
            self._initial_version = (
                current_version if self._initial_version is None else self._initial_version
            )
            if (
                epoch != self._epoch
                or not float(floor or 0) <= max(self._position, self._initial_version) <= current_version
            ):
                raise ResyncRequiredError
            yield items
            if items:
                self._last_change = items[-1][0].decode()
            self._position = int(float(cursor or current_version))
            if not cursor:
                self.version, self.example_count = [epoch, version], count

    def _read_pages(self, *, with_features: bool) -> Iterator[list[Any]]:
        """Yield raw pages, prefetching the next while the caller processes the current one."""

        def read_page(after: int | bytes) -> Any:
            arguments = (after, _PAGE_ITEMS, _PAGE_BYTES, int(with_features))
            return self._redis.eval(_PAGE_SCRIPT, len(self._keys), *self._keys, *arguments)

        page = read_page(self._position)
        with ThreadPoolExecutor(1, "prefetch") as executor:  # starts no thread for a single page
            while cursor := page[2]:
                next_page = executor.submit(read_page, cursor)
                yield page
                page = next_page.result()
        yield page


def _parse_record(record: bytes) -> Any:
    # Cached values would outlive a large replica, and keep most of its memory from being released.
    return from_json(record, cache_strings="keys")


def _parse_changes(items: list[list[Any]]) -> Changes:
    changes = Changes({}, {})
    for change, record, data in items:
        identifier = change[1:].decode()
        if change.startswith(b"e"):
            changes.examples[identifier] = record and Entry(
                identifier, _parse_record(record)["class_id"], data or b""
            )
        elif record:
            fields, mean = _parse_record(record), unpack_basis(data) if data else None
            changes.classes[identifier] = ClassState(fields["label"], mean, fields.get("metadata"))
        else:
            changes.classes[identifier] = None
    return changes
