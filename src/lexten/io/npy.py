"""Arrays in NumPy's .npy form, read a piece at a time, with no trust in their size and no unpickling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from lexten.io.columns import Column, GrowingColumn
from lexten.io.errors import FormatError

PIECE_BYTES = 1 << 20
MAX_EMPTY_ROWS = 1 << 16


@dataclass(frozen=True)
class StoredArray:
    """An array whose header has been read, and whose items come next in ``stream``."""

    name: str
    stream: IO[bytes]
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @classmethod
    def open(cls, name: str, stream: IO[bytes]) -> "StoredArray":
        is_first_version = npy_format.read_magic(stream) == (1, 0)
        read_header = (
            npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
        )
        array = cls(name, stream, *read_header(stream))
        if array.dtype.hasobject:
            raise FormatError(f"{name!r} holds pickled Python objects, which are never loaded")
        # No bytes bear out these shapes, yet a list made from one would have an item for each row.
        rows = math.prod(takewhile(bool, array.shape)) if 0 in array.shape else 0
        if not array.dtype.itemsize or min(array.shape, default=0) < 0 or rows > MAX_EMPTY_ROWS:
            raise FormatError(f"{name!r} cannot have the shape {array.shape} and the type {array.dtype}")
        return array

    def pieces(self, count: int, multiple: int = 1) -> Iterator[Column]:
        """Yield the next ``count`` items, in pieces whose lengths are multiples of ``multiple``."""
        step = max(PIECE_BYTES // (self.dtype.itemsize * multiple), 1) * multiple
        for start in range(0, count, step):
            wanted = min(step, count - start) * self.dtype.itemsize
            if len(data := self.stream.read(wanted)) < wanted:
                raise FormatError(f"{self.name!r} is cut short: its header promises the shape {self.shape}")
            yield np.frombuffer(data, self.dtype)

    def read(self) -> Column:
        """Return the whole array."""
        items = GrowingColumn(self.dtype)
        for piece in self.pieces(math.prod(self.shape)):
            items.extend([piece])
        return items.finish().reshape(self.shape, order="F" if self.fortran_order else "C")


def write_header(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Start a row-major array, whose bytes the caller then writes."""
    header = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(stream, header)
