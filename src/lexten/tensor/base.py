"""What every group of methods builds on: the entries, and the attributes that describe them."""

from typing import Any, Self

import numpy as np

from lexten.entries import Entries


class TensorBase:
    """Holds immutable ``Entries``. Assignment swaps in new ones, so no other tensor ever changes."""

    _entries: Entries

    @classmethod
    def _wrap(cls, entries: Entries) -> Self:
        tensor = object.__new__(cls)
        tensor._entries = entries
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self._entries.shape

    @property
    def order(self) -> tuple[int, ...]:
        """The dimensions by which entries are sorted, the most significant first."""
        return self._entries.order

    @property
    def ndim(self) -> int:
        return self._entries.ndim

    @property
    def size(self) -> int:
        """The number of cells, stored or not. It may exceed 64 bits."""
        return self._entries.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._entries.dtype

    @property
    def fill_value(self) -> Any:
        """The value of every cell that is not stored."""
        return self._entries.fill

    @property
    def nnz(self) -> int:
        """The number of stored entries, any that equal the fill value included."""
        return self._entries.nnz

    @property
    def nbytes(self) -> int:
        """The bytes of the keys and values."""
        return self._entries.nbytes

    @property
    def density(self) -> float:
        return self.nnz / self.size if self.size else float("nan")
