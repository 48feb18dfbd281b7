"""A column as its items and a code for each row."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lexten.io.arrow import to_arrow, to_numpy
from lexten.kernels import cells, parallel_map, spans

MIN_ROWS_TO_COMPILE = 1 << 14  # Below this, Arrow's own encoder is done before Numba could be loaded.
SLOTS_PER_TEXT = 4

_SEED = int.from_bytes(os.urandom(7))  # No file can be made to collide. Codes do not depend on it.


class Encoded(NamedTuple):
    """Row ``n`` holds ``items[codes[n]]``. Items are in no order, and may be null or repeated."""

    codes: NDArray[Any]
    items: pa.Array
    all_used: bool = False
    ordered: bool = False  # The items are categories in the order that their owner gave them.


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def text_buffers(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """View the bytes and the offsets of an array of plain or large strings."""
    _, offsets, data = texts.buffers()
    kind = np.dtype(np.int64 if pa.types.is_large_string(texts.type) else np.int32)
    if not len(texts):
        return np.empty(0, np.uint8), np.zeros(1, kind)
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(
        offsets, kind, len(texts) + 1, texts.offset * kind.itemsize
    )


class TextCoder:
    """Numbers texts in order of first sight, for one thread. It is several times as quick as Arrow's encoder."""

    def __init__(self) -> None:
        self._clear(1 << 10, 1 << 14)

    def _clear(self, room: int, size: int) -> None:
        self.count = 0
        self._slots = np.full(SLOTS_PER_TEXT * room, -1, np.int32)
        self._keys = np.zeros((room, 4), np.int64)
        self._texts = np.empty(size, np.uint8)

    def number(
        self, data: NDArray[np.uint8], starts: NDArray[Any], stops: NDArray[Any], out: NDArray[Any]
    ) -> None:
        """Write the code of each cell to ``out``."""
        row = 0
        while True:
            tables = self._slots, self._keys, self._texts
            row, self.count = cells.number_texts(row, data, starts, stops, out, _SEED, *tables, self.count)
            if row == len(starts):
                return
            texts, offsets = self._texts, self._keys[: self.count + 1, 3].copy()
            needed = int(offsets[-1]) + int(stops[row] - starts[row])
            if self.count + 1 < len(self._keys):
                self._texts = np.resize(texts, 2 * needed)
            else:
                self._clear(4 * len(self._keys), 4 * needed)
                offsets = offsets.astype(starts.dtype if needed < 2**31 else np.int64)  # One compiled form.
                self.number(texts, offsets[:-1], offsets[1:], np.empty(len(offsets) - 1, np.int32))

    def items(self) -> pa.Array:
        """Return the texts by code. Nothing has checked that they are UTF-8."""
        buffers = [None, pa.py_buffer(self._keys[: self.count + 1, 3].copy()), pa.py_buffer(self._texts)]
        return pa.Array.from_buffers(pa.large_string(), self.count, buffers)


def joined_items(coders: Sequence[TextCoder]) -> tuple[pa.Array, list[int]]:
    """Return the items of several coders end to end, and where each coder's items start."""
    firsts = np.cumsum([0, *(coder.count for coder in coders)]).tolist()
    return pa.concat_arrays([coder.items() for coder in coders]), firsts


def _encode_text(column: pa.ChunkedArray) -> Encoded:
    codes, parts = np.empty(len(column), np.int32), spans(len(column))

    def number(start: int, stop: int) -> TextCoder:
        coder = TextCoder()
        for chunk in column[start:stop].chunks:
            data, offsets = text_buffers(chunk)
            coder.number(data, offsets[:-1], offsets[1:], codes[start : start + len(chunk)])
            start += len(chunk)
        return coder

    items, firsts = joined_items(parallel_map(number, parts))
    for (start, stop), first in zip(parts[1:], firsts[1:], strict=False):
        codes[start:stop] += first
    if not column.null_count:
        return Encoded(codes, items, all_used=True)
    codes[column.is_null().to_numpy()] = len(items)
    return Encoded(codes, pa.concat_arrays([items, pa.nulls(1, items.type)]))


def _encode_close_integers(column: pa.ChunkedArray) -> Encoded | None:
    """Integers and dates in a short range are their own codes."""
    numbers = to_numpy(column.cast(pa.int32()) if pa.types.is_date32(column.type) else column)
    least = numbers.min()
    span = int(numbers.max()) - int(least) + 1
    if span > min(len(column), np.iinfo(numbers.dtype).max, 2**31 - 1):
        return None
    items = to_arrow(np.arange(span, dtype=numbers.dtype) + least).cast(column.type)
    codes = np.subtract(numbers, least, out=np.empty(numbers.size, np.int32), casting="unsafe")
    return Encoded(codes, items)


def encode(column: pa.ChunkedArray) -> Encoded:
    """Find the items of a column."""
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    kind = column.type
    if is_text(kind) and len(column) >= MIN_ROWS_TO_COMPILE:
        return _encode_text(column)
    whole = pa.types.is_integer(kind) or pa.types.is_date32(kind)
    if whole and len(column) and not column.null_count and (encoded := _encode_close_integers(column)):
        return encoded
    if not pa.types.is_dictionary(kind):
        column = pc.dictionary_encode(column)
    elif column.num_chunks > 1:  # Narrow codes might not reach the end of the joint dictionary.
        items = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        column = column.cast(pa.dictionary(pa.int32(), items)).unify_dictionaries()
    if not len(column):
        return Encoded(np.empty(0, np.int32), pa.array([], column.type.value_type))
    items = column.chunks[-1].dictionary
    codes = pa.chunked_array([chunk.indices for chunk in column.chunks]).cast(pa.int32())
    if codes.null_count:
        codes = codes.fill_null(len(items))
        items = pa.concat_arrays([items, pa.nulls(1, items.type)])
    if not pa.types.is_dictionary(kind):
        return Encoded(to_numpy(codes), items, all_used=True)
    if (numbers := to_numpy(codes)).view(np.uint32).max() >= len(items):  # Kernels trust their codes.
        raise ValueError("from_table: a column of categories has a code that stands for none of them")
    return Encoded(numbers, items, ordered=kind.ordered)
