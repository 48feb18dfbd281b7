"""pydata/sparse's other class names. Each builds a ``SparseTensor`` in the matching order."""

import math
from typing import Any

import numpy as np

from lexten import entries as storage
from lexten.entries.compressed import from_compressed
from lexten.entries.layout import as_axes, as_shape
from lexten.tensor.core import SparseTensor, as_tensor, wrap
from lexten.tensor.operands import as_operand

__all__ = ["COO", "DOK", "GCXS", "SparseArray", "SparseFutureWarning", "asCOO", "as_coo"]

COO = SparseArray = SparseTensor


class SparseFutureWarning(FutureWarning):
    """Never issued. It exists so that programs which filter it keep running."""


class _OneClass(type):
    """Lets a name stand for ``SparseTensor`` in ``isinstance`` and as the owner of its methods."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, SparseTensor)

    def __getattr__(cls, name: str) -> Any:
        return getattr(SparseTensor, name)


class _Builder(metaclass=_OneClass):
    """The class methods that pydata/sparse has on each format."""

    @classmethod
    def from_coo(cls, x: Any, compressed_axes: Any = None, idx_dtype: Any = None) -> SparseTensor:
        return as_tensor(x).asformat(cls, compressed_axes=compressed_axes)

    @classmethod
    def from_numpy(
        cls, x: Any, compressed_axes: Any = None, fill_value: Any = None, idx_dtype: Any = None
    ) -> SparseTensor:
        return cls.from_coo(SparseTensor.from_numpy(x, fill_value), compressed_axes)

    @classmethod
    def from_scipy_sparse(cls, x: Any, /, *, fill_value: Any = None) -> SparseTensor:
        by_columns = cls is GCXS and x.format == "csc"
        return cls.from_coo(SparseTensor(x, fill_value=fill_value), (1,) if by_columns else None)

    @classmethod
    def from_iter(
        cls,
        x: Any,
        shape: Any = None,
        compressed_axes: Any = None,
        fill_value: Any = None,
        idx_dtype: Any = None,
    ) -> SparseTensor:
        return cls.from_coo(SparseTensor.from_iter(x, shape, fill_value), compressed_axes)


class GCXS(_Builder):
    """Build from any array, or from ``(data, indices, indptr)`` and a shape, sorted by ``compressed_axes`` first."""

    def __new__(
        cls,
        arg: Any,
        shape: Any = None,
        compressed_axes: Any = None,
        prune: bool = False,
        fill_value: Any = None,
        idx_dtype: Any = None,
    ) -> Any:
        if not isinstance(arg, tuple):
            compressed_axes = (
                getattr(arg, "compressed_axes", None) if compressed_axes is None else compressed_axes
            )
            return cls.from_coo(SparseTensor(arg, None, shape, fill_value, prune=prune), compressed_axes)
        if shape is None:
            raise ValueError("GCXS needs a shape with (data, indices, indptr)")
        shape, (data, indices, indptr) = as_shape(shape), arg
        if len(shape) < 2:
            axes, indptr = as_axes(compressed_axes or (), 0, "compressed_axes"), [0, len(indices)]
        elif compressed_axes is None:
            axes = _axes_with_rows(shape, len(indptr) - 1)
        else:
            axes = as_axes(compressed_axes, len(shape), "compressed_axes")
        entries = from_compressed(data, indices, indptr, shape, axes, fill_value)
        return cls.from_coo(wrap(storage.prune(entries) if prune else entries), axes)


def _axes_with_rows(shape: tuple[int, ...], rows: int) -> tuple[int, ...]:
    leading = [tuple(range(count)) for count in range(1, len(shape))]
    for axes in (*leading, *((dim,) for dim in range(1, len(shape)))):
        if math.prod(shape[dim] for dim in axes) == rows:
            return axes
    raise ValueError(f"no axes of shape {shape} make the {rows} rows of indptr; give compressed_axes")


class DOK(_Builder):
    """Build from a shape and an optional ``{position: value}``, or from any array, to assign to cell by cell."""

    def __new__(cls, shape: Any, data: Any = None, dtype: Any = None, fill_value: Any = None) -> Any:
        if isinstance(shape, np.ndarray) or isinstance(as_operand(shape), storage.Entries):
            array = shape if dtype is None else shape.astype(dtype)
            return cls.from_coo(SparseTensor(array, fill_value=fill_value))
        if data is not None and not isinstance(data, dict):
            raise ValueError(
                f"the data of a DOK is a dictionary from positions to values, not {type(data).__name__}"
            )
        if dtype is None and data:
            dtype = np.result_type(*{np.asarray(value).dtype for value in data.values()})
        tensor = cls.from_coo(SparseTensor.from_iter({}, shape, fill_value, dtype))
        for index, value in (data or {}).items():
            tensor[index] = value
        return tensor


def as_coo(x: Any, shape: Any = None, fill_value: Any = None, idx_dtype: Any = None) -> SparseTensor:
    """Convert any array, or an iterable of entries with a ``shape``, to a row-major tensor."""
    for name, given in (("shape", shape), ("fill_value", fill_value)):
        if given is not None and hasattr(x, name):
            raise ValueError(f"{name}={given!r} was given with an array that has its own")
    return SparseTensor(x, None, shape, fill_value).asformat("coo")


def asCOO(x: Any, name: str = "asCOO", check: bool = True) -> SparseTensor:
    """Convert a sparse array to a row-major tensor; a dense one too if ``check`` is false."""
    if check and not isinstance(as_operand(x), storage.Entries):
        raise ValueError(f"{name} needs a sparse array, not {type(x).__name__}")
    return as_tensor(x).asformat("coo")
