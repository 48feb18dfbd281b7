"""Runs of sorted keys that share a prefix, and reductions over them."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.entries.layout import Keys
from lexten.kernels import is_computable, spans
from lexten.kernels import runs as loops

Offsets = NDArray[np.int64]


def count_runs(keys: Keys, prefix: tuple[int, int] | None = None) -> int:
    """Count the runs that share ``prefix`` (see ``KeyLayout.prefix``), or the distinct keys."""
    words, shift = prefix or (len(keys), 0)
    count = len(keys[0])
    return (count > 0) + sum(loops.count_run_starts.over(spans(count), keys[:words], shift))


def run_offsets(keys: Keys, prefix: tuple[int, int] | None = None) -> Offsets:
    """Return where each run starts, and last the number of keys: run ``r`` is ``offsets[r]:offsets[r + 1]``."""
    words, shift = prefix or (len(keys), 0)
    keys, count = keys[:words], len(keys[0])
    if count == 0:
        return np.zeros(1, np.int64)
    parts = spans(count)
    ends = list(accumulate(loops.count_run_starts.over(parts, keys, shift), initial=1))
    offsets = np.empty(ends[-1] + 1, np.int64)
    offsets[0], offsets[-1] = 0, count
    tasks = [
        (start, at, end, keys, shift, offsets)
        for (start, _), at, end in zip(parts, ends, ends[1:], strict=False)
    ]
    loops.list_run_starts.map(tasks)
    return offsets


def run_spans(offsets: NDArray[Any], per_thread: int = 1) -> list[tuple[int, int]]:
    """Cut the runs into spans that hold about as many entries each."""
    parts = spans(int(offsets[-1]), per_thread=per_thread)
    if len(parts) == 1:
        return [(0, len(offsets) - 1)]
    cuts = np.searchsorted(offsets, np.array([start for start, _ in parts[1:]], offsets.dtype)).tolist()
    return list(zip([0, *cuts], [*cuts, len(offsets) - 1], strict=True))


def fold_runs(combine: np.ufunc, values: NDArray[Any], offsets: Offsets) -> NDArray[Any]:
    """Fold each non-empty run strictly from left to right, in the values' own type."""
    if is_computable(values.dtype):
        out = np.empty(len(offsets) - 1, values.dtype)
        loops.fold_runs(combine).over(run_spans(offsets), values, offsets, out)
        return out
    out = values[offsets[:-1]]
    later = np.ones(len(values), bool)
    later[offsets[:-1]] = False
    combine.at(out, np.repeat(np.arange(len(out)), np.diff(offsets) - 1), values[later])
    return out
