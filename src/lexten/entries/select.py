"""Keeping some of the entries."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.entries.layout import key_layout
from lexten.entries.pack import repack
from lexten.entries.store import Entries
from lexten.entries.values import differs
from lexten.kernels import raw_words, spans
from lexten.kernels import select as loops
from lexten.kernels.buffers import recycled_empty


def take(entries: Entries, positions: NDArray[Any]) -> Entries:
    """Keep the entries at these increasing stored positions."""
    keys = tuple([word.take(positions) for word in entries.keys])
    return Entries(entries.layout, keys, entries.values.take(positions), entries.fill)


def compress(entries: Entries, keep: NDArray[np.bool_]) -> Entries:
    """Keep the entries that ``keep`` marks, in stored order."""
    parts = spans(entries.nnz)
    ends = list(accumulate([int(np.count_nonzero(keep[start:stop])) for start, stop in parts], initial=0))
    if ends[-1] == entries.nnz:
        return entries
    raw = raw_words(entries.values)
    # For so few, reading every entry costs more than seeking.
    if raw is None or ends[-1] < entries.nnz // 32:
        return take(entries, np.flatnonzero(keep))
    keys, values = entries.layout.empty_keys(ends[-1]), recycled_empty(ends[-1], raw.dtype)
    arrays = keep, entries.keys, raw, keys, values
    loops.compress.map(
        [(start, at, end, *arrays) for (start, _), at, end in zip(parts, ends, ends[1:], strict=False)]
    )
    return Entries(entries.layout, keys, values.view(entries.dtype), entries.fill)


def prune(entries: Entries) -> Entries:
    """Drop the stored values that equal the fill value."""
    return compress(entries, differs(entries.values, entries.fill))


def crop(entries: Entries, starts: Sequence[int], stops: Sequence[int]) -> Entries:
    """Keep a box, whose corner becomes the origin. Trusts ``0 <= start <= stop <= extent`` in each dimension."""
    old = entries.layout
    shape = tuple([stop - start for start, stop in zip(starts, stops, strict=True)])
    if shape == old.shape:
        return entries
    whole_count = entries.nnz
    entries, searched = (
        _search_leading(entries, starts, stops) if all(shape) else (entries.between(0, 0), old.order)
    )
    box = [
        (*old.fields[dim], starts[dim], stops[dim] - 1)
        for dim in old.order
        if shape[dim] != old.shape[dim] and dim not in searched
    ]
    if box:
        inside = np.empty(entries.nnz, bool)
        loops.mark_box.over(spans(entries.nnz), entries.keys, np.array(box, np.int64), inside)
        entries = compress(entries, inside)
    new = key_layout(shape, old.order)
    keys, values = repack(entries.keys, old, new, None, tuple([-start for start in starts])), entries.values
    if 2 * entries.nnz < whole_count:  # A small view would keep the whole tensor alive.
        keys, values = tuple([_own(word) for word in keys]), _own(values)
    return Entries(new, keys, values, entries.fill)


def _own(array: NDArray[Any]) -> NDArray[Any]:
    return array.copy() if getattr(array.base, "nbytes", 0) > array.nbytes else array


def _search_leading(
    entries: Entries, starts: Sequence[int], stops: Sequence[int]
) -> tuple[Entries, tuple[int, ...]]:
    """Narrow by binary search on the leading dimensions, as far as they pin one coordinate, and say on which."""
    first, end, searched = 0, entries.nnz, 0
    pinned = [0] * entries.layout.words
    for dim in entries.order:
        word, shift, _ = entries.layout.fields[dim]
        if stops[dim] - starts[dim] < entries.shape[dim]:
            column = entries.keys[word][first:end]
            least, greatest = pinned[word] + (starts[dim] << shift), pinned[word] + (stops[dim] << shift) - 1
            first, end = (
                first + int(column.searchsorted(least)),
                first + int(column.searchsorted(greatest, "right")),
            )
        searched += 1
        if stops[dim] - starts[dim] > 1:
            break
        pinned[word] += starts[dim] << shift
    return entries.between(first, end), entries.order[:searched]
