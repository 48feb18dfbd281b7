"""What Dask must know of a tensor to use it as a chunk. Nothing here runs until the program has loaded Dask."""

import math
import sys
from collections.abc import Sequence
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
    dispatch.nannumel_lookup.register(kind, _known_cell_counts)
    dispatch.concatenate_lookup.register(kind, _concatenate)
    dispatch.percentile_lookup.register(kind, _percentiles)
    dispatch.tensordot_lookup.register(kind, _tensordot)
    _introduced.add(kind)
    return True


def _cell_counts(chunk: Any, axis: Any = None, keepdims: bool = False, dtype: Any = np.float64) -> Any:
    """The divisor of a mean, as one cell that broadcasts. Dask's own is as large as the dense result."""
    axes = range(chunk.ndim) if axis is None else as_axes(axis, chunk.ndim)
    ndim = chunk.ndim if keepdims else chunk.ndim - len(axes)
    return np.full_like(chunk, math.prod(chunk.shape[dim] for dim in axes), dtype, shape=(1,) * ndim)


def _known_cell_counts(chunk: Any, **options: Any) -> Any:
    """The divisor of a mean that skips NaN."""
    known = ~np.isnan(chunk)
    return _cell_counts(chunk, **options) if known.fill_value and not known.nnz else np.sum(known, **options)


def _concatenate(chunks: Sequence[Any], axis: int = 0) -> Any:
    """Join chunks, of which some may be counts that have yet to broadcast."""
    if len(chunks) == 1:
        return chunks[0]
    shapes = [(*chunk.shape[:axis], 1, *chunk.shape[axis:][1:]) for chunk in chunks]
    if len(set(shapes)) > 1 and len(whole := set(shapes) - {(1,) * len(shapes[0])}) == 1:
        (common,) = whole
        chunks = [
            np.broadcast_to(chunk, (*common[:axis], chunk.shape[axis], *common[axis:][1:]))
            for chunk in chunks
        ]
    return np.concatenate(chunks, axis)


def _percentiles(chunk: Any, q: Any, method: Any = "linear") -> tuple[Any, int]:
    found: Any = np.percentile(chunk, list(q), method=method) if len(chunk) else None
    return None if found is None else found.todense(), len(chunk)


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Sparse whatever the operands: there is one product for each chunk, and Dask holds many at once."""
    return sys.modules["lexten"].tensordot(a, b, axes, return_type="sparse")
