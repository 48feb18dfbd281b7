"""The forms that the products take in the array API's ``linalg``."""

import operator
from typing import Any

import numpy as np

from lexten.linalg.decompositions import inv
from lexten.tensor import SparseTensor, as_tensor
from lexten.tensor.dispatch import implements
from lexten.tensor.functions import indexing, products, rearrange
from lexten.tensor.functions.creation import eye

implements(np.linalg.matrix_transpose)(rearrange.matrix_transpose)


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
    """Multiply each square matrix in the last two axes by itself, ``n`` times in all. Below 0, it uses ``inv``.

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
        x, n = inv(x), -n
    if n == 0:
        return rearrange.broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape)
    power = x.copy()
    for bit in bin(n)[3:]:
        power = power @ power
        power = power @ x if bit == "1" else power
    return power
