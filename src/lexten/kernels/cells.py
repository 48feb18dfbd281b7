"""Loops over the cells of a table. Text cell ``i`` is the bytes ``data[starts[i]:stops[i]]``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.kernels.byte_ops import Bytes, count_bits, load_word, lowest_bit, match_bytes, store_word
from lexten.kernels.markers import inline
from lexten.kernels.primitives import prefetch
from lexten.kernels.runtime import kernel

Ints = NDArray[Any]

PADDING = 64
IRREGULAR = -1
MAX_CACHED_SLOTS = 1 << 16  # A larger hash table is fetched AHEAD of its use. benchmarks/tables.py
AHEAD = 8
TAB, NEWLINE, RETURN, SPACE, QUOTE = b'\t\n\r "'
_ODD = 0x2545F4914F6CDD1D


@kernel(work=lambda data, size, *_: size)
def find_ends(data: Bytes, size: int, delimiter: int, ends: Ints) -> tuple[int, int]:
    """List where each cell ends. Return the numbers of cells and lines, or IRREGULAR for a stray quote or CR.

    Trusts: the last byte is a newline, and PADDING zeros follow; ``ends`` has room for ``size + PADDING``.
    """
    cells = lines = 0
    was_inside = was_return = was_closed = wrong = np.int64(0)
    may_open = np.int64(1)
    for at in range(0, size, 64):
        quotes, returns = match_bytes(data, at, QUOTE), match_bytes(data, at, RETURN)
        newlines = match_bytes(data, at, NEWLINE)
        marks = match_bytes(data, at, delimiter) | newlines
        wrong |= ((returns << 1) | was_return) & ~newlines
        was_return = (returns >> 63) & 1
        if quotes | was_inside | was_closed:
            inside = (
                quotes  # Becomes the running parity, which covers an opening quote but not a closing one.
            )
            for step in range(6):
                inside ^= inside << (1 << step)
            inside ^= was_inside
            marks &= ~inside
            closing = quotes & ~inside
            wrong |= quotes & inside & ~(((marks | closing) << 1) | may_open)
            wrong |= ((closing << 1) | was_closed) & ~(marks | quotes | returns)
            wrong |= returns & inside
            was_inside, was_closed = inside >> 63, (closing >> 63) & 1
        may_open = ((marks >> 63) & 1) | was_closed
        lines += count_bits(marks & newlines)
        stop = cells + count_bits(marks)
        while cells < stop:
            for step in range(8):  # Writing too many costs less than mispredicting how many there are.
                ends[cells + step] = at + lowest_bit(marks)
                marks &= marks - 1
            cells += 8
        cells = stop
    return (IRREGULAR, 0) if wrong | was_inside else (cells, lines)


@inline
def _first_written(data: Bytes, at: int, delimiter: int) -> tuple[int, bool]:
    """Skip what a blank row may hold. Return the next position, and whether a quote was skipped."""
    quoted = False
    while (
        data[at] == delimiter
        or data[at] == SPACE
        or data[at] == QUOTE
        or data[at] == TAB
        or data[at] == RETURN
    ):
        quoted = quoted or data[at] == QUOTE
        at += 1
    return at, quoted


@kernel(work=lambda data, ends, cells, *_: 4 * cells)
def pick_cells(
    data: Bytes,
    ends: Ints,
    cells: int,
    lines: int,
    delimiter: int,
    width: int,
    places: Ints,
    starts: Ints,
    stops: Ints,
) -> int:
    """Give the bounds, without quotes, of the cells at ``places`` in each row that is not blank.

    Return the number of rows, or IRREGULAR unless each has ``width`` cells. Trusts: room for ``lines`` rows.
    """
    cell = rows = begin = 0
    while cell < cells:
        lines -= 1
        written, quoted = _first_written(data, begin, delimiter)
        if data[written] == NEWLINE:
            if quoted:
                return IRREGULAR
            while ends[cell] < written:
                cell += 1
            cell += 1
        elif cell + width > cells or data[ends[cell + width - 1]] != NEWLINE:
            return IRREGULAR
        else:
            for column in range(len(places)):
                place = places[column]
                start = ends[cell + place - 1] + 1 if place else begin
                stop = np.int64(ends[cell + place])
                stop -= stop > start and data[stop - 1] == RETURN
                in_quotes = np.int64(data[start] == QUOTE)
                starts[column, rows], stops[column, rows] = start + in_quotes, stop - in_quotes
            cell += width
            rows += 1
        begin = ends[cell - 1] + 1
    return IRREGULAR if lines else rows  # Lines are left over if short ones made up a row together.


@kernel(work=lambda data, starts, *_: 4 * len(starts))
def join_cells(data: Bytes, starts: Ints, stops: Ints, joined: Bytes, offsets: Ints) -> None:
    """Copy cells end to end. Trusts: PADDING bytes may be read after the last, and written after their copy."""
    at = offsets[0] = np.int64(0)
    for i in range(len(starts)):
        start, length = np.int64(starts[i]), np.int64(stops[i] - starts[i])
        store_word(joined, at, load_word(data, start))
        for step in range(8, length, 8):
            store_word(joined, at + step, load_word(data, start + step))
        at += length
        offsets[i + 1] = at


@inline
def _short_word(data: Bytes, at: int, length: Any) -> Any:
    return load_word(data, at) & ~(np.int64(-1) << (8 * length))


@inline
def _word(data: Bytes, at: Any, length: Any) -> Any:
    """The ``length`` bytes from ``at``, but at least none and at most eight, as an int64."""
    if at + 8 <= len(data):
        bits = 4 * min(max(length, 0), 8)  # Shifted twice, as a shift by 64 is undefined.
        return load_word(data, at) & ~((np.int64(-1) << bits) << bits)
    word = np.int64(0)
    for n in range(min(length, 8)):
        word |= np.int64(data[at + n]) << (8 * n)
    return word


@inline
def _mix(state: Any, word: Any) -> Any:
    state = (state ^ word) * _ODD
    return state ^ ((state >> 32) & 0xFFFFFFFF)


@inline
def _hash(data: Bytes, start: Any, length: Any, seed: int) -> tuple[Any, Any, Any]:
    """The first two words of a cell, and its hash."""
    first, second = _word(data, start, length), np.int64(0)
    state = _mix(seed, first)
    if length > 8:
        second = _word(data, start + 8, length - 8)
        state = _mix(state + length, second)
        step = 16
        while step < length:
            state = _mix(state, _word(data, start + step, length - step))
            step += 8
    return first, second, state * _ODD


@inline
def _same_tail(data: Bytes, start: Any, texts: Bytes, offset: int, length: Any) -> bool:
    differs = load_word(data, start + length - 8) ^ load_word(texts, offset + length - 8)
    for step in range(16, length - 8, 8):
        differs |= load_word(data, start + step) ^ load_word(texts, offset + step)
    return differs == 0


@kernel(work=lambda row, data, starts, *_: 12 * (len(starts) - row))
def number_texts(
    row: int,
    data: Bytes,
    starts: Ints,
    stops: Ints,
    codes: Ints,
    seed: int,
    slots: Ints,
    keys: Ints,
    texts: Bytes,
    count: int,
) -> tuple[int, int]:
    """From ``row`` on, give equal cells equal codes, in order of first sight, until there is no room for more.

    Code ``c`` has ``keys[c]``: its first two words, its length, and its offset in ``texts``. ``slots`` is a hash
    table of codes, or -1; its size is a power of two above ``len(keys)``. Returns the next row and code.
    """
    mask = len(slots) - 1
    shift = 64 - count_bits(mask)  # Only the top bits of a product depend on every bit of its factors.
    cached, i = len(slots) <= MAX_CACHED_SLOTS, row
    while i < len(starts):
        # Short cells that were seen before are most of the work, and get a loop that does nothing else.
        while cached and i < len(starts) and stops[i] - starts[i] < 8 and starts[i] < len(data) - 8:
            length = np.int64(stops[i] - starts[i])
            first = _short_word(data, starts[i], length)
            code = slots[(_mix(seed, first) * _ODD >> shift) & mask]
            if code < 0 or keys[code, 0] != first or keys[code, 2] != length:
                break
            codes[i] = code
            i += 1
        if i == len(starts):
            break
        start, length = np.int64(starts[i]), np.int64(stops[i] - starts[i])
        first, second, state = _hash(data, start, length, seed)
        slot = (state >> shift) & mask
        if not cached and i + 2 * AHEAD < len(starts):
            far, near = i + 2 * AHEAD, i + AHEAD
            prefetch(slots, (_hash(data, starts[far], stops[far] - starts[far], seed)[2] >> shift) & mask)
            code = slots[(_hash(data, starts[near], stops[near] - starts[near], seed)[2] >> shift) & mask]
            prefetch(keys, 4 * code)
        while True:
            code = slots[slot]
            if code < 0:
                offset = keys[count, 3]
                if count + 1 == len(keys) or offset + length > len(texts):
                    return i, count
                for n in range(length):
                    texts[offset + n] = data[start + n]
                keys[count, 0], keys[count, 1], keys[count, 2] = first, second, length
                keys[count + 1, 3] = offset + length
                codes[i] = slots[slot] = count
                count += 1
                break
            alike = (keys[code, 0] == first) & (keys[code, 1] == second) & (keys[code, 2] == length)
            if alike and (length <= 16 or _same_tail(data, start, texts, keys[code, 3], length)):
                codes[i] = code
                break
            slot = (slot + 1) & mask
        i += 1
    return len(starts), count


@kernel(work=lambda start, stop, *_: stop - start)
def look_up(start: int, stop: int, codes: Ints, lookup: Ints, out: Ints) -> None:
    """``take``, which would first copy the codes to 64 bits. Trusts that they are in bounds."""
    for i in range(start, stop):
        out[i] = lookup[codes[i]]


@kernel(work=lambda codes, used: len(codes))
def mark_used(codes: Ints, used: NDArray[np.bool_]) -> None:
    for i in range(len(codes)):
        used[codes[i]] = True
