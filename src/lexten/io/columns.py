"""Index and value columns as readers collect them: narrow, and never held twice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lexten.entries.coordinates import narrowest_type
from lexten.io.errors import FormatError

Column = NDArray[Any]


def narrowed(indices: Column, extent: int, what: str) -> Column:
    """Check indices from a binary file against their extent, then give them the narrowest type."""
    if indices.dtype.kind not in "iu" and indices.size:
        raise FormatError(f"{what} must hold integers, not {indices.dtype}")
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not 0 <= index < extent:
            raise FormatError(f"{what} holds the index {index}, but the extent is {extent}")
    return indices.astype(narrowest_type(extent - 1), copy=False)


def joined_complex(real: Column, imag: Column) -> Column:
    """Pair up two float columns. Arithmetic would spoil infinities and signed zeros."""
    pairs = np.stack([real, imag], axis=1)
    return pairs.view(np.result_type(pairs, np.complex64)).ravel()


class GrowingColumn:
    """Collects blocks in one array that is enlarged in place, so that no length need be believed."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._array = np.empty(0, dtype)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def extend(self, blocks: Sequence[Column], dtype: DTypeLike | None = None) -> None:
        """Append blocks, after changing to ``dtype`` if one is given."""
        if dtype is not None:
            self._array = self._array.astype(dtype, copy=False)
        start = self._array.size
        self._array.resize(start + sum(block.size for block in blocks), refcheck=False)
        if blocks:
            np.concatenate(blocks, out=self._array[start:], casting="unsafe")

    def finish(self) -> Column:
        """Give up the array."""
        array, self._array = self._array, np.empty(0, self._array.dtype)
        return array
