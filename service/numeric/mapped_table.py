"""String-keyed tables of JSON values in an array file. They hold no Python object for an unread key."""

from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping
from functools import partial
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.types import Array

_VALUES_PER_PARSE = 1000
_parse_json = partial(from_json, cache_strings="keys")  # values are mostly unique


def write_table(writer: ArrayWriter, name: str, items: Iterable[tuple[str, object]]) -> None:
    """Write `items`, whose keys must be unique, in the order of their keys."""
    rows = sorted((key.encode(), to_json(value)) for key, value in items)
    writer.write_array(f"{name}.keys", np.array([key for key, _ in rows], np.bytes_))
    writer.write_array(f"{name}.offsets", np.cumsum([0, *(len(value) for _, value in rows)]))
    writer.write_buffers(f"{name}.values", (value for _, value in rows))


class MappedTable(Mapping[str, Any]):
    """Reads what `write_table` wrote. A lookup is a binary search, and parses the value again."""

    def __init__(self, reader: ArrayReader, name: str) -> None:
        self._keys, self._offsets = reader.get_array(f"{name}.keys"), reader.get_array(f"{name}.offsets")
        self._values = reader.get_array(f"{name}.values").data

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self._keys.tolist())

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self.find_index(key) is not None

    def __getitem__(self, key: str) -> Any:
        if (index := self.find_index(key)) is None:
            raise KeyError(key)
        return self.read_value(index)

    def find_index(self, key: str) -> int | None:
        encoded = key.encode()
        # NumPy would copy every key to compare them with a longer one.
        index = int(self._keys.searchsorted(encoded[: self._keys.itemsize]))
        return index if index < len(self._keys) and self._keys[index] == encoded else None

    def find_indices(self, keys: Iterable[str]) -> Array:
        """Return the indices of those of `keys` that exist."""
        if not len(self._keys):
            return np.zeros(0, np.intp)
        encoded = np.array([key.encode() for key in keys], np.bytes_)
        indices = self._keys.searchsorted(encoded.astype(self._keys.dtype)).clip(max=len(self._keys) - 1)
        found: Array = indices[self._keys[indices] == encoded]
        return found

    def read_value(self, index: int) -> Any:
        return _parse_json(self._values[self._offsets[index] : self._offsets[index + 1]].tobytes())

    def read_items(self, keys: Iterable[str] | None = None) -> Iterator[tuple[str, Any]]:
        """Return all items, or those of `keys`. One parse of them all is faster than one of each."""
        indices = np.arange(len(self)) if keys is None else self.find_indices(keys)
        for start in range(0, len(indices), _VALUES_PER_PARSE):
            batch = indices[start : start + _VALUES_PER_PARSE]
            bounds = zip(self._offsets[batch].tolist(), self._offsets[batch + 1].tolist(), strict=True)
            values = _parse_json(b"[%b]" % b",".join([self._values[low:high] for low, high in bounds]))
            yield from zip(map(bytes.decode, self._keys[batch].tolist()), values, strict=True)


class OverlayDict[Value](MutableMapping[str, Value]):
    """A dictionary that starts with the items of `table`, and keeps only its changes in memory."""

    def __init__(self, table: MappedTable | None = None) -> None:
        self._table = table
        self._changed: dict[str, Value] = {}
        self._shadowed_keys: set[str] = set()  # of `table`: overwritten or deleted

    def __len__(self) -> int:
        return len(self._table or ()) - len(self._shadowed_keys) + len(self._changed)

    def __iter__(self) -> Iterator[str]:
        return (key for key, _ in self.read_items())

    def __getitem__(self, key: str) -> Value:
        if self._table is None or key in self._changed or key in self._shadowed_keys:
            return self._changed[key]
        value: Value = self._table[key]
        return value

    def __setitem__(self, key: str, value: Value) -> None:
        self._shadow_key(key)
        self._changed[key] = value

    def __delitem__(self, key: str) -> None:
        if not self._shadow_key(key):
            del self._changed[key]

    def read_items(self, keys: Collection[str] | None = None) -> Iterator[tuple[str, Value]]:
        """Yield all items, or those of `keys`, much faster than a lookup of each."""
        if self._table is not None:
            yield from (item for item in self._table.read_items(keys) if item[0] not in self._shadowed_keys)
        changed = self._changed
        yield from (
            changed.items() if keys is None else ((key, changed[key]) for key in keys if key in changed)
        )

    def _shadow_key(self, key: str) -> bool:
        """Hide the table's value of `key`. Return whether it was visible."""
        if self._table is None or key in self._shadowed_keys or key not in self._table:
            return False
        self._shadowed_keys.add(key)
        return True
