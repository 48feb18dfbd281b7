"""Functions under the names that they have in ``numpy.lib``."""

from lexten.lib import stride_tricks

__all__ = ["stride_tricks"]
