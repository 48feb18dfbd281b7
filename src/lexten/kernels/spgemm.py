"""Loops that multiply two sparse matrices, a row of the result at a time, with its columns in order.

``left`` is (offsets, links, scales): row ``r`` holds the entries ``offsets[r]:offsets[r + 1]``, and each entry
scales the row of ``right`` that it links to. ``right`` is (starts, columns, values). Results go to ``out``, which
is (keys, values); a key is its row's base plus its column. Zeros are written and then overwritten, so ``out``
needs one spare place. Every way of summing a row adds in the order of the left entries, and gives the same bits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.kernels.keys import Ints, Values
from lexten.kernels.lanes import exceeds, load, plus, store, zero_lanes
from lexten.kernels.markers import inline
from lexten.kernels.primitives import bit_length, choose, prefetch
from lexten.kernels.runtime import kernel

Arrays = tuple[NDArray[Any], ...]

# These were tuned with benchmarks/products.py.
SHORT_BITS = 8
MAX_SHORT = 1 << SHORT_BITS  # A row of at most this many products is sorted outright.
RANK_LANES = 32
MAX_SCANNED = 4  # Columns for each product, up to which reading all the sums beats marking the used ones.
ENTRIES_AHEAD = 8

_TAGS, _RANKS, _PLACED = range(3)  # Rows of scratch space. A tag is a column above a position.
_widen: Any = np.int64  # Uncompiled, arithmetic on a 32-bit index would stay in 32 bits.
_SCRAMBLE = 0x9E3779B97F4A7C15 - 2**64  # Fibonacci hashing.


@kernel(work=lambda start, stop, offsets, links, *_: len(links))
def survey(
    start: int, stop: int, offsets: NDArray[Any], links: NDArray[Any], starts: NDArray[Any], width: int
) -> tuple[int, int, int, int]:
    """Count the products, the most and the fewest cells that they can reach, and the heaviest row's products."""
    products = most = fewest = heaviest = 0
    for row in range(start, stop):
        count = longest = 0
        for i in range(offsets[row], offsets[row + 1]):
            length = _widen(starts[links[i] + 1] - starts[links[i]])
            count += length
            longest = max(longest, length)
        products += count
        most += min(count, width)
        fewest += longest
        heaviest = max(heaviest, count)
    return products, most, fewest, heaviest


@inline
def _emit(out: Arrays, at: int, key: int, value: Any) -> int:
    out[0][at] = key
    out[1][at] = value
    return at + (out[1][at] != 0)  # Read back, so that an integer wraps around first.


@inline
def _fetch_ahead(left: Arrays, right: Arrays, i: int) -> None:
    links = left[1]
    first = right[0][links[min(i + ENTRIES_AHEAD, len(links) - 1)]]
    prefetch(right[1], first)
    prefetch(right[2], first)


@inline
def _sum_short(
    first: int, last: int, left: Arrays, right: Arrays, short: Arrays, base: int, out: Arrays, at: int
) -> int:
    """List the products, place each by counting the smaller ones, and add neighbours of one column."""
    (_, links, scales), (starts, columns, values), (work, products) = left, right, short
    count = 0
    for i in range(first, last):
        _fetch_ahead(left, right, i)
        scale = scales[i]
        for j in range(starts[links[i]], starts[links[i] + 1]):
            work[_TAGS, count] = (_widen(columns[j]) << SHORT_BITS) + count
            products[count] = scale * values[j]
            count += 1
    for block in range(0, count, RANK_LANES):
        lanes, below = load(work, _TAGS, block, RANK_LANES), zero_lanes(work, RANK_LANES)
        for j in range(count):
            below = plus(below, exceeds(lanes, work[_TAGS, j]))
        store(work, _RANKS, block, below)
    for j in range(count):
        work[_PLACED, work[_RANKS, j]] = work[_TAGS, j]
    tag = _widen(work[_PLACED, 0])
    column, total = tag >> SHORT_BITS, products[tag & (MAX_SHORT - 1)]
    for j in range(1, count):
        tag = _widen(work[_PLACED, j])
        if tag >> SHORT_BITS == column:
            total += products[tag & (MAX_SHORT - 1)]
        else:
            at = _emit(out, at, base + column, total)
            column, total = tag >> SHORT_BITS, products[tag & (MAX_SHORT - 1)]
    return _emit(out, at, base + column, total)


@inline
def _sum_scanning(
    first: int,
    last: int,
    left: Arrays,
    right: Arrays,
    sums: Values,
    low: int,
    high: int,
    base: int,
    out: Arrays,
    at: int,
) -> int:
    """Add into a sum for each column, and read all those from ``low`` to ``high``."""
    (_, links, scales), (starts, columns, values) = left, right
    for i in range(first, last):
        _fetch_ahead(left, right, i)
        scale = scales[i]
        for j in range(starts[links[i]], starts[links[i] + 1]):
            sums[columns[j]] += scale * values[j]
    for column in range(low, high + 1):
        at = _emit(out, at, base + column, sums[column])
        sums[column] = 0
    return at


@inline
def _sum_marking(
    first: int,
    last: int,
    left: Arrays,
    right: Arrays,
    sums: Values,
    marks: Arrays,
    base: int,
    out: Arrays,
    at: int,
) -> int:
    """Add into a sum for each column, with a bit for each used column and another for each used word of bits."""
    (_, links, scales), (starts, columns, values), (fine, coarse) = left, right, marks
    for i in range(first, last):
        _fetch_ahead(left, right, i)
        scale = scales[i]
        for j in range(starts[links[i]], starts[links[i] + 1]):
            column = _widen(columns[j])
            sums[column] += scale * values[j]
            fine[column >> 5] |= 1 << (column & 31)
            coarse[column >> 10] |= 1 << ((column >> 5) & 31)
    for group in range(len(coarse)):
        words, coarse[group] = coarse[group], 0
        while words:
            word = (group << 5) + bit_length(words & -words) - 1
            bits, fine[word] = fine[word], 0
            while bits:
                column = (word << 5) + bit_length(bits & -bits) - 1
                at = _emit(out, at, base + column, sums[column])
                sums[column] = 0
                bits &= bits - 1
            words &= words - 1
    return at


@inline
def _slot_of(column: int, held: Ints, bits: int) -> int:
    """Where a column's sum is, or belongs. A slot holds its column plus one, or zero if it is free."""
    mask = (1 << bits) - 1
    slot = ((column * _SCRAMBLE) >> (64 - bits)) & mask
    while held[slot] != 0 and held[slot] != column + 1:
        slot = (slot + 1) & mask
    return slot


@inline
def _sort_slots(slots: Ints, count: int, held: Ints) -> int:
    """Merge-sort the first ``count`` slots by their columns, using as many after them. Return where they end up."""
    source, target, length = 0, count, 1
    while length < count:
        for low in range(0, count, 2 * length):
            middle, high = min(low + length, count), min(low + 2 * length, count)
            i, j = low, middle
            for place in range(low, high):
                one, other = slots[source + i], slots[source + min(j, high - 1)]
                takes_one = (j == high) | ((i < middle) & (held[one] < held[other]))
                slots[target + place] = choose(takes_one, one, other)
                i, j = min(i + takes_one, high - 1), j + 1 - takes_one
        source, target, length = target, source, 2 * length
    return source


@inline
def _sum_hashing(
    first: int,
    last: int,
    left: Arrays,
    right: Arrays,
    sums: Values,
    table: Arrays,
    most: int,
    base: int,
    out: Arrays,
    at: int,
) -> int:
    """Add into a hash table that ``most`` columns half fill at worst, and sort the used slots."""
    (_, links, scales), (starts, columns, values), (held, slots) = left, right, table
    bits, count = bit_length(most) + 1, 0
    for i in range(first, last):
        _fetch_ahead(left, right, i)
        scale = scales[i]
        for j in range(starts[links[i]], starts[links[i] + 1]):
            column = _widen(columns[j])
            slot = _slot_of(column, held, bits)
            slots[count] = slot
            count += held[slot] == 0
            held[slot] = column + 1
            sums[slot] += scale * values[j]
    begin = _sort_slots(slots, count, held)
    for place in range(begin, begin + count):
        slot = slots[place]
        at = _emit(out, at, base + held[slot] - 1, sums[slot])
        held[slot], sums[slot] = 0, 0
    return at


@kernel(work=lambda start, stop, products, *_: 2 * products)
def multiply_rows(
    start: int,
    stop: int,
    products: int,
    left: Arrays,
    right: Arrays,
    bases: Ints,
    shift: int,
    width: int,
    short: Arrays,
    sums: Values,
    marks: Arrays | None,
    table: Arrays | None,
    keep: bool,
    out: Arrays,
) -> int:
    """Return how many cells of these rows are not zero. Unless they are to be kept, rows overwrite each other.

    Long rows use ``sums`` with either ``marks`` or ``table``; all are zero before and after.
    """
    (offsets, links, scales), (starts, columns, values) = left, right
    at = found = 0
    for row in range(start, stop):
        first, last, base = offsets[row], offsets[row + 1], bases[row] << shift
        if last - first == 1:
            _fetch_ahead(left, right, first)
            for j in range(starts[links[first]], starts[links[first] + 1]):
                at = _emit(out, at, base + columns[j], scales[first] * values[j])
        else:
            count = 0
            for i in range(first, last):
                count += _widen(starts[links[i] + 1] - starts[links[i]])
            low, high = 0, width - 1
            if marks is not None:
                if count > MAX_SHORT and width > count:
                    low, high = width, 0
                    for i in range(first, last):
                        begin, end = starts[links[i]], starts[links[i] + 1]
                        if begin < end:
                            low, high = min(low, columns[begin]), max(high, columns[end - 1])
                if high - low < MAX_SCANNED * count:
                    at, count = _sum_scanning(first, last, left, right, sums, low, high, base, out, at), 0
                elif count > MAX_SHORT:
                    at, count = _sum_marking(first, last, left, right, sums, marks, base, out, at), 0
            if table is not None:  # noqa: SIM102  Only a bare test for None is settled when compiling.
                if count > MAX_SHORT:
                    most = min(count, width, len(columns))
                    at, count = _sum_hashing(first, last, left, right, sums, table, most, base, out, at), 0
            if count:
                at = _sum_short(first, last, left, right, short, base, out, at)
        if not keep:
            found, at = found + at, 0
    return found + at
