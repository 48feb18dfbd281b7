"""Entries made from nothing."""

import math
from typing import Any

import numpy as np

from lexten.entries import Entries, KeyLayout, Keys, compress, from_keys, key_layout, pack
from lexten.entries.build import keys_at
from lexten.memory import require_memory


def eye(rows: int, columns: int, offset: int, dtype: np.dtype[Any]) -> Entries:
    first_row, first_column = max(-offset, 0), max(offset, 0)
    count = max(min(rows - first_row, columns - first_column), 0)
    require_memory(count * (32 + dtype.itemsize), f"a diagonal of {count} entries", "use smaller extents")
    layout, steps = key_layout((rows, columns)), np.arange(count)
    keys = pack([steps + min(first_row, rows), steps + min(first_column, columns)], layout)
    return Entries(layout, keys, np.ones(count, dtype), np.zeros((), dtype)[()])


def random_keys(layout: KeyLayout, count: int, rng: np.random.Generator) -> Keys:
    """Draw ``count`` distinct cells of a row-major layout, every such set being as likely, in order."""
    cells = math.prod(layout.shape)
    require_memory(count * 8 * (len(layout.shape) + 6), f"drawing {count} entries", "lower the density")
    if 2 * count >= cells:
        chosen = np.ones(cells, bool)
        chosen[rng.choice(cells, cells - count, replace=False, shuffle=False)] = False
        return keys_at(np.flatnonzero(chosen), layout)
    # Draw a few more than collisions will cost, then drop the surplus at random.
    share = count / cells
    draws = int(count * (-math.log1p(-share) / share if share else 1) + 4 * math.sqrt(count))
    while True:
        keys = pack(
            [rng.integers(extent, size=draws) for extent in layout.shape] or np.empty((0, 0), int), layout
        )
        drawn = from_keys(layout, keys, np.zeros(draws, bool), np.False_, "first")
        if drawn.nnz >= count:
            keep = np.ones(drawn.nnz, bool)
            keep[rng.choice(drawn.nnz, drawn.nnz - count, replace=False, shuffle=False)] = False
            return compress(drawn, keep).keys
