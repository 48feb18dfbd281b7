"""The array API's linear algebra, as far as it needs no decomposition."""

import operator
from typing import Any

import numpy as np

from lexten.entries.layout import as_axes
from lexten.tensor import SparseTensor, as_tensor
from lexten.tensor.dispatch import implements
from lexten.tensor.functions import indexing, products, rearrange
from lexten.tensor.functions.creation import eye
from lexten.tensor.functions.products import matmul, tensordot, vecdot
from lexten.tensor.functions.rearrange import matrix_transpose

__all__ = [
    "cross",
    "diagonal",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

implements(np.linalg.matrix_transpose)(matrix_transpose)


@implements(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: int = -1, return_type: Any = None) -> Any:
    """The cross products of the vectors of length 3 along ``axis``."""
    return products.cross(x1, x2, axis=axis, return_type=return_type)


@implements(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    """The diagonals of the matrices in the last two axes."""
    return indexing.diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None, return_type: Any = None) -> Any:
    """The sums of the diagonals of the matrices in the last two axes."""
    return products.trace(x, offset, -2, -1, dtype, return_type=return_type)


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /, *, return_type: Any = None) -> Any:
    """The outer product of two vectors."""
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError(f"linalg.outer takes two vectors, not shapes {np.shape(x1)} and {np.shape(x2)}")
    return products.outer(x1, x2, return_type=return_type)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None, return_type: Any = None) -> Any:
    """The product of a chain of matrices, in the cheapest sequence. The first and the last may be vectors."""
    if len(arrays := list(arrays)) < 2:
        raise ValueError(f"multi_dot needs at least two arrays, not {len(arrays)}")
    indices = [[at, at + 1] for at in range(len(arrays))]
    indices[0], indices[-1] = indices[0][-np.ndim(arrays[0]) :], indices[-1][: np.ndim(arrays[-1])]
    shapes = [each.shape if hasattr(each, "shape") else np.shape(each) for each in arrays]
    for at in range(len(arrays) - 1):
        if shapes[at][-1:] != shapes[at + 1][:1]:
            raise ValueError(
                f"multi_dot: arrays {at} and {at + 1} do not chain: {shapes[at]} and {shapes[at + 1]}"
            )
    arguments = [part for pair in zip(arrays, indices, strict=True) for part in pair]
    ends = [index for index in (0, len(arrays)) if index in indices[0] + indices[-1]]
    return products.einsum(*arguments, ends, out=out, return_type=return_type)


@implements(np.linalg.matrix_power)
def matrix_power(x: Any, n: int, /) -> SparseTensor:
    """Multiply each square matrix in the last two axes by itself, ``n`` times in all.

    >>> matrix_power(SparseTensor([[0, 0, 1], [0, 1, 0]], [1, 1, 1]), 10).todense()
    array([[89, 55],
           [55, 34]])
    """
    x, n = as_tensor(x), operator.index(n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise np.linalg.LinAlgError(
            f"matrix_power needs square matrices in the last two axes, not shape {x.shape}"
        )
    if n < 0:
        raise ValueError(
            f"matrix_power: the power {n} needs an inverse, which is dense; use scipy.sparse.linalg"
        )
    if n == 0:
        return rearrange.broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape)
    power = x.copy()
    for bit in bin(n)[3:]:
        power = power @ power
        power = power @ x if bit == "1" else power
    return power


def _magnitudes(x: Any) -> SparseTensor:
    x = as_tensor(x)
    return abs(x.astype(np.float64) if x.dtype.kind in "biu" else x)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> SparseTensor:
    """The ``ord``-norm over one axis, several, or all.

    >>> float(vector_norm(SparseTensor([[1, 7]], [3, -4], shape=(10**12,))))
    5.0
    """
    if isinstance(ord, str):
        raise ValueError(f"{ord!r} is not the order of a vector norm")
    sizes, over = _magnitudes(x), {"axis": axis, "keepdims": keepdims}
    if ord == np.inf:
        return sizes.max(initial=0, **over)
    if ord == -np.inf:
        return sizes.min(**over)
    if ord == 0:
        return (sizes != 0).sum(dtype=sizes.dtype, **over)
    if ord == 1:
        return sizes.sum(**over)
    power = 2.0 if ord is None else float(ord)
    with np.errstate(divide="ignore"):
        return (sizes**power).sum(**over) ** (1 / power)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> SparseTensor:
    """The Frobenius norm, or that of order 1, -1, inf or -inf, of each matrix in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> SparseTensor:
    """NumPy's ``norm``: of vectors along one axis, of matrices over two, or by default of all cells."""
    x = as_tensor(x)
    axes = tuple(range(x.ndim)) if axis is None else as_axes(axis, x.ndim)
    frobenius = len(axes) == 2 and ord in (None, "fro", "f")
    if frobenius or len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if frobenius else ord)
    if len(axes) != 2:
        raise ValueError(f"a norm of order {ord!r} is over one axis or two, not {len(axes)}")
    if ord in (2, -2, "nuc"):
        raise NotImplementedError(
            f"the matrix norm of order {ord!r} needs singular values; "
            "use scipy.sparse.linalg.svds(lexten.aslinearoperator(x))"
        )
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"{ord!r} is not the order of a matrix norm")
    sums = _magnitudes(x).sum(axis=axes[abs(ord) != 1], keepdims=True)
    over = {"axis": axes, "keepdims": keepdims}
    return sums.max(initial=0, **over) if ord > 0 else sums.min(**over)
