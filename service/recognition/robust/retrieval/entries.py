"""The entries of examples and classes, and their lazy loading from a snapshot."""

import threading
from collections import deque
from collections.abc import Buffer, Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from weakref import WeakValueDictionary

import numpy as np

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.mapped_table import MappedTable, write_table
from service.numeric.types import Array, Floats

RETAINED_CLASS_COUNT = 2000  # the most recently loaded, at about 1 kB an example
_NO_CLASS = -1


@dataclass(slots=True, weakref_slot=True, eq=False)
class ClassEntry:
    id: str
    number: int
    examples: list[ExampleEntry]
    mean: Floats | None = None


@dataclass(slots=True, weakref_slot=True, eq=False)
class ExampleEntry:
    id: str
    class_entry: ClassEntry
    rows: tuple[int, ...]  # of its region records
    thumbnail: Buffer


def save_entries(
    writer: ArrayWriter, classes: Iterable[ClassEntry], *, class_count: int, row_count: int
) -> None:
    """Write `classes` for `SnapshotEntries`. The counts bound their numbers and their examples' rows."""
    ordered = sorted(classes, key=attrgetter("id"))  # as the table orders them
    examples = [example for entry in ordered for example in entry.examples]
    index_by_number, index_by_row = np.full(class_count, _NO_CLASS), np.full(row_count, _NO_CLASS)
    for index, entry in enumerate(ordered):
        index_by_number[entry.number] = index
        index_by_row[[row for example in entry.examples for row in example.rows]] = index
    writer.write_array("classes.numbers", np.array([each.number for each in ordered], np.intp))
    writer.write_array("classes.index_by_number", index_by_number)
    writer.write_array("classes.index_by_row", index_by_row)
    write_table(writer, "classes", _describe_classes(ordered))
    write_table(writer, "examples", ((each.id, each.rows[0]) for each in examples))
    writer.write_buffers("means", (each.mean.tobytes() for each in ordered if each.mean is not None))
    writer.write_buffers("thumbnails", (each.thumbnail for each in examples))


def _describe_classes(classes: Iterable[ClassEntry]) -> Iterator[tuple[str, object]]:
    """Yield each class's value in the table, which locates its mean and its thumbnails."""
    mean_offset = thumbnail_offset = 0
    for entry in classes:
        examples = [(each.id, each.rows, memoryview(each.thumbnail).nbytes) for each in entry.examples]
        shape = (0, 0) if entry.mean is None else entry.mean.shape
        yield entry.id, (entry.id, mean_offset, shape, thumbnail_offset, examples)
        mean_offset += shape[0] * shape[1]
        thumbnail_offset += sum(length for _, _, length in examples)


class SnapshotEntries:
    """The classes of a snapshot that have not changed since, each loaded with its examples on demand.

    Callers compare entries by identity, so a class is loaded again only once nothing refers to it.
    Lookups may run concurrently; `detach_class` must run alone.
    """

    def __init__(self, snapshot: ArrayReader) -> None:
        self._classes, self._first_rows = MappedTable(snapshot, "classes"), MappedTable(snapshot, "examples")
        self._numbers = snapshot.get_array("classes.numbers")
        self._index_by_number = snapshot.get_array("classes.index_by_number")
        self._index_by_row = snapshot.get_array("classes.index_by_row")
        self._means = snapshot.get_array("means").view(np.float64)
        self._thumbnails = snapshot.get_array("thumbnails")
        self._is_attached = np.ones(len(self._classes), bool)  # by index in the table
        self._loaded_classes = WeakValueDictionary[int, ClassEntry]()  # by index in the table
        self._loaded_examples = WeakValueDictionary[int, ExampleEntry]()  # by row
        self._retained = deque[ClassEntry](maxlen=RETAINED_CLASS_COUNT)
        self._lock = threading.Lock()

    def list_loaded_classes(self) -> list[ClassEntry]:
        return list(self._loaded_classes.values())

    def load_classes(self) -> Iterator[ClassEntry]:
        return filter(None, map(self._load_class, range(len(self._classes))))

    def find_class(self, number: int) -> ClassEntry | None:
        return self._load_class(_get_index(self._index_by_number, number))

    def find_class_numbers(self, class_ids: Collection[str]) -> Array:
        indices = self._classes.find_indices(class_ids)
        numbers: Array = self._numbers[indices[self._is_attached[indices]]]
        return numbers

    def find_example(self, example_id: str) -> ExampleEntry | None:
        row = self._first_rows.get(example_id)
        return None if row is None else self.find_example_by_row(row)

    def find_example_by_row(self, row: int) -> ExampleEntry | None:
        if example := self._loaded_examples.get(row):
            return example
        entry = self._load_class(_get_index(self._index_by_row, row))  # keeps its examples alive
        return self._loaded_examples[row] if entry else None

    def list_example_ids(self) -> list[str]:
        return [example.id for entry in self.load_classes() for example in entry.examples]

    def list_rows(self) -> list[int]:
        rows = np.flatnonzero(self._index_by_row != _NO_CLASS)
        attached: list[int] = rows[self._is_attached[self._index_by_row[rows]]].tolist()
        return attached

    def has_examples(self) -> bool:
        return any(entry.examples for entry in self.load_classes())

    def detach_class(self, class_id: str) -> ClassEntry | None:
        """Return a class for the caller to keep and change. Later lookups here no longer find it."""
        index = self._classes.find_index(class_id)
        if index is None or (entry := self._load_class(index)) is None:
            return None
        self._is_attached[index] = False
        for row in (row for example in entry.examples for row in example.rows):
            del self._loaded_examples[row]
        return entry

    def _load_class(self, index: int) -> ClassEntry | None:
        if index == _NO_CLASS or not self._is_attached[index]:
            return None
        with self._lock:
            if (entry := self._loaded_classes.get(index)) is None:
                entry = self._loaded_classes[index] = self._parse_class(index)
                self._retained.append(entry)
                for example in entry.examples:
                    for row in example.rows:
                        self._loaded_examples[row] = example
            return entry

    def _parse_class(self, index: int) -> ClassEntry:
        class_id, mean_offset, (length, rank), offset, examples = self._classes.read_value(index)
        mean = self._means[mean_offset : mean_offset + length * rank].reshape(length, rank)
        entry = ClassEntry(class_id, int(self._numbers[index]), [], mean if length else None)
        for example_id, rows, byte_count in examples:
            thumbnail = self._thumbnails[offset : offset + byte_count]
            entry.examples.append(ExampleEntry(example_id, entry, tuple(rows), thumbnail))
            offset += byte_count
        return entry


def _get_index(indices: Array, position: int) -> int:
    return int(indices[position]) if position < len(indices) else _NO_CLASS


class ExampleView[Key](Mapping[Key, ExampleEntry]):
    """The examples of `changed`, and those of `entries`, which `find` looks up and `list_keys` lists."""

    def __init__(
        self,
        changed: Mapping[Key, ExampleEntry],
        entries: SnapshotEntries,
        find: Callable[[Key], ExampleEntry | None],
        list_keys: Callable[[], list[Key]],
    ) -> None:
        self._changed, self._entries, self._find, self._list_keys = changed, entries, find, list_keys

    def __getitem__(self, key: Key) -> ExampleEntry:
        if example := self._changed.get(key) or self._find(key):
            return example
        raise KeyError(key)

    def __bool__(self) -> bool:
        return bool(self._changed) or self._entries.has_examples()

    def __iter__(self) -> Iterator[Key]:
        return iter([*self._changed, *self._list_keys()])

    def __len__(self) -> int:
        return len(self._changed) + len(self._list_keys())
