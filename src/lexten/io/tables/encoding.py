"""A column as its distinct items and a code for each row."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lexten.io.arrow import to_arrow, to_numpy


class Encoded(NamedTuple):
    """Row ``n`` holds ``items[codes[n]]``. Items may be null, repeated or unused, and are in no order."""

    codes: NDArray[Any]
    items: pa.Array
    ordered: bool = False  # The items are categories in the order that their owner gave them.


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def encode(column: pa.ChunkedArray) -> Encoded:
    """Find the distinct items of a column."""
    kind = column.type
    if pa.types.is_integer(kind) and len(column) and not column.null_count:
        numbers = to_numpy(column)
        least, span = numbers.min(), int(numbers.max()) - int(numbers.min()) + 1
        if span <= min(len(column), np.iinfo(numbers.dtype).max):  # Close integers are their own codes.
            return Encoded(
                numbers - least if least else numbers, to_arrow(np.arange(span, dtype=numbers.dtype) + least)
            )
    if not pa.types.is_dictionary(kind):
        column = pc.dictionary_encode(
            column.cast(pa.large_string()) if pa.types.is_string_view(kind) else column
        )
    elif column.num_chunks > 1:  # Narrow codes might not reach the end of the joint dictionary.
        items = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        column = column.cast(pa.dictionary(pa.int32(), items)).unify_dictionaries()
    if not len(column):
        return Encoded(np.empty(0, np.int32), pa.array([], column.type.value_type))
    items = column.chunks[-1].dictionary
    codes = pa.chunked_array([chunk.indices for chunk in column.chunks])
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(items))
        items = pa.concat_arrays([items, pa.nulls(1, items.type)])
    return Encoded(to_numpy(codes), items, getattr(kind, "ordered", False))
