"""Functions that move or copy slices along their own dimensions."""

import operator
from typing import Any

import numpy as np

from lexten.entries import Entries
from lexten.entries.layout import as_axes, as_shape
from lexten.ops import rearrange as ops
from lexten.tensor.arguments import as_axis, as_axis_list, as_dense, as_integer_list
from lexten.tensor.core import SparseTensor, as_tensor, wrap
from lexten.tensor.dispatch import implements
from lexten.tensor.operands import as_entries, as_operand

__all__ = ["delete", "flip", "fliplr", "flipud", "repeat", "roll", "rot90", "tile"]


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> SparseTensor:
    """Reverse these dimensions, or all."""
    entries = as_entries(m)
    return wrap(ops.flip(entries, range(entries.ndim) if axis is None else as_axes(axis, entries.ndim)))


@implements(np.flipud)
def flipud(m: Any) -> SparseTensor:
    """Reverse the first dimension."""
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> SparseTensor:
    """Reverse the second dimension."""
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> SparseTensor:
    """Turn by ``k`` right angles, from the first of ``axes`` towards the second."""
    if np.size(axes) != 2:
        raise ValueError(f"rot90 turns in a plane of two axes, not {axes}")
    first, second = as_axes(axes, np.ndim(m), "axes")
    turns = operator.index(k) % 4
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return flipped.swapaxes(first, second) if turns % 2 else flipped


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> SparseTensor:
    """Move slices along these axes, or the cells of the flattened tensor, and bring those that fall off around."""
    tensor = as_tensor(a)
    if axis is None:
        return wrap(ops.roll_cells(tensor._entries, sum(as_integer_list(shift))))
    shifts, axes = as_integer_list(shift), as_axis_list(axis, tensor.ndim)
    if 1 not in (len(shifts), len(axes)) and len(shifts) != len(axes):
        raise ValueError(
            f"shift {shift} and axis {axis} must have equal lengths, or one of them a single number"
        )
    totals = [0] * tensor.ndim
    for pair in range(len(shifts) if len(axes) == 1 else len(axes)):
        totals[axes[pair % len(axes)]] += shifts[pair % len(shifts)]
    return wrap(ops.roll(tensor._entries, totals))


@implements(np.tile)
def tile(A: Any, reps: Any) -> SparseTensor:
    """Lay copies side by side: ``reps`` counts them along the last dimensions."""
    counts = as_shape(reps)
    entries = ops.at_rank(as_entries(A), len(counts))
    return wrap(ops.tile(entries, (1,) * (entries.ndim - len(counts)) + counts))


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> SparseTensor:
    """Repeat each slice along ``axis``, or each cell of the flattened tensor, by one count or by its own."""
    return as_tensor(a).repeat(repeats, axis)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> SparseTensor:
    """Drop the slices along ``axis`` that an integer, a slice, a list or a mask names."""
    tensor = as_tensor(arr) if axis is not None else as_tensor(arr).ravel()
    axis = as_axis(axis or 0, tensor.ndim)
    extent = tensor.shape[axis]
    if isinstance(obj, slice):
        return wrap(ops.without(tensor._entries, axis, range(extent)[obj]))
    gone = as_operand(obj)
    if not isinstance(gone, Entries):
        gone = as_dense(gone)
    if gone.dtype == bool and gone.shape != (extent,):
        raise ValueError(f"delete: a mask of shape {gone.shape} does not fit axis {axis}, of extent {extent}")
    keep = wrap(Entries.full((extent,), np.True_))
    keep[wrap(gone) if gone.size else []] = False
    return tensor[(*[slice(None)] * axis, keep)]
