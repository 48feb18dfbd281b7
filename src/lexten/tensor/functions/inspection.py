"""The array API's inspection namespace."""

from typing import Any

import numpy as np

__all__ = ["__array_namespace_info__"]


def __array_namespace_info__() -> Any:
    """Our device, types, greatest rank and kinds of indexing are all NumPy's."""
    return np.__array_namespace_info__()
