"""Tensors and tables in files."""
