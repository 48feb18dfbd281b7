"""Refusing a result that cannot fit, before any of it is allocated."""

import sys
from pathlib import Path

ALWAYS_ALLOWED_BYTES = 1 << 27  # Below this, asking the system costs more than it can save.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def format_bytes(count: float) -> str:
    """Write a size for people to read.

    >>> format_bytes(3 * 2**29), format_bytes(12)
    ('1.5 GiB', '12 B')
    """
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count = min(count, 1e300) / 1024
    return f"{count:.3g} EiB"


def available_bytes() -> int:
    """What this process may still allocate: free memory, within its own and its container's limits."""
    import psutil

    available = psutil.virtual_memory().available + psutil.swap_memory().free
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        address_space = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space != psutil.RLIM_INFINITY:
            available = min(available, address_space - used.vms)
        if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
            available = min(available, int(limit) - used.rss)
    return max(available, 0)


def require_memory(nbytes: int, what: str, way_out: str) -> None:
    """Raise MemoryError, with the size and the way out, unless ``nbytes`` can be had."""
    if nbytes > ALWAYS_ALLOWED_BYTES and nbytes > (available := available_bytes()):
        raise MemoryError(
            f"{what} needs {format_bytes(nbytes)}, but {format_bytes(available)} is available; {way_out}"
        )
