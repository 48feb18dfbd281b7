"""The methods of ``SparseTensor``, one group a module."""
