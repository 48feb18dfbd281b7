"""Indexing and assignment."""

from lexten.tensor.base import TensorBase


class IndexingMethods(TensorBase):
    pass
