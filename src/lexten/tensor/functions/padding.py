"""Adding cells around a tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lexten.entries import Entries
from lexten.ops import rearrange as ops
from lexten.ops.index import pad_from_within
from lexten.tensor.arguments import as_dense
from lexten.tensor.core import SparseTensor, wrap
from lexten.tensor.dispatch import implements
from lexten.tensor.operands import as_entries

__all__ = ["pad"]

_COPYING_MODES = ("edge", "wrap", "reflect", "symmetric")
_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
_MODES = ("constant", "empty", *_COPYING_MODES, *_STATISTICS)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> SparseTensor:
    """Add cells around each dimension, in any of NumPy's modes but "linear_ramp" and odd reflection.

    The result's fill value is the one that stores least. Mode "empty" pads with the tensor's own.

    >>> pad([1, 0], (1, 2), constant_values=(7, 0)).todense()
    array([7, 1, 0, 0, 0])
    """
    entries = as_entries(array)
    if mode not in _MODES:
        raise ValueError(f"pad: mode {mode!r} is not supported; use one of {', '.join(_MODES)}")
    constants = options.pop("constant_values", 0) if mode == "constant" else entries.fill
    lengths = options.pop("stat_length", None) if mode in _STATISTICS else None
    if mode in ("reflect", "symmetric") and options.get("reflect_type") == "even":
        del options["reflect_type"]
    if options:
        raise ValueError(f"pad: unsupported keyword arguments for mode {mode!r}: {options}")
    widths = _pairs(pad_width, entries.ndim, "pad_width")
    if mode in ("constant", "empty"):
        pairs = np.empty((entries.ndim, 2), entries.dtype)
        pairs[...] = as_dense(constants) if isinstance(constants, SparseTensor) else constants
        return wrap(ops.pad(entries, widths, list(pairs)))
    for axis, extent in enumerate(entries.shape):
        if not extent and any(widths[axis]):
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
    if mode in _COPYING_MODES:
        return wrap(pad_from_within(entries, widths, mode))
    spans = (
        [[n, n] for n in entries.shape] if lengths is None else _pairs(lengths, entries.ndim, "stat_length")
    )
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, spans, strict=True)):
        extent = entries.shape[axis]
        head = ops.crop_along(entries, axis, 0, min(first, extent))
        tail = ops.crop_along(entries, axis, max(extent - last, 0), extent)
        parts = [*_summary(head, axis, before, mode), entries, *_summary(tail, axis, after, mode)]
        entries = ops.concatenate(parts, axis)
    return wrap(entries)


def _summary(entries: Entries, axis: int, width: int, mode: str) -> list[Entries]:
    """A border of this width, if any, that holds a statistic of each line along ``axis``."""
    if not width:
        return []
    statistic = _STATISTICS[mode](wrap(entries), axis=axis, keepdims=True)
    rounded = np.rint(statistic) if entries.dtype.kind in "iu" and statistic.dtype.kind == "f" else statistic
    return [ops.repeat(ops.cast(as_entries(rounded), entries.dtype), width, axis)]


def _pairs(counts: Any, ndim: int, name: str) -> list[list[int]]:
    """Read counts of cells before and after each dimension."""
    pairs = np.zeros((ndim, 2), np.int64)
    by_axis = counts.items() if isinstance(counts, dict) else [(..., counts)]
    for axis, given in by_axis:
        widths = as_dense(given)
        if widths.size and widths.dtype.kind not in "iu":
            raise TypeError(f"{name} must hold integers, not {counts!r}")
        if widths.size or ndim:
            pairs[axis] = widths
    if pairs.min(initial=0) < 0:
        raise ValueError(f"{name} can't contain negative values, as {counts!r} does")
    return pairs.tolist()
