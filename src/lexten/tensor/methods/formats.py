"""pydata/sparse's formats, which here are orders of one class."""

from lexten.tensor.base import TensorBase


class FormatMethods(TensorBase):
    pass
