"""What needs a decomposition. The results are dense by nature, so these are NumPy's, for small tensors only."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lexten.tensor import as_tensor


def _for_small_tensors(function: Callable[..., Any], *, always_complex: bool = False) -> Callable[..., Any]:
    name = function.__name__

    def finished(array: Any) -> Any:
        return as_tensor(array.astype(np.result_type(array, np.complex64)) if always_complex else array)

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            arrays = [np.asarray(each) if hasattr(each, "shape") else each for each in arguments]
        except RuntimeError as refusal:
            raise RuntimeError(
                f"linalg.{name} needs a dense array, and {refusal}, "
                "or give lexten.aslinearoperator(x) to the solvers in scipy.sparse.linalg"
            ) from None
        result = function(*arrays, **options)
        if isinstance(result, tuple):
            named: Any = result
            return named._make(map(finished, result))
        return finished(result)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"``numpy.linalg.{name}``, for tensors that are small enough for ``np.asarray``."
    call.__wrapped__ = function  # type: ignore[attr-defined]
    return call


cholesky = _for_small_tensors(np.linalg.cholesky)
det = _for_small_tensors(np.linalg.det)
eig = _for_small_tensors(np.linalg.eig, always_complex=True)
eigh = _for_small_tensors(np.linalg.eigh)
eigvals = _for_small_tensors(np.linalg.eigvals, always_complex=True)
eigvalsh = _for_small_tensors(np.linalg.eigvalsh)
inv = _for_small_tensors(np.linalg.inv)
matrix_rank = _for_small_tensors(np.linalg.matrix_rank)
pinv = _for_small_tensors(np.linalg.pinv)
qr = _for_small_tensors(np.linalg.qr)
slogdet = _for_small_tensors(np.linalg.slogdet)
solve = _for_small_tensors(np.linalg.solve)
svd = _for_small_tensors(np.linalg.svd)
svdvals = _for_small_tensors(np.linalg.svdvals)
