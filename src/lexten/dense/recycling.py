"""Memory for large results, reusing the block of the one that died last.

The system zeroes each new page at its first write, and a virtual machine may stall for it. A loop of copies
pays that once. One block is kept at most, and the system may take its pages back whenever it wants them.
"""

import mmap
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from lexten.dense.buffers import aligned_bytes
from lexten.kernels.tile_ops import Bytes

MIN_RECYCLED_BYTES = 1 << 25  # Below this, malloc reuses blocks itself.
MAX_RECYCLED_BYTES = 1 << 28
HUGE_PAGE_BYTES = 1 << 21

_CAN_RECYCLE = hasattr(mmap, "MADV_FREE") and hasattr(mmap, "MADV_HUGEPAGE")
_spare: deque[mmap.mmap] = deque(maxlen=1)  # Its append and pop are atomic.


def result_bytes(count: int) -> Bytes:
    """Unset, aligned bytes that the caller overwrites in full."""
    if not (_CAN_RECYCLE and MIN_RECYCLED_BYTES <= count <= MAX_RECYCLED_BYTES):
        return aligned_bytes(count)
    block = _take(count + -count % HUGE_PAGE_BYTES)
    # Every view of this array keeps it alive, so the block is out of reach when it dies.
    owner: Bytes = np.frombuffer(block, np.uint8, count)
    weakref.finalize(owner, _give_back, block).atexit = False
    return owner


def _take(size: int) -> mmap.mmap:
    with suppress(IndexError):
        if len(block := _spare.pop()) == size:
            return block
        del block
    try:
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size} bytes: {error.strerror}") from error
    with suppress(OSError):  # A kernel may be built without huge pages.
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _give_back(block: mmap.mmap) -> None:
    with suppress(OSError):  # Locked pages cannot be offered back, so they are not kept.
        block.madvise(mmap.MADV_FREE)
        _spare.append(block)
