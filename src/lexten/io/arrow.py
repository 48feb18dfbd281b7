"""Columns of numbers between NumPy and Arrow, without a copy.

``pa.array`` and ``to_numpy`` do the same, but import pandas where it is installed, which takes longer than
reading most files.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_arrow(numbers: NDArray[Any]) -> pa.Array:
    """Wrap integers or floats in native byte order."""
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), numbers.size, [None, buffer])


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """View integers or floats that have no nulls."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    dtype = np.dtype(column.type.to_pandas_dtype())
    if not len(column):
        return np.empty(0, dtype)
    return np.frombuffer(column.buffers()[1], dtype, len(column), column.offset * dtype.itemsize)
