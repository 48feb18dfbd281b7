"""Lanes written out as stretches of equal cells: each entry is one, and so is each gap."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexten.entries import Entries, Keys
from lexten.entries.runs import Offsets, offsets_of, run_lengths, spread_runs
from lexten.ops.reduce.lanes import first_keys, lane_offsets, last_coordinates


class Stretches(NamedTuple):
    """Every cell of the lanes that store something. Lane ``k`` has the stretches ``offsets[k]:offsets[k + 1]``."""

    keys: Keys  # Of each stretch's first cell.
    lengths: NDArray[np.int64]
    values: NDArray[Any]
    offsets: Offsets


def lane_stretches(entries: Entries) -> Stretches:
    """Cut the lanes along the dimension that is last in order."""
    extent, count = entries.shape[entries.order[-1]], entries.nnz
    runs, places = lane_offsets(entries), last_coordinates(entries)
    firsts, lasts = runs[:-1], runs[1:] - 1
    # An entry brings the gap before it, and the last of a lane the gap after it too.
    before = places.copy()
    before[1:] -= places[:-1] + 1
    before[firsts] = places[firsts]
    has_gap = before > 0
    brought = has_gap + 1
    brought[lasts] += places[lasts] < extent - 1
    bounds = offsets_of(brought)
    at = bounds[:count] + has_gap
    offsets, total = bounds[runs], int(bounds[-1])

    values = np.full(total, entries.fill, entries.dtype)
    values[at] = entries.values
    starts = np.zeros(total + 1, np.int64)
    starts[at + 1] = places + 1
    starts[at] = places
    starts[offsets] = 0
    lengths = run_lengths(starts)
    lengths[offsets[1:] - 1] += extent
    *upper, lowest = first_keys(entries.keys, runs)
    keys = [spread_runs(word, offsets) for word in (*upper, lowest - places[firsts])]
    keys[-1] += starts[:-1]
    return Stretches(tuple(keys), lengths, values, offsets)
