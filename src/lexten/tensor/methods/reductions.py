"""Reductions, scans and sorts as methods."""

from lexten.tensor.base import TensorBase


class ReductionMethods(TensorBase):
    pass
