"""Indexing inside xarray, where it is wrong or dense for an array API type and offers no hook.

xarray reindexes through a dense mask of the whole result, assigns to two lists of labels as if they were points,
and refuses true points. So the methods that do this are wrapped. They serve every other kind of array as before.
"""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from typing import Any

import numpy as np

_introduced: set[type] = set()


def introduce_to_xarray(kind: type) -> None:
    """Wrap the methods for arrays of this ``kind``, once, if xarray is loaded."""
    if kind in _introduced or not sys.modules.get("xarray"):
        return
    variable, indexing = import_module("xarray").Variable, sys.modules.get("xarray.core.indexing")
    adapter = getattr(indexing, "ArrayApiIndexingAdapter", None)
    for owner, name, wrapper in (
        (variable, "_getitem_with_mask", _masking),
        (adapter, "_oindex_set", _box_setting),
        (adapter, "_vindex_get", _pointwise),
        (adapter, "_vindex_set", _pointwise),
    ):
        if hasattr(owner, name):
            setattr(owner, name, wrapper(getattr(owner, name), kind))
    _introduced.add(kind)


def _pointwise(original: Callable[..., Any], kind: type) -> Callable[..., Any]:
    @wraps(original)
    def get_or_set(adapter: Any, indexer: Any, *value: Any) -> Any:
        if not isinstance(adapter.array, kind):
            return original(adapter, indexer, *value)
        key = indexer.tuple
        tensor: Any = adapter.array
        if value:
            return _assign_arrays_first(tensor, key, *value)
        axes = _arrays_first(key)
        return tensor.transpose(axes)[tuple([key[axis] for axis in axes])]

    return get_or_set


def _box_setting(original: Callable[..., Any], kind: type) -> Callable[..., Any]:
    @wraps(original)
    def oindex_set(adapter: Any, indexer: Any, value: Any) -> None:
        if not isinstance(adapter.array, kind):
            return original(adapter, indexer, value)
        kept = [part for part in indexer.tuple if isinstance(part, slice | np.ndarray)]
        listed = [axis for axis, part in enumerate(kept) if isinstance(part, np.ndarray)]
        if np.ndim(value):
            value = np.moveaxis(value[(None,) * (len(kept) - value.ndim)], listed, range(len(listed)))
        grids = iter(np.ix_(*[kept[axis] for axis in listed]))
        key = [next(grids) if isinstance(part, np.ndarray) else part for part in indexer.tuple]
        return _assign_arrays_first(adapter.array, key, value)

    return oindex_set


def _arrays_first(key: Sequence[Any]) -> list[int]:
    return sorted(range(len(key)), key=lambda axis: isinstance(key[axis], slice))


def _assign_arrays_first(tensor: Any, key: Sequence[Any], value: Any) -> None:
    """Assign a value whose leading dimensions are those of the index arrays, wherever these stand in ``key``."""
    axes = _arrays_first(key)
    with tensor._lock:
        moved = tensor._wrap(tensor._entries.transposed(axes))
        moved[tuple([key[axis] for axis in axes])] = value
        tensor._entries = moved._entries.transposed(np.argsort(axes).tolist())


def _masking(original: Callable[..., Any], kind: type) -> Callable[..., Any]:
    @wraps(original)
    def getitem_with_mask(variable: Any, key: Any, *fill: Any, **options: Any) -> Any:
        data = variable._data
        if isinstance(getattr(data, "_meta", data), kind) and variable.size and _is_outer(key, variable.ndim):
            return _take_or_fill(variable, key, *fill, *options.values())
        return original(variable, key, *fill, **options)

    return getitem_with_mask


def _is_outer(key: Any, ndim: int) -> bool:
    parts = key if isinstance(key, tuple) else ()
    return len(parts) == ndim and all(
        isinstance(part, slice) or (isinstance(part, np.ndarray) and part.ndim == 1) for part in parts
    )


def _take_or_fill(variable: Any, key: tuple[Any, ...], *fill: Any) -> Any:
    """Index, with -1 standing for a new label. Each dimension that has one gets a mask of its own length."""
    found = {
        dim: part != -1
        for dim, part in zip(variable.dims, key, strict=True)
        if isinstance(part, np.ndarray) and (part == -1).any()
    }
    data = variable.data
    if hasattr(data, "fill_value"):  # An empty last slice, so that -1 copies no entries.
        widths = [(0, int(dim in found)) for dim in variable.dims]
        data = np.pad(data, widths, constant_values=data.fill_value)
    taken = variable._replace(data=data)[key]
    for dim, mask in found.items():
        taken = taken._replace(data=taken.where(type(variable)(dim, mask), *fill).data)
    return taken
