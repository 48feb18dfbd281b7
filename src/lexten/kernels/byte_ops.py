"""Operations on many bytes at once. ``byte_lowering`` has their compiled forms, which check no bounds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.kernels.markers import primitive

Bytes = NDArray[np.uint8]

_LOWERING = "lexten.kernels.byte_lowering"


@primitive(_LOWERING)
def load_word(data: Bytes, position: Any) -> Any:
    """The eight bytes from ``position`` as an int64, the first being the lowest."""
    return data[position : position + 8].view("<i8")[0]


@primitive(_LOWERING)
def store_word(data: Bytes, position: Any, word: Any) -> None:
    """Undo ``load_word``."""
    data[position : position + 8].view("<i8")[0] = word


@primitive(_LOWERING)
def match_bytes(data: Bytes, position: Any, byte: int) -> Any:
    """An int64 whose bit ``n`` tells whether ``data[position + n]`` is ``byte``, for ``n`` up to 63."""
    return np.packbits(data[position : position + 64] == byte, bitorder="little").view("<i8")[0]


@primitive(_LOWERING)
def lowest_bit(word: Any) -> int:
    """The place of the lowest set bit of an int64, or 64."""
    return (int(word) & -int(word)).bit_length() - 1 if word else 64


@primitive(_LOWERING)
def count_bits(word: Any) -> int:
    """The number of set bits of an int64."""
    return (int(word) % 2**64).bit_count()
