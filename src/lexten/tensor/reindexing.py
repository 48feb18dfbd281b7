"""Reindexing inside xarray, in time and memory that follow the entries.

xarray marks new labels with a dense mask of the whole result, and offers no hook there. So the one method behind
``reindex``, outer joins and ``unstack`` is wrapped. It serves every other kind of array as before.
"""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

_introduced: set[type] = set()


def introduce_to_xarray(kind: type) -> None:
    """Wrap the method for arrays of this ``kind``, once, if xarray is loaded."""
    if kind in _introduced or "xarray" not in sys.modules:
        return
    if variable := getattr(sys.modules["xarray"], "Variable", None):  # It is absent while xarray loads.
        _introduced.add(kind)
        if hasattr(variable, "_getitem_with_mask"):
            variable._getitem_with_mask = _wrapped(variable._getitem_with_mask, kind)


def _wrapped(original: Callable[..., Any], kind: type) -> Callable[..., Any]:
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
