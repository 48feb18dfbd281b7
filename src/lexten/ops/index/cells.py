"""Single cells, by their positions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.entries import Entries, Keys, compress, from_keys, pack, prune
from lexten.entries.merge import overlay
from lexten.entries.pack import Coords
from lexten.entries.search import find
from lexten.entries.values import differs

_INTEGERS = frozenset({int, *[np.dtype(code).type for code in np.typecodes["AllInteger"]]})


def cell_position(index: Any, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The position that an index of plain integers names, if it names one cell in bounds."""
    items = index if type(index) is tuple else (index,)
    if len(items) != len(shape):
        return None
    position = []
    for item, extent in zip(items, shape):  # noqa: B905 - strict costs as much as the rest of this loop.
        if type(item) is not int:
            if type(item) not in _INTEGERS:
                return None
            item = int(item)
        if not -extent <= item < extent:
            return None
        position.append(item % extent)
    return tuple(position)


def read_cell(entries: Entries, position: tuple[int, ...]) -> Any:
    """One cell's value, by a binary search."""
    keys, fields = entries.keys, entries.layout.fields
    key = [0] * len(keys)
    for dim, (word, shift, _) in enumerate(fields):
        key[word] |= position[dim] << shift
    first: Any = 0
    column = keys[0]
    for word in range(1, len(keys)):
        start, stop = column.searchsorted(key[word - 1]), column.searchsorted(key[word - 1], "right")
        first, column = first + start, keys[word][first + start : first + stop]
    at = column.searchsorted(key[-1])
    return entries.values[first + at] if at < len(column) and column[at] == key[-1] else entries.fill


def write_cells(entries: Entries, coords: Coords, values: NDArray[Any]) -> Entries:
    """Set cells, in sequence, so that the last of a repeated position wins. The fill value is not stored."""
    layout = entries.layout
    keys: Keys = pack(coords, layout) if entries.ndim else (np.zeros(len(values), np.int64),)
    written = from_keys(layout, keys, values, entries.fill, "last", borrowed=True)
    cleared = np.flatnonzero(~differs(written.values, entries.fill))
    if len(cleared):
        found = find(entries.keys, tuple([word.take(cleared) for word in written.keys]))
        keep = np.ones(entries.nnz, bool)
        keep[found[found >= 0]] = False
        entries, written = compress(entries, keep), prune(written)
    return overlay(written, entries)
