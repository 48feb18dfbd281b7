"""A sparse operand times a dense one, as compressed rows times a matrix."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lexten.contract.compressed import Compressed, Dims, compressed, cut_rows, flat_indices
from lexten.contract.terms import Array, Form, Term, from_rows, require_dense, require_sparse, within, without
from lexten.entries import Entries, KeyLayout
from lexten.entries.runs import run_spans
from lexten.kernels import index_type, is_computable
from lexten.kernels import spmm as loops
from lexten.kernels.lanes import LINE_BYTES, MAX_LINES

MAX_PIECE = 4096  # Longer rows are summed in pieces, which threads can share and which round less.
MIN_PRODUCTS_PER_THREAD = 1 << 18


class Pieces(Compressed):
    """Rows against a dense array: each entry's row of it, and each piece's row of the result.

    A row's first piece goes to the row itself. Its later ones go after the last row, to be added in.
    """

    def __init__(self, entries: Entries, rows: Dims, columns: Dims) -> None:
        super().__init__(entries, rows)
        self.columns = flat_indices(entries.keys, entries.layout, columns)
        self.count = len(self.offsets) - 1
        self.later = np.empty(0, np.int64)
        self.rows = np.arange(self.count, dtype=self.offsets.dtype)
        if entries.nnz > MAX_PIECE and len(long := np.flatnonzero(np.diff(self.offsets) > MAX_PIECE)):
            cuts = [np.arange(self.offsets[row], self.offsets[row + 1], MAX_PIECE)[1:] for row in long]
            self.offsets, rows_of = cut_rows(self.offsets, np.concatenate(cuts))
            self.rows = rows_of.astype(self.offsets.dtype)
            self.later = np.flatnonzero(rows_of[1:] == rows_of[:-1]) + 1
        self._targets: dict[Dims | None, tuple[Array, Array]] = {}

    def targets(self, dims: Dims | None, count: int) -> tuple[Array, Array]:
        """Each piece's place among ``count`` rows over ``dims`` (None: the stored ones), and the later ones' homes."""
        if (found := self._targets.get(dims)) is None:
            kind = index_type(count + len(self.later))
            targets = self.rows
            if dims is not None:
                targets = flat_indices(self.heads, self.row_layout, dims, kind).take(targets)
            homes = targets[self.later]
            if len(homes):
                targets = targets.astype(kind)
                targets[self.later] = count + np.arange(len(homes))
            found = targets, homes
            self._targets = {dims: found}
        return found


class _Geometry(NamedTuple):
    rows: Dims
    columns: Dims
    dense_labels: str
    tail: tuple[int, ...]
    stored_labels: str
    wanted_rows: Dims
    wanted_labels: str
    wanted_shape: tuple[int, ...]
    row_count: int


@lru_cache(maxsize=1024)
def _geometry(
    layout: KeyLayout, labels: str, shape: tuple[int, ...], dense_labels: str, output: str
) -> _Geometry:
    rows = tuple([dim for dim in layout.order if labels[dim] in output])
    row_labels = "".join([labels[dim] for dim in rows])
    shared, free, wanted = within(dense_labels, labels), without(dense_labels, labels), within(output, labels)
    tail = tuple([shape[dense_labels.index(label)] for label in free])
    head = tuple([layout.shape[labels.index(label)] for label in wanted])
    return _Geometry(
        rows=rows,
        columns=tuple(map(labels.index, shared)),
        dense_labels=shared + free,
        tail=tail,
        stored_labels=row_labels + free,
        wanted_rows=tuple(map(row_labels.index, wanted)),
        wanted_labels=wanted + free,
        wanted_shape=head + tail,
        row_count=math.prod(head),
    )


def sparse_times_dense(sparse: Term, dense: Term, output: str, form: Form) -> Term:
    """Trusts: both have one type, and the output keeps each label that only the dense operand has."""
    entries = sparse.value
    at = _geometry(entries.layout, sparse.labels, dense.value.shape, dense.labels, output)
    pieces = compressed(Pieces, entries, at.rows, at.rows, at.columns)
    width, dtype = math.prod(at.tail), entries.values.dtype
    matrix = np.ascontiguousarray(dense.arranged(at.dense_labels)).reshape(-1, width)
    if form.is_dense(at.row_count * width, pieces.count * width, dtype.itemsize):
        require_dense(at.wanted_shape, dtype)
        product = _multiply(pieces, matrix, at.wanted_rows, at.row_count)
        return Term(product.reshape(at.wanted_shape), at.wanted_labels)
    require_sparse(pieces.count * width, dtype.itemsize + 8 * pieces.row_layout.words)
    rows = _multiply(pieces, matrix, None, pieces.count).reshape(pieces.count, *at.tail)
    return Term(from_rows(pieces.heads, pieces.row_layout, rows, Form.SPARSE), at.stored_labels)


def _multiply(pieces: Pieces, matrix: Array, dims: Dims | None, count: int) -> Array:
    targets, homes = pieces.targets(dims, count)
    width, dtype, offsets = matrix.shape[1], matrix.dtype, pieces.offsets
    out = (np.empty if count == pieces.count else np.zeros)((count + len(homes), width), dtype)
    arrays = offsets, targets, pieces.columns, pieces.values
    if not is_computable(dtype):
        with np.errstate(all="ignore"):
            for j in range(width):
                out[targets, j] = np.add.reduceat(pieces.values * matrix[pieces.columns, j], offsets[:-1])
    elif width == 1:
        loops.multiply_vector.over(_shares(offsets, 1), *arrays, matrix.reshape(-1), out.reshape(-1))
    else:
        per_line = LINE_BYTES // dtype.itemsize
        lanes = min(1 << (width.bit_length() - 1), MAX_LINES * per_line)
        loops.multiply_blocks(lanes, per_line).over(_shares(offsets, 2 + width // 4), *arrays, matrix, out)
    if not len(homes):
        return out
    with np.errstate(all="ignore"):
        np.add.at(out, homes, out[count:].copy())
    return out[:count]


def _shares(offsets: Array, weight: int) -> list[tuple[int, int]]:
    return run_spans(offsets, grain=max(MIN_PRODUCTS_PER_THREAD // weight, 1))
