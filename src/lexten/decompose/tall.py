"""The dense steps on a factor, which has many rows and few columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.kernels import descent, parallel_map, spans
from lexten.kernels.lanes import LINE_BYTES, MAX_LINES, Matrix, aligned_empty

# benchmarks/decompose.py
MIN_ITEMS_PER_THREAD = 1 << 16
BLOCK_PRODUCTS = 1 << 17  # BLAS keeps a product this small on the calling thread; its own would fight ours.
MIN_BLOCK_ROWS = 16
CACHED_ITEMS = 1 << 16
DESCENT_ROUNDS = 4


def gram(factor: Matrix) -> Matrix:
    """``factor.T @ factor.conj()``, in double precision."""
    return sum(parallel_map(lambda start, stop: _gram(factor[start:stop]), _spans(factor)))  # type: ignore[return-value]


def multiply(tall: Matrix, square: Matrix) -> Matrix:
    """Return ``tall @ square``."""
    out, square = _like(tall), square.astype(tall.dtype, copy=False)
    parallel_map(lambda start, stop: _multiply(tall[start:stop], square, out[start:stop]), _spans(tall))
    return out


def multiply_with_gram(tall: Matrix, square: Matrix) -> tuple[Matrix, Matrix]:
    """Return ``tall @ square`` and its ``gram``, which is taken while each piece is still in cache."""
    out, square = _like(tall), square.astype(tall.dtype, copy=False)
    step = max(CACHED_ITEMS // len(square), 1)

    def share(start: int, stop: int) -> Any:
        total: Any = 0
        for first in range(start, stop, step):
            piece = slice(first, min(first + step, stop))
            _multiply(tall[piece], square, out[piece])
            total = total + _gram(out[piece])
        return total

    return out, sum(parallel_map(share, _spans(tall)))  # type: ignore[return-value]


def inner(a: Matrix, b: Matrix) -> NDArray[Any]:
    """The inner product of each pair of columns, with ``b`` conjugated."""
    return sum(  # type: ignore[return-value]
        parallel_map(lambda start, stop: _gram(a[start:stop], b[start:stop]).diagonal(), _spans(a))
    )


def descend(system: Matrix, sums: Matrix, sums_scale: Any, old: Matrix, old_scale: Any) -> Matrix:
    """Move ``old * old_scale`` toward the non-negative least-squares answer to ``x @ system = sums * sums_scale``."""
    out, dtype = _like(sums), sums.dtype
    diagonal = system.diagonal()
    idle = diagonal == 0  # Such a column has no effect. It stays, so that its component can come back.
    divisor = np.where(idle, 1, diagonal)
    steps = -system / divisor[:, None]
    np.fill_diagonal(steps, idle)
    width = MAX_LINES * LINE_BYTES // dtype.itemsize
    scaled = np.ascontiguousarray(sums), (sums_scale / divisor).astype(dtype), old, old_scale.astype(dtype)
    tasks = []
    for part in _spans(sums):
        turned = aligned_empty((2 * len(system), width), dtype)
        turned.fill(0)
        tasks.append((*part, steps.astype(dtype), DESCENT_ROUNDS, *scaled, turned, out))
    descent.descend(width).map(tasks)
    return out


def _spans(tall: Matrix) -> list[tuple[int, int]]:
    return spans(len(tall), max(MIN_ITEMS_PER_THREAD // tall.shape[1], 1))


def _like(tall: Matrix) -> Matrix:
    return aligned_empty(tall.shape, tall.dtype)


def _blocks(tall: Matrix) -> tuple[NDArray[Any], Matrix]:
    """Views of the rows as a stack of equal blocks, and of those left over."""
    rows = max(BLOCK_PRODUCTS // tall.shape[1] ** 2, MIN_BLOCK_ROWS)
    whole = len(tall) // rows * rows
    return tall[:whole].reshape(-1, rows, tall.shape[1]), tall[whole:]


def _multiply(tall: Matrix, square: Matrix, out: Matrix) -> None:
    for source, target in zip(_blocks(tall), _blocks(out), strict=True):
        if len(source):
            np.matmul(source, square, out=target)


def _gram(a: Matrix, b: Matrix | None = None) -> Matrix:
    double = np.promote_types(a.dtype, np.float64)
    (blocks, rest), (other_blocks, other_rest) = _blocks(a), _blocks((a if b is None else b).conj())
    total = (rest.T @ other_rest).astype(double, copy=False)
    if len(blocks):
        total += (blocks.mT @ other_blocks).sum(axis=0, dtype=double)
    return total
