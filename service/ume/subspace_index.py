"""Linear-scan search over subspaces, with one matrix product for each query."""

import numpy as np

from service.numeric.keyed_table import KeyedTable
from service.numeric.types import Floats
from service.ume.subspaces import compute_distances, pad_basis


class SubspaceIndex:
    """Maps keys to (`level_count`, rank) orthonormal bases, where rank <= `max_rank`."""

    def __init__(self, level_count: int, max_rank: int = 3) -> None:
        self._max_rank = max_rank
        self._table = KeyedTable(basis=(np.float32, (max_rank, level_count)), rank=np.float32)

    @property
    def keys(self) -> list[str]:
        return self._table.keys

    def __contains__(self, key: str) -> bool:
        return key in self._table.row_by_key

    def __getitem__(self, key: str) -> Floats:
        row = self._table.row_by_key[key]
        return self._table.get_column("basis")[row, : int(self._table.get_column("rank")[row])].T

    def put(self, key: str, basis: Floats) -> None:
        self._table.put(key, basis=pad_basis(basis, self._max_rank), rank=basis.shape[1])

    def remove(self, key: str) -> None:
        self._table.remove(key)

    def compute_distances(self, basis: Floats, rows: slice | list[int] = slice(None)) -> Floats:
        """Return the (N,) projection distances from `basis` to `rows`, in the order of `keys`."""
        bases, ranks = self._table.get_column("basis"), self._table.get_column("rank")
        return compute_distances(basis, bases[rows], ranks[rows])

    def find_nearest(self, basis: Floats, candidate_keys: list[str]) -> str:
        rows = [self._table.row_by_key[key] for key in candidate_keys]
        return candidate_keys[self.compute_distances(basis, rows).argmin()]
