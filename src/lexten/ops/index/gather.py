"""Taking the slices at a list of positions: a join of the list with the entries."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lexten.entries import Entries, KeyLayout, argsort_keys, compress, key_layout, pack, repack, sort_keys
from lexten.entries.search import find, find_runs
from lexten.ops.rearrange.copies import list_ranges, plan_placing, resized
from lexten.ops.rearrange.formulas import Planner, Program

Ints = NDArray[np.int64]

SLOTS_PER_POSITION = 16  # A hashed table this sparse turns away most of the entries that no position names.


def gather(entries: Entries, dims: tuple[int, ...], columns: Sequence[Ints]) -> Entries:
    """Lay the slices at these positions of ``dims`` along ``dims[0]``. The other ``dims`` shrink to extent 1.

    Trusts that there is a position, and that all are in bounds.
    """
    stored = [dim for dim in entries.order if entries.shape[dim] > 1 or dim in dims]
    if set(stored[: len(dims)]) == set(dims):
        return _search_entries(entries, dims, columns, len(stored) == len(dims))
    widest = max(range(len(dims)), key=lambda at: entries.shape[dims[at]])
    dim, column = dims[widest], columns[widest]
    extent, count = entries.shape[dim], len(column)
    slots = min(extent, 1 << max(SLOTS_PER_POSITION * count, entries.nnz // 8).bit_length())
    numbers = np.full(slots, -1)
    numbers[column if slots == extent else column & (slots - 1)] = np.arange(count)
    used = np.count_nonzero(numbers >= 0)
    if used < slots:
        entries = compress(entries, _plan_filter(entries.layout, dim, slots).marks(entries.keys, numbers))
    if len(dims) > 1 or used < count or slots < extent:
        return _search_positions(entries, dims, columns)
    new, program = _plan_renumbering(entries.layout, dim, count)
    keys, values = program.keys(entries.keys, numbers), entries.values
    if (column[1:] < column[:-1]).any():
        keys, values = sort_keys(keys, values, None, new.prefix(new.order.index(dim) + 1))
    return Entries(new, keys, values, entries.fill)


@lru_cache(maxsize=256)
def _plan_filter(layout: KeyLayout, dim: int, slots: int) -> Program:
    planner = Planner(layout)
    slot = planner.divmod(planner.coords[dim], slots, layout.shape[dim])[1]
    return planner.marks_program([planner.is_negative(planner.look_up(slot))])


@lru_cache(maxsize=256)
def _plan_renumbering(old: KeyLayout, dim: int, count: int) -> tuple[KeyLayout, Program]:
    planner, new = Planner(old), resized(old, dim, count)
    planner.coords[dim] = planner.look_up(planner.coords[dim])
    return new, planner.keys_program(new, planner.coords)


def _search_entries(entries: Entries, dims: tuple[int, ...], columns: Sequence[Ints], cells: bool) -> Entries:
    """``dims`` lead the stored order, so each position is one run of entries: one entry, if they name ``cells``."""
    layout, count = entries.layout, len(columns[0])
    probes = tuple([np.zeros(count, np.int64) for _ in range(layout.words)])
    for dim, column in zip(dims, columns, strict=True):
        word, shift, _ = layout.fields[dim]
        np.bitwise_or(probes[word], column << shift, out=probes[word])
    new, program = plan_placing(layout, dims, count, layout.order)
    if cells:
        found = find(entries.keys, probes)
        numbers = np.flatnonzero(found >= 0)
        return Entries(new, (numbers,), entries.values.take(found.take(numbers)), entries.fill)
    prefix = layout.prefix(max(map(layout.order.index, dims)) + 1)
    starts, stops = find_runs(entries.keys, prefix, probes)
    numbers, found = list_ranges(starts, stops - starts, entries)
    keys = program.keys((*[word.take(found) for word in entries.keys], numbers))
    return Entries(new, keys, entries.values.take(found), entries.fill)


def _search_positions(entries: Entries, dims: tuple[int, ...], columns: Sequence[Ints]) -> Entries:
    """Look each entry up among the positions."""
    count = len(columns[0])
    listed = key_layout(tuple([entries.shape[dim] for dim in dims]))
    positions, numbers = argsort_keys(pack(columns, listed))
    wanted = repack(entries.keys, entries.layout, listed, dims)
    if len(dims) == 1 and listed.shape[0] <= entries.nnz:
        bounds = positions[0].searchsorted(np.arange(listed.shape[0] + 1))
        starts, stops = bounds.take(wanted[0]), bounds[1:].take(wanted[0])
    else:
        starts, stops = find_runs(positions, (listed.words, 0), wanted)
    found, ranks = list_ranges(starts, stops - starts, entries)
    new, program = plan_placing(entries.layout, dims, count, entries.order)
    keys = program.keys((*[word.take(found) for word in entries.keys], numbers.take(ranks)))
    prefix = new.prefix(new.order.index(dims[0]) + 1)
    return Entries(new, *sort_keys(keys, entries.values.take(found), None, prefix), entries.fill)
