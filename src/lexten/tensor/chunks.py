"""What Dask must know of a tensor to use it as a chunk. Nothing here runs until the program has loaded Dask."""

import math
import sys
from importlib import import_module
from typing import Any

import numpy as np

from lexten.entries.layout import as_axes

_introduced: set[type] = set()


def is_dask_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def introduce_to_dask(kind: type, *, load: bool = False) -> bool:
    """Register ``kind`` with ``dask.array``, if that is loaded or ``load`` is set. True if that is new.

    Dask has no entry point for chunk types, and each process needs its own registration. So a tensor calls this
    when it is made, when it meets a Dask array, and when Dask names or measures it.
    """
    if kind in _introduced or not (load or sys.modules.get("dask.array")):
        return False
    import_module("dask.array").register_chunk_type(kind)
    dispatch = import_module("dask.array.dispatch")
    dispatch.numel_lookup.register(kind, _cell_counts)
    dispatch.tensordot_lookup.register(kind, _tensordot)
    _introduced.add(kind)
    return True


def _cell_counts(chunk: Any, axis: Any = None, keepdims: bool = False, dtype: Any = np.float64) -> Any:
    """The divisor of a mean. Dask's own is a dense array, as large as the dense result."""
    axes = range(chunk.ndim) if axis is None else as_axes(axis, chunk.ndim)
    shape = [1 if dim in axes else n for dim, n in enumerate(chunk.shape) if keepdims or dim not in axes]
    return np.full_like(chunk, math.prod(chunk.shape[dim] for dim in axes), dtype, shape=tuple(shape))


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Sparse whatever the operands: there is one product for each chunk, and Dask holds many at once."""
    return sys.modules["lexten"].tensordot(a, b, axes, return_type="sparse")
