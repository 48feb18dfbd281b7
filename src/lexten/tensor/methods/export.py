"""Conversions to SciPy."""

from lexten.tensor.base import TensorBase


class ExportMethods(TensorBase):
    pass
