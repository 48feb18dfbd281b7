"""Labelled operands, and the form that a result takes."""

import math
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexten.dense.copying import relayout
from lexten.entries import Entries, KeyLayout, Keys, from_dense, key_layout, prune, repack, to_dense
from lexten.entries.build import flat_positions, keys_at
from lexten.memory import ALWAYS_ALLOWED_BYTES, require_memory

Array = NDArray[Any]
Value = Entries | Array

MIN_BYTES_TO_TILE = 1 << 20
MIN_DENSE_SHARE = 4  # A dense array beats entries when one cell in this many is stored.


class Term(NamedTuple):
    """Entries or a dense array, with a label for each axis."""

    value: Any
    labels: str

    def axes(self, labels: str) -> tuple[int, ...]:
        return tuple(map(self.labels.index, labels))

    def arranged(self, labels: str) -> Any:
        """The value, with its axes in the sequence of ``labels``."""
        if labels == self.labels:
            return self.value
        axes = self.axes(labels)
        return self.value.transposed(axes) if isinstance(self.value, Entries) else self.value.transpose(axes)


class Form(Enum):
    SPARSE = "sparse"
    DENSE = "dense"
    SMALLER = "whichever takes less room"
    DENSE_UNLESS_LARGE = "dense, unless that is large and mostly empty"

    __hash__ = object.__hash__  # Enum's own runs in Python, and forms are in the keys of hot caches.

    def is_dense(self, cells: int, stored: int, itemsize: int) -> bool:
        if self is Form.DENSE or self is Form.SPARSE:
            return self is Form.DENSE
        small = self is Form.DENSE_UNLESS_LARGE and cells * itemsize <= ALWAYS_ALLOWED_BYTES
        return small or cells <= MIN_DENSE_SHARE * stored


def within(labels: str, others: str) -> str:
    return "".join([label for label in labels if label in others])


def without(labels: str, others: str) -> str:
    return "".join([label for label in labels if label not in others])


def row_major_array(array: Array) -> Array:
    """A view that strides across its memory, or repeats it, must be copied."""
    if array.flags.c_contiguous:
        return array
    require_memory(array.nbytes, f"a contiguous copy of the operand of shape {array.shape}", "slice it first")
    return relayout(array) if array.nbytes > MIN_BYTES_TO_TILE else np.ascontiguousarray(array)


def require_dense(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if (nbytes := math.prod(shape) * dtype.itemsize) > ALWAYS_ALLOWED_BYTES:
        way_out = 'pass return_type="sparse" to store only the cells that are not zero'
        require_memory(nbytes, f"a dense product of shape {shape}", way_out)


def require_sparse(count: int, entry_bytes: int) -> None:
    if count * entry_bytes > ALWAYS_ALLOWED_BYTES:
        way_out = 'slice the operands, or pass return_type="dense" if most cells are not zero'
        require_memory(count * entry_bytes, f"a sparse product of {count:,} entries or more", way_out)


def in_form(value: Value, form: Form) -> Value:
    if isinstance(value, Entries):
        if form is Form.SPARSE or not form.is_dense(value.size, value.nnz, value.dtype.itemsize):
            return value
        require_dense(value.shape, value.dtype)
        return to_dense(value)
    if form is not Form.SPARSE:
        return value
    if value.nbytes > ALWAYS_ALLOWED_BYTES // 8:
        require_sparse(int(np.count_nonzero(value)), value.itemsize + 8 * (value.ndim + 2))
    return from_dense(value)


def side_by_side(
    rows: Keys, row_layout: KeyLayout, columns: Keys, column_layout: KeyLayout
) -> tuple[KeyLayout, Keys, Keys]:
    """Lay out the dimensions of the rows and then of the columns. A cell's key is the sum of the two returned."""
    ahead, behind = len(row_layout.shape), len(column_layout.shape)
    layout = key_layout(row_layout.shape + column_layout.shape)
    return (
        layout,
        repack(rows, row_layout, layout, (*range(ahead), *[None] * behind)),
        repack(columns, column_layout, layout, (*[None] * ahead, *range(behind))),
    )


def from_rows(heads: Keys, layout: KeyLayout, rows: Array, form: Form) -> Value:
    """The array that holds ``rows[r]`` under the key ``heads[r]`` of a row-major layout, and zeros elsewhere."""
    count, tail, zero = len(rows), rows.shape[1:], rows.dtype.type(0)
    shape = layout.shape + tail
    if form.is_dense(math.prod(shape), rows.size, rows.itemsize):
        if rows.size == math.prod(shape):
            return rows.reshape(shape)
        require_dense(shape, rows.dtype)
        dense = np.zeros((math.prod(layout.shape), *tail), rows.dtype)
        dense[flat_positions(Entries(layout, heads, np.empty(count, bool), False))] = rows
        return dense.reshape(shape)
    if tail:
        tail_layout = key_layout(tail)
        tails = keys_at(np.arange(math.prod(tail)), tail_layout)
        layout, heads, tails = side_by_side(heads, layout, tails, tail_layout)
        require_sparse(rows.size, 8 * layout.words)
        heads = tuple([np.add.outer(*words).reshape(-1) for words in zip(heads, tails, strict=True)])
    return prune(Entries(layout, heads, np.ascontiguousarray(rows).reshape(-1), zero))
