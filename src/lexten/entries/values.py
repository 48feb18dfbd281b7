"""What may be stored, and when a value counts as the fill value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_dtype(dtype: np.dtype[Any]) -> None:
    # ml_dtypes registers bfloat16 and its other numbers as user types, mostly of kind "V".
    if dtype.kind not in "biufcmM" and dtype.type.__module__ != "ml_dtypes":
        raise TypeError(f"a sparse tensor holds numbers, booleans or times, not values of type {dtype}")


def as_fill(fill_value: Any, dtype: np.dtype[Any]) -> Any:
    """Make a user's fill value a scalar of ``dtype``. None is zero. Floats may round; nothing else may change."""
    if fill_value is None or (type(fill_value) is int and fill_value == 0):
        return np.zeros((), dtype)[()]
    given = np.asarray(fill_value)
    if given.size != 1:
        raise ValueError(f"the fill value must be one number, not an array of shape {given.shape}")
    given = given.reshape(())
    if given.dtype.kind == "c" and dtype.kind != "c" and not given.imag:
        given = given.real
    if given.dtype.kind != "c" or dtype.kind == "c":
        with np.errstate(invalid="ignore"):
            fill = given.astype(dtype)
        if dtype.kind not in "biu" or fill.item() == given.item():
            return fill[()]
    raise ValueError(
        f"the fill value {fill_value!r} cannot be held in {dtype}; convert the values with astype"
    )


def differs(values: Any, fill: Any) -> NDArray[np.bool_]:
    """Mark the values that are not the fill value. NaN matches NaN, and -0.0 matches 0.0."""
    if fill == fill:
        return values != fill
    if values.dtype.kind == "c":
        return differs(values.real, fill.real) | differs(values.imag, fill.imag)
    return values == values
