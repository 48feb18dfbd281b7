"""The array API's inspection namespace."""

import numpy as np

__all__ = ["__array_namespace_info__"]


class __array_namespace_info__:
    """Our device, types, greatest rank and kinds of indexing are all NumPy's."""

    def __init__(self) -> None:
        numpy = np.__array_namespace_info__()
        self.capabilities, self.dtypes = numpy.capabilities, numpy.dtypes
        self.default_device, self.default_dtypes = numpy.default_device, numpy.default_dtypes

    def devices(self) -> tuple[str, ...]:
        return (self.default_device(),)
