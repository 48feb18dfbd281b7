"""Products as methods."""

from lexten.tensor.base import TensorBase


class ProductMethods(TensorBase):
    pass
