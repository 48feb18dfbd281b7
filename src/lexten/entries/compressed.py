"""The arrays of CSR, CSC and pydata/sparse's GCXS: rows are the compressed axes flattened, columns the rest."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.entries.build import flat_positions, from_coords
from lexten.entries.coordinates import as_coords
from lexten.entries.order import reorder
from lexten.entries.store import Entries
from lexten.memory import require_memory


def _other_axes(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple(dim for dim in range(ndim) if dim not in axes)


def compressed_order(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return axes + _other_axes(axes, ndim)


def to_compressed(entries: Entries, axes: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return values, column indices and row pointers."""
    others = _other_axes(axes, entries.ndim)
    rows, columns = (math.prod(entries.shape[dim] for dim in dims) for dims in (axes, others))
    way_out = "use entries() or groups(), whose size follows the entries"
    if columns >= 2**63:
        raise ValueError(f"the {columns} columns of axes {others} cannot be numbered in 64 bits; {way_out}")
    require_memory(16 * rows, f"a pointer for each of {rows} rows", way_out)
    entries = reorder(entries, axes + others)
    pointers = np.zeros(rows + 1, np.int64)
    np.cumsum(np.bincount(flat_positions(entries, axes), minlength=rows), out=pointers[1:])
    return entries.values, flat_positions(entries, others), pointers


def from_compressed(
    data: Any,
    indices: Any,
    indptr: Any,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    fill_value: Any = None,
) -> Entries:
    """Check and read values, column indices and row pointers. Rows need not be sorted; repeats are summed."""
    columns, pointers = as_coords(indices)[0], as_coords(indptr)[0].astype(np.int64)
    rows = math.prod(shape[dim] for dim in axes)
    if len(pointers) != rows + 1:
        raise ValueError(
            f"indptr has {len(pointers)} items, but axes {axes} of shape {shape} need {rows + 1}"
        )
    lengths = np.diff(pointers)
    if pointers[0] != 0 or pointers[-1] != len(columns) or (lengths < 0).any():
        raise ValueError(
            f"indptr must rise from 0 to the number of indices, {len(columns)}: it is {pointers}"
        )
    coords: dict[int, Any] = {}
    for flat, dims in ((np.repeat(np.arange(rows), lengths), axes), (columns, _other_axes(axes, len(shape)))):
        for dim in dims[:0:-1]:
            flat, coords[dim] = np.divmod(
                flat, np.int64(max(shape[dim], 1)), dtype=np.int64, casting="unsafe"
            )
        coords.update(
            dict.fromkeys(dims[:1], flat)
        )  # The slowest takes the rest, so an excess is out of bounds.
    ordered = [coords[dim] for dim in range(len(shape))]
    return from_coords(ordered, data, shape, fill_value, order=compressed_order(axes, len(shape)))
