"""Putting entries in another order of dimensions."""

import itertools
from collections.abc import Sequence
from functools import lru_cache

from lexten.entries.layout import KeyLayout, key_layout
from lexten.entries.pack import Moves, apply_moves, plan_moves
from lexten.entries.sort import sort_keys
from lexten.entries.store import Entries


def reorder(entries: Entries, leading: Sequence[int]) -> Entries:
    """Sort by the distinct dimensions ``leading``. The others follow in their present order, so ties stay put."""
    leading = tuple(leading)
    if entries.order[: len(leading)] == leading:
        return entries
    layout, moves, prefix = _plan_reorder(entries.layout, leading)
    if prefix is None:
        return Entries(layout, apply_moves(entries.keys, moves), entries.values, entries.fill)
    return Entries(layout, *sort_keys(entries.keys, entries.values, moves, prefix), entries.fill)


@lru_cache(maxsize=1024)
def _plan_reorder(
    old: KeyLayout, leading: tuple[int, ...]
) -> tuple[KeyLayout, Moves, tuple[int, int] | None]:
    new = key_layout(old.shape, leading + tuple(dim for dim in old.order if dim not in leading))
    # Sort on as few leading dimensions as leave the rest in their present order. Extents of 1 do not count.
    places = [(count, old.order.index(dim)) for count, dim in enumerate(new.order, 1) if old.shape[dim] > 1]
    moved = [count for (count, place), (_, after) in itertools.pairwise(places) if place > after]
    return new, plan_moves(old, new), new.prefix(moved[-1]) if moved else None


def row_major(entries: Entries) -> Entries:
    """The entries in row-major order, sorted once and then cached."""
    order = tuple(range(entries.ndim))
    if entries.order == order:
        return entries
    return entries.cached(("row-major", entries.order), lambda: reorder(entries, order))
