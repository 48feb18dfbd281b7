"""Sparse tensors in any order of dimensions, typed dense views, and XLA's shape algebra."""

__version__ = "0.1.0"
