"""``SparseTensor`` and the public functions. They check arguments and forward to ``ops`` and ``contract``."""

from lexten.tensor.core import SparseTensor, as_tensor, wrap

__all__ = ["SparseTensor", "as_tensor", "wrap"]
