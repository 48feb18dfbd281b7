"""Matrices that store one triangle."""

from collections.abc import Callable

import numpy as np

from lexten.io.columns import Column
from lexten.io.errors import FormatError

SYMMETRIES = ("symmetric", "skew-symmetric", "hermitian")


def mirror(
    symmetry: str,
    columns: list[Column],
    values: Column,
    shape: tuple[int, ...],
    line_of: Callable[[int], int | None] = lambda entry: None,
) -> tuple[list[Column], Column]:
    """Add the other triangle to a matrix's entries. ``line_of`` places an entry in a message."""
    if len(shape) != 2 or shape[0] != shape[1]:
        raise FormatError(f"a {symmetry} matrix must be square, but the shape is {shape}")

    def refuse(entries: Column, reason: str) -> None:
        if entries.any():
            raise FormatError(f"a {symmetry} matrix {reason}", line_of(int(entries.argmax())))

    rows, cols = columns
    lower, upper = rows > cols, rows < cols
    if lower.any() and upper.any():
        strays = min(upper, lower, key=np.count_nonzero)
        refuse(strays, "stores one triangle, but this has entries in both; if it is whole, call it general")
    outside = lower | upper
    if symmetry == "skew-symmetric":
        refuse(~outside & (values != 0), "has only zeros on its diagonal")
        if values.dtype.kind in "bu":
            refuse(values != 0, f"has negative values, which {values.dtype} cannot hold")
        elif values.dtype.kind == "i":
            refuse(
                values == np.iinfo(values.dtype).min, f"has this value's opposite, too big for {values.dtype}"
            )
    mirrored = values[outside]
    if symmetry == "skew-symmetric" and values.dtype.kind != "b":
        np.negative(mirrored, out=mirrored)
    elif symmetry == "hermitian" and values.dtype.kind == "c":
        np.conjugate(mirrored, out=mirrored)
    both = [np.concatenate([rows, cols[outside]]), np.concatenate([cols, rows[outside]])]
    return both, np.concatenate([values, mirrored])
