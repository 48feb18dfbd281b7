"""The quick way through a text table: blocks of whole, regular rows, each split and encoded on a thread."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lexten.io.tables.encoding import Encoded, TextCoder, joined_items
from lexten.kernels import cells, get_num_threads, parallel_map

BLOCK_BYTES = 1 << 21  # benchmarks/tables.py
MAX_LINES_IN_CELL = 100
MAX_BLOCK_BYTES = 1 << 26

Block = tuple[list[NDArray[np.int32]], pa.Array | None]


class IrregularRows(Exception):
    """Something in the file takes a closer look: a stray quote, a short row, a lone CR, or bad UTF-8."""


def _whole_rows(read: Callable[[int], bytes], rest: bytes) -> Iterator[list[Any]]:
    """Yield the pieces of each block, which ends at a line end, and outside quotes if that is near."""
    while True:
        pieces, size = [rest], len(rest)
        while size < BLOCK_BYTES or len(pieces) == 1 or b"\n" not in pieces[-1]:
            if not (piece := read(BLOCK_BYTES)):
                yield [*pieces, b"\n"]
                return
            pieces.append(piece)
            size += len(piece)
            if size > MAX_BLOCK_BYTES:
                raise IrregularRows
        last = pieces.pop()
        cut = last.rfind(b"\n")
        quotes = sum(_count_quotes(piece) for piece in (*pieces, last)) - last.count(b'"', cut)
        for _ in range(MAX_LINES_IN_CELL):
            if quotes % 2 == 0 or (earlier := last.rfind(b"\n", 0, cut)) < 0:
                break
            quotes, cut = quotes - last.count(b'"', earlier, cut), earlier
        rest = last[cut + 1 :]
        yield [*pieces, memoryview(last)[: cut + 1]]


def _count_quotes(piece: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == cells.QUOTE)) if b'"' in piece else 0


class _Splitter:
    """One thread's coders, and the scratch space that it uses again for each block."""

    def __init__(self, delimiter: str, width: int, places: list[int], label_count: int) -> None:
        self._delimiter, self._width, self._places = ord(delimiter), width, np.array(places)
        self.coders = [TextCoder() for _ in range(label_count)]
        self.blocks: dict[int, Block] = {}
        self._data = np.empty(0, np.uint8)
        self._bounds = np.empty((2, len(places), 0), np.int32)

    def split(self, pieces: list[Any]) -> Block:
        size = sum(map(len, pieces))
        if self._data.size < size + cells.PADDING:
            self._data = np.empty(size + size // 8 + cells.PADDING, np.uint8)
            self._ends = np.empty(self._data.size, np.int32)
        data = self._data
        np.concatenate([np.frombuffer(piece, np.uint8) for piece in pieces], out=data[:size])
        data[size : size + cells.PADDING] = 0
        count, lines = cells.find_ends(data, size, self._delimiter, self._ends)
        if count == cells.IRREGULAR:
            raise IrregularRows
        if self._bounds.shape[2] < lines:
            self._bounds = np.empty((2, len(self._places), lines + lines // 8), np.int32)
        layout = self._delimiter, self._width, self._places
        rows = cells.pick_cells(data, self._ends, count, lines, *layout, *self._bounds)
        if rows == cells.IRREGULAR:
            raise IrregularRows
        starts, stops = self._bounds[:, :, :rows]
        codes = [np.empty(rows, np.int32) for _ in self.coders]
        for column, coder in enumerate(self.coders):
            coder.number(data, starts[column], stops[column], codes[column])
        if len(self._places) == len(self.coders):
            return codes, None
        joined = np.empty(int((stops[-1] - starts[-1]).sum()) + cells.PADDING, np.uint8)
        offsets = np.empty(rows + 1, np.int32)
        cells.join_cells(data, starts[-1], stops[-1], joined, offsets)
        values = pa.Array.from_buffers(pa.string(), rows, [None, pa.py_buffer(offsets), pa.py_buffer(joined)])
        return codes, _checked(values) if joined[: offsets[-1]].max(initial=0) > 127 else values


def _checked(texts: pa.Array) -> pa.Array:
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid as error:
        raise IrregularRows from error
    return texts


def read_blocks(
    read: Callable[[int], bytes],
    first: bytes,
    delimiter: str,
    width: int,
    places: list[int],
    label_count: int,
) -> tuple[list[Encoded], list[pa.Array]]:
    """Encode the label columns of some UTF-8 rows, and return the text of any last, value column."""
    source, turn, failed = enumerate(_whole_rows(read, first)), threading.Lock(), threading.Event()

    def work() -> _Splitter:
        splitter = _Splitter(delimiter, width, places, label_count)
        try:
            while not failed.is_set():
                with turn:
                    number, pieces = next(source, (0, None))
                if pieces is None:
                    break
                splitter.blocks[number] = splitter.split(pieces)
        except BaseException:
            failed.set()
            with turn:  # The file is about to close: wait for a thread that is still reading it.
                raise
        return splitter

    splitters = parallel_map(work, [()] * get_num_threads())
    owners = sorted((number, owner) for owner, splitter in enumerate(splitters) for number in splitter.blocks)
    blocks = [(owner, *splitters[owner].blocks.pop(number)) for number, owner in owners]
    columns = []
    for column in range(label_count):
        items, firsts = joined_items([splitter.coders[column] for splitter in splitters])
        codes, at = np.empty(sum(len(parts[0]) for _, parts, _ in blocks), np.int32), 0
        for owner, parts, _ in blocks:
            part = parts.pop(0)
            np.add(part, firsts[owner], out=codes[at : at + part.size])
            at += part.size
        columns.append(Encoded(codes, pc.replace_substring(_checked(items), '""', '"'), all_used=True))
    return columns, [values for _, _, values in blocks if values is not None]
