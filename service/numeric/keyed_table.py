"""A growable column store with string keys."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from service.numeric.types import Array

_INITIAL_CAPACITY = 16


class KeyedTable:
    """Contiguous columns with amortised O(1) insertion and swap-remove deletion.

    Row i belongs to `keys[i]`. Each keyword names a column and gives the dtype of one row, such as
    `(np.float32, (3,))`.
    """

    def __init__(self, **dtypes: DTypeLike) -> None:
        self.keys: list[str] = []
        self.row_by_key: dict[str, int] = {}
        self._columns = {name: np.zeros(_INITIAL_CAPACITY, dtype) for name, dtype in dtypes.items()}

    def get_column(self, name: str) -> Array:
        return self._columns[name][: len(self.keys)]

    def put(self, key: str, **values: ArrayLike) -> None:
        row = self.row_by_key.setdefault(key, len(self.keys))
        if row == len(self.keys):
            self.keys.append(key)
        for name, column in self._columns.items():
            if row == len(column):
                self._columns[name] = np.concatenate([column, np.zeros_like(column)])
            self._columns[name][row] = values[name]

    def remove(self, key: str) -> None:
        """Move the last row into the row of `key`. An unknown key is ignored."""
        row = self.row_by_key.pop(key, None)
        if row is None:
            return
        last_key = self.keys.pop()
        if last_key != key:
            self.keys[row], self.row_by_key[last_key] = last_key, row
            for column in self._columns.values():
                column[row] = column[len(self.keys)]
