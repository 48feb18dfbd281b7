"""Where the largest or smallest cell of each lane is."""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.entries import Entries, row_major
from lexten.entries.layout import as_axes
from lexten.entries.runs import reduce_runs, spread_runs
from lexten.ops.reduce.lanes import group_lanes, last_coordinates, with_axis_last
from lexten.ops.reduce.moments import has_nan, replace_nan
from lexten.ops.reduce.plan import Reduced, plan_reduction
from lexten.ops.reduce.ufuncs import reduce


def arg_extreme(entries: Entries, largest: bool, axis: Any, keepdims: Any, skip_nan: bool = False) -> Entries:
    """``argmax`` or ``argmin``: the first NaN, or else the first of the best cells, stored or not."""
    if axis is not None and (entries.ndim or axis not in (0, -1)):
        (axis,) = as_axes((axis,), entries.ndim)
    plan = plan_reduction(entries, axis, keepdims)
    if not plan.extent:
        raise ValueError(
            f"attempt to get {'argmax' if largest else 'argmin'} of an empty sequence: "
            f"the shape is {entries.shape} and the axis {axis}"
        )
    if skip_nan and has_nan(entries):
        if plan.lanes and has_all_nan_lane(entries, axis):
            raise ValueError("All-NaN slice encountered")
        entries = replace_nan(entries, -np.inf if largest else np.inf)
    if plan.lanes == 1:
        return Reduced.constant(plan, np.intp(_flat_extreme(entries, largest))).entries(plan)
    entries = with_axis_last(entries, axis)
    plan = plan_reduction(entries, axis, keepdims)
    lanes, places = group_lanes(entries, plan), last_coordinates(entries)
    values, offsets = lanes.values, lanes.offsets
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    with np.errstate(invalid="ignore"):
        best = reduce_runs(np.maximum if largest else np.minimum, values, offsets)
    hits = (values == spread_runs(best, offsets)) | (values != values)
    found = reduce_runs(np.minimum, np.where(hits, places, plan.extent), offsets)
    # The entries before a lane's first gap are those whose coordinate is their number in the lane.
    unbroken = places == spread_runs(np.zeros(len(best), np.int64), offsets, 1)
    gaps = reduce_runs(np.add, unbroken, offsets, places.dtype)
    found = np.where(_gap_wins(best, found, entries.fill, gaps, largest) & (gaps < plan.extent), gaps, found)
    return Reduced(lanes.keys, found, np.int64(0)).entries(plan, np.dtype(np.intp))


def has_all_nan_lane(entries: Entries, axis: Any) -> bool:
    lanes = reduce(
        entries.with_values(np.isnan(entries.values), np.isnan(entries.fill)), np.logical_and, axis
    )
    return bool(lanes.values.any() or (lanes.fill and lanes.nnz < lanes.size))


def _gap_wins(best: Any, found: Any, fill: Any, gap: Any, largest: bool) -> NDArray[np.bool_]:
    if fill != fill:
        return (best == best) | (gap < found)
    with np.errstate(invalid="ignore"):
        return (fill > best if largest else fill < best) | ((fill == best) & (gap < found))


def _flat_extreme(entries: Entries, largest: bool) -> int:
    if not entries.nnz:
        return 0
    entries = row_major(entries)
    at = int(entries.values.argmax() if largest else entries.values.argmin())
    found = flat_position(entries, at)
    if entries.nnz < entries.size:
        gap = first_gap(entries)
        found = gap if _gap_wins(entries.values[at], found, entries.fill, gap, largest) else found
    if found >= 2**63:
        raise OverflowError(
            f"the flat position {found} in shape {entries.shape} does not fit 64 bits; "
            "give an axis, or use np.argwhere(x == x.max())"
        )
    return found


def flat_position(entries: Entries, at: int) -> int:
    """The row-major position of one entry, of any size."""
    position = 0
    for (word, shift, mask), extent in zip(entries.layout.fields, entries.shape, strict=True):
        position = position * extent + (int(entries.keys[word][at]) >> shift & mask)
    return position


def first_gap(entries: Entries) -> int:
    """The flat position of the first cell that row-major entries do not store."""
    if not entries.nnz or flat_position(entries, 0):
        return 0
    return bisect_left(range(entries.nnz), True, key=lambda at: flat_position(entries, at) > at)
