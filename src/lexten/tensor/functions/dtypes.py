"""Types, constants and the questions about types, as NumPy and the array API name them."""

import builtins
from typing import Any

import numpy as np
from numpy import (
    bool,
    bool_,
    complex64,
    complex128,
    e,
    float16,
    float32,
    float64,
    inf,
    int8,
    int16,
    int32,
    int64,
    isdtype,
    nan,
    newaxis,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)

from lexten.tensor.dispatch import implements

__all__ = [
    "bool", "bool_", "can_cast", "complex64", "complex128", "e", "finfo", "float16", "float32", "float64", "iinfo",
    "inf", "int8", "int16", "int32", "int64", "iscomplexobj", "isdtype", "isrealobj", "nan", "newaxis", "pi",
    "result_type", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip


def _type_of(value: Any) -> Any:
    """An array's dtype. Types stay as they are, and so do Python's scalars, which promote weakly."""
    return value if isinstance(value, type) else getattr(value, "dtype", value)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The type that NumPy's promotion gives these arrays, scalars and types."""
    return np.result_type(*map(_type_of, arrays_and_dtypes))


@implements(np.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> builtins.bool:
    """Whether a type, or an array's type, converts to another under this casting rule."""
    return np.can_cast(_type_of(from_), to, casting)


class FloatLimits:
    """``np.finfo``, with Python's floats for NumPy's as the array API asks, where they can hold the limits."""

    def __init__(self, limits: Any) -> None:
        self._limits = limits

    def __getattr__(self, name: str) -> Any:
        value = getattr(object.__getattribute__(self, "_limits"), name)
        return value.item() if isinstance(value, np.floating) else value

    def __repr__(self) -> str:
        return repr(self._limits)


def finfo(type: Any, /) -> FloatLimits:
    """The limits of a floating-point type, or of an array's: ``bits``, ``eps``, ``max``, ``min`` and NumPy's others."""
    return FloatLimits(np.finfo(_type_of(type)))


def iinfo(type: Any, /) -> Any:
    """The limits of an integer type, or of an array's."""
    return np.iinfo(_type_of(type))


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> builtins.bool:
    """Whether the array's type is complex."""
    return np.iscomplexobj(np.empty(0, x.dtype) if hasattr(x, "dtype") else x)


@implements(np.isrealobj)
def isrealobj(x: Any) -> builtins.bool:
    """Whether the array's type is not complex."""
    return not iscomplexobj(x)
