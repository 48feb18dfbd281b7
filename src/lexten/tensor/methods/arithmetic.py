"""Operators, ufuncs and other elementwise methods."""

from lexten.tensor.base import TensorBase


class ArithmeticMethods(TensorBase):
    pass
