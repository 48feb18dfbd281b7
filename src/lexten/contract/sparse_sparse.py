"""A sparse operand times another: their labels become the rows and columns of two matrices."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lexten.contract.accumulate import (
    MAX_COLUMN_BITS,
    MAX_DENSE_WIDTH,
    Left,
    Right,
    column_type,
    multiply_matrices,
)
from lexten.contract.compressed import Compressed, Dims, compressed, key_count, layout_of, narrow_keys
from lexten.contract.terms import Array, Term, require_sparse, side_by_side
from lexten.entries import Entries, KeyLayout, Keys, argsort_keys, key_layout, run_offsets
from lexten.entries.layout import WORD_BITS
from lexten.entries.search import find

MIN_TABLE = 1 << 12  # Rows are looked up in a table this long, or
TABLE_PER_ENTRY = 4  # this many times the entries. Beyond that they are searched for.


class LeftRows(Compressed):
    """``links`` has each entry's key in the dimensions that the other operand shares."""

    def __init__(self, entries: Entries, rows: Dims, shared: Dims) -> None:
        super().__init__(entries, rows)
        self.links = narrow_keys(entries.keys, entries.layout, shared)


class RightRows(Compressed):
    """Rows by the shared dimensions. ``starts`` has the offsets by key, if ``direct``, or by rank from 1."""

    def __init__(self, entries: Entries, shared: Dims, free: Dims) -> None:
        super().__init__(entries, shared)
        self.column_layout = layout_of(entries, free)
        self.width = key_count(self.column_layout)
        self.columns = narrow_keys(entries.keys, entries.layout, free, column_type(self.width))
        self.shift = sum([field.mask.bit_length() for field in self.column_layout.fields])
        count = key_count(self.row_layout)
        self.direct = count <= max(MIN_TABLE, TABLE_PER_ENTRY * entries.nnz)
        if self.direct:
            gaps = np.diff(self.heads[0], prepend=-1, append=count)
            self.starts = self.offsets.repeat(gaps)
            self.heads = ()
        else:
            self.starts = np.concatenate([self.offsets[:1], self.offsets])
        del self.offsets

    def rows_for(self, links: tuple[Array, ...]) -> Array:
        """The place in ``starts`` of each link's row, which is empty where there is none."""
        if self.direct:
            return links[0]
        found = find(self.heads, tuple([word.astype(np.int64, copy=False) for word in links]))
        return np.add(found, 1, dtype=self.starts.dtype, casting="unsafe")

    @cached_property
    def ranked(self) -> tuple[Array, ...]:
        """Each entry's rank among the distinct columns, and then the keys of those."""
        keys, sequence = argsort_keys(tuple([word.astype(np.int64) for word in self.columns]))
        offsets = run_offsets(keys)
        ranks = np.empty(len(sequence), column_type(len(offsets) - 1))
        ranks[sequence] = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        return ranks, *[word.take(offsets[:-1]) for word in keys]


class _Geometry(NamedTuple):
    rows: Dims
    links: Dims
    shared: Dims
    free: Dims
    labels: str
    layout: KeyLayout
    drawbacks: tuple[bool, ...]  # Of this choice of the left operand, the gravest first.


@lru_cache(maxsize=1024)
def _geometry(
    left: KeyLayout, left_labels: str, right: KeyLayout, right_labels: str, output: str
) -> _Geometry:
    rows = tuple([dim for dim in left.order if left_labels[dim] in output])
    shared = tuple([dim for dim in right.order if right_labels[dim] in left_labels])
    free = tuple([dim for dim in right.order if dim not in shared])
    return _Geometry(
        rows=rows,
        links=tuple([left_labels.index(right_labels[dim]) for dim in shared]),
        shared=shared,
        free=free,
        labels="".join([left_labels[dim] for dim in rows] + [right_labels[dim] for dim in free]),
        layout=key_layout(tuple([left.shape[dim] for dim in rows] + [right.shape[dim] for dim in free])),
        drawbacks=(
            math.prod([right.shape[dim] for dim in free]) > MAX_DENSE_WIDTH,
            not free
            and len(rows) < len(left.order),  # All of the left is read, however little meets a vector.
            left.order[: len(rows)] != rows or right.order != shared + free,
        ),
    )


def sparse_times_sparse(a: Term, b: Term, output: str) -> Term:
    """Trusts: both have one type and store no zero, and the output keeps each label that only one has."""
    one, other = a.value, b.value
    at = _geometry(one.layout, a.labels, other.layout, b.labels, output)
    if any(at.drawbacks):
        swapped = _geometry(other.layout, b.labels, one.layout, a.labels, output)
        if swapped.drawbacks < at.drawbacks:
            one, other, at = other, one, swapped
    left = compressed(LeftRows, one, at.rows, at.rows, at.links)
    right = compressed(RightRows, other, at.shared + at.free, at.shared, at.free)
    links = right.rows_for(left.links)
    if at.layout.words == 1 and right.shift <= MAX_COLUMN_BITS:
        keys, values = multiply_matrices(
            Left(left.offsets, links, left.values, left.heads[0]),
            Right(right.starts, right.columns[0], right.values, right.width, right.shift),
        )
        return Term(Entries(at.layout, (keys,), values, one.fill), at.labels)
    return Term(Entries(at.layout, *_multiply_wide(left, links, right), one.fill), at.labels)


def _multiply_wide(left: LeftRows, links: Array, right: RightRows) -> tuple[Keys, Array]:
    """Multiply by the ranks of the rows and of the columns, which fit one word, and then look their keys up."""
    ranks, *distinct = right.ranked
    count, width = len(left.offsets) - 1, len(distinct[0])
    shift = (width - 1).bit_length()
    if count.bit_length() + shift > WORD_BITS:
        raise ValueError(
            f"a product cannot have {count:,} stored rows and {width:,} stored columns; slice it"
        )
    cells, values = multiply_matrices(
        Left(left.offsets, links, left.values, np.arange(count)),
        Right(right.starts, ranks, right.values, width, shift),
    )
    layout, heads, tails = side_by_side(left.heads, left.row_layout, tuple(distinct), right.column_layout)
    require_sparse(len(cells), 8 * (layout.words + 2))
    rows = cells >> shift
    cells &= (1 << shift) - 1
    keys = tuple([head.take(rows) for head in heads])
    del rows
    for word, tail in zip(keys, tails, strict=True):
        if tail.any():
            word += tail.take(cells)
    return keys, values
