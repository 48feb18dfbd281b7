"""A check of HDF5's global heaps, which hold text attributes and have no checksum.

The HDF5 library steps through a heap by the sizes of its objects, and loops for ever if a step is zero.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from lexten.io.errors import FormatError

SIGNATURE = b"GCOL"
HEADER_BYTES = 16  # Of a heap, and of each object in it. Both have their size from byte 8.


class HeapCheckedFile:
    """A file for h5py to read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file: Any = file
        self._size_bytes = 0
        self.read, self.seek, self.tell = file.read, file.seek, file.tell

    @contextmanager
    def checking(self, size_bytes: int) -> Iterator[None]:
        """Check each heap that is read in this block. Elsewhere, an array could look like one."""
        self._size_bytes = size_bytes
        try:
            yield
        finally:
            self._size_bytes = 0

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = self._file.readinto(buffer)
        if self._size_bytes and bytes(buffer[: len(SIGNATURE)]) == SIGNATURE:
            self._check_heap(start)
            self.seek(start + count)
        return count

    def _header(self, at: int) -> tuple[bytes, int]:
        self.seek(at)
        header = self.read(HEADER_BYTES)
        return header[:2], int.from_bytes(header[8 : 8 + self._size_bytes], "little")

    def _check_heap(self, start: int) -> None:
        at, end = start + HEADER_BYTES, start + self._header(start)[1]
        while at + HEADER_BYTES <= end:
            index, size = self._header(at)
            # Index 0 is the free space, whose size includes its header.
            step = HEADER_BYTES + -(-size // 8) * 8 if any(index) else size
            if not 0 < step <= end - at:
                raise FormatError(f"this HDF5 file is damaged: its heap of text breaks off at byte {at}")
            at += step
