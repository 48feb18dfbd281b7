"""Calls that change how other libraries behave, for the whole process. Importing lexten makes none of them."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from lexten.tensor import SparseTensor
from lexten.tensor.functions.factors import mttkrp

__all__ = ["install_as_sparse", "register_with_tensorly"]


def install_as_sparse() -> None:
    """Make ``import sparse`` give lexten, so that libraries which look for pydata/sparse by name use lexten.

    Call it before importing xarray, Dask or TensorLy: they look once, and keep what they found.
    """
    lexten = sys.modules["lexten"]
    if sys.modules.setdefault("sparse", lexten) is not lexten:
        raise RuntimeError(
            "install_as_sparse: pydata/sparse is already imported, and other libraries may hold its classes; "
            "call this at the top of the program, before importing xarray, Dask or TensorLy"
        )


def register_with_tensorly() -> None:
    """Have TensorLy's CP use ``mttkrp`` on lexten's tensors, in place of a dense Khatri-Rao product.

    Other arrays are served as before. It holds for TensorLy's present ``tenalg`` backend.
    """
    tenalg = import_module("tensorly.tenalg")
    present = tenalg.current_backend().unfolding_dot_khatri_rao
    if not isinstance(present, _TensorLyProduct):
        tenalg.register_backend_method("unfolding_dot_khatri_rao", _TensorLyProduct(present))


class _TensorLyProduct:
    def __init__(self, for_others: Callable[..., Any]) -> None:
        self._for_others = for_others

    def __call__(self, tensor: Any, cp_tensor: Any, mode: int) -> Any:
        if not isinstance(tensor, SparseTensor):
            return self._for_others(tensor, cp_tensor, mode)
        weights, factors = cp_tensor
        conjugates = [factor.conj() for factor in factors]
        return mttkrp(tensor, (None if weights is None else np.conj(weights), conjugates), mode)
