"""``Entries``: the immutable storage of a sparse tensor."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lexten.entries.layout import KeyLayout, Keys, key_layout
from lexten.entries.pack import unpack

Derived = TypeVar("Derived")

MAX_CACHED_ITEMS = 8
MAX_CACHED_MULTIPLE = 4  # Of the entries' own bytes. The newest item always stays.


class Entries:
    """Strictly increasing keys, a value for each, and the value of every other cell.

    The constructor trusts its arguments, takes the arrays over and makes them read-only. Keys and values are
    contiguous, and ``fill`` is a NumPy scalar of the values' type.
    """

    __slots__ = ("_cache", "fill", "keys", "layout", "values")

    def __init__(self, layout: KeyLayout, keys: Keys, values: NDArray[Any], fill: Any) -> None:
        for array in (*keys, values):
            array.setflags(write=False)
        self.layout, self.keys, self.values, self.fill = layout, keys, values, fill
        self._cache: dict[Hashable, Any] = {}

    @classmethod
    def full(
        cls, shape: tuple[int, ...], fill: Any, order: tuple[int, ...] | None = None, dtype: Any = None
    ) -> "Entries":
        """Entries that store nothing: every cell is the NumPy scalar ``fill``. Only ``dtype`` has a byte order."""
        layout = key_layout(shape, order)
        return cls(layout, layout.empty_keys(0), np.empty(0, fill.dtype if dtype is None else dtype), fill)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def order(self) -> tuple[int, ...]:
        return self.layout.order

    @property
    def ndim(self) -> int:
        return len(self.layout.shape)

    @property
    def size(self) -> int:
        return math.prod(self.layout.shape)

    @property
    def nnz(self) -> int:
        return len(self.values)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + 8 * self.nnz * len(self.keys)

    def coords(self, dims: Sequence[int] | None = None, dtype: Any = np.int64) -> NDArray[Any]:
        """New rows of coordinates in stored order, for ``dims`` or for every dimension."""
        return unpack(self.keys, self.layout, dims, dtype)

    def with_values(self, values: NDArray[Any], fill: Any) -> "Entries":
        return Entries(self.layout, self.keys, values, fill)

    def blank(self, shape: tuple[int, ...], order: tuple[int, ...] | None = None) -> "Entries":
        """No entries in this shape, with the same fill value and type."""
        return Entries.full(shape, self.fill, order, self.dtype)

    def between(self, start: int, stop: int) -> "Entries":
        """A view of the entries at these stored positions, in the same shape."""
        return Entries(
            self.layout, tuple([word[start:stop] for word in self.keys]), self.values[start:stop], self.fill
        )

    def transposed(self, axes: Sequence[int]) -> "Entries":
        """Rename the dimensions as ``np.transpose`` does. Nothing moves, and the cache is shared."""
        shape = tuple([self.shape[axis] for axis in axes])
        layout = key_layout(shape, tuple(map(axes.index, self.order)))
        renamed = Entries(layout, self.keys, self.values, self.fill)
        renamed._cache = self._cache
        return renamed

    def cached(self, name: Hashable, derive: Callable[[], Derived]) -> Derived:
        """Return ``derive()``, kept for next time within a bound on items and bytes.

        Transposes share the cache, so ``name`` must speak of positions in the stored order, or hold ``order``.
        """
        cache = self._cache
        if (item := cache.get(name)) is None:
            item = cache[name] = derive()
            held = cache.copy()  # Other threads may be adding to it.
            for oldest in [key for key in held if key != name]:
                if (
                    len(held) <= MAX_CACHED_ITEMS
                    and _bytes_of(*held.values()) <= MAX_CACHED_MULTIPLE * self.nbytes
                ):
                    break
                del held[oldest]
                cache.pop(oldest, None)
        return item

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.shape, self.order, self.keys, self.values, self.fill)


def _bytes_of(*items: Any) -> int:
    return sum(
        _bytes_of(*item) if isinstance(item, tuple | list) else getattr(item, "nbytes", 0) for item in items
    )


def _unpickle(
    shape: tuple[int, ...], order: tuple[int, ...], keys: Keys, values: NDArray[Any], fill: Any
) -> Entries:
    return Entries(key_layout(shape, order), keys, values, fill)
