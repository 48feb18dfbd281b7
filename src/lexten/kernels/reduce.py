"""Loops that reduce entries without listing their runs: along sorted keys, or into a dense table.

Each starts from the operation's identity, in the type of the array that holds it, which may be wider than the
values'. ``counts``, unless it is None, gets the number of entries behind each total.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from lexten.kernels.keys import BLOCK, Ints, Keys, Values, repack_block
from lexten.kernels.markers import inline
from lexten.kernels.runs import starts_run
from lexten.kernels.runtime import Kernel, kernel


@inline
def _next_run(keys: Keys, shift: int, i: int) -> int:
    """The first position from ``i`` on where a run starts, or the end."""
    while 0 < i < len(keys[0]) and not starts_run(keys, shift, i):
        i += 1
    return i


@cache
def fold_sorted(combine: Callable[[Any, Any], Any]) -> Kernel:
    @kernel
    def fold(
        start: int,
        stop: int,
        at: int,
        slots: Values,
        keys: Keys,
        shift: int,
        values: Values,
        out_keys: Keys,
        out: Values,
        counts: Ints | None,
    ) -> int:
        """Write the prefix and total of each run that starts in the span from ``at`` on, and return the end.

        ``slots[0]`` is the running total and ``slots[1]`` the identity. Picking one by index takes no branch,
        where a choice between two floats would.
        """
        start, stop = _next_run(keys, shift, start), _next_run(keys, shift, stop)
        last, count, fresh = len(keys) - 1, np.int64(0), np.int64(1)
        at -= 1
        for i in range(start, stop):
            at += int(fresh)
            out[at] = slots[0] = combine(slots[fresh], values[i])
            for word in range(last):
                out_keys[word][at] = keys[word][i]
            out_keys[last][at] = keys[last][i] >> shift
            if counts is not None:
                counts[at] = count = (count & (fresh - 1)) + 1
            if i + 1 < stop:
                fresh = np.int64(starts_run(keys, shift, i + 1))
        return at + 1

    return fold


@cache
def fold_table(combine: Callable[[Any, Any], Any]) -> Kernel:
    @kernel(work=lambda start, stop, *_: stop - start)
    def fold(
        start: int,
        stop: int,
        block: Keys,
        table: Values,
        counts: Ints | None,
        keys: Keys,
        moves: Ints,
        values: Values,
    ) -> None:
        """Combine each value into the cell of ``table`` that its rebuilt, one-word key names."""
        cells = block[0]
        for first in range(start, stop, BLOCK):
            count = min(BLOCK, stop - first)
            repack_block(keys, first, count, moves, block, 0)
            for i in range(count):
                cell = cells[i]
                table[cell] = combine(table[cell], values[first + i])
                if counts is not None:
                    counts[cell] += 1

    return fold
