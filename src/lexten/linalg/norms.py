"""Norms of vectors and matrices."""

from typing import Any

import numpy as np

from lexten.entries.layout import as_axes
from lexten.linalg.decompositions import svdvals
from lexten.tensor import SparseTensor, as_tensor
from lexten.tensor.dispatch import implements
from lexten.tensor.functions import rearrange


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
    """The norm of each matrix in the last two axes. The orders 2, -2 and "nuc" use ``svdvals``."""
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
        singular = svdvals(rearrange.moveaxis(x, axes, (-2, -1)))
        found = vector_norm(singular, axis=-1, ord=1 if ord == "nuc" else ord * np.inf)
        return rearrange.expand_dims(found, axis=axes) if keepdims else found
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"{ord!r} is not the order of a matrix norm")
    sums = _magnitudes(x).sum(axis=axes[abs(ord) != 1], keepdims=True)
    over = {"axis": axes, "keepdims": keepdims}
    return sums.max(initial=0, **over) if ord > 0 else sums.min(**over)
