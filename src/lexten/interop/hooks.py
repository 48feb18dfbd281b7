"""Calls that change how other libraries behave, for the whole process. Importing lexten makes none of them."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from lexten.tensor import SparseTensor
from lexten.tensor.functions.factors import mttkrp

__all__ = ["install_as_sparse", "register_with_tensorly"]


class _StandIn(ModuleType):
    """lexten's public names, under the version of pydata/sparse that they follow. TensorLy checks that."""

    __version__ = "0.19.3"

    def __init__(self, name: str) -> None:
        super().__init__(name, "lexten, standing in for pydata/sparse.")
        self.__spec__ = ModuleSpec(name, None)  # importlib.util.find_spec raises without one.

    def __getattr__(self, name: str) -> Any:
        if name == "__path__":  # With it, `import sparse.io` would load a second copy of lexten's module.
            raise AttributeError(name)
        return getattr(sys.modules["lexten"], name)

    def __dir__(self) -> list[str]:
        return dir(sys.modules["lexten"])


def install_as_sparse() -> None:
    """Make ``import sparse`` give lexten's names, so that libraries which look for pydata/sparse by name use lexten.

    Call it before importing xarray, Dask or TensorLy: they look once, and keep what they found.
    """
    if not isinstance(sys.modules.setdefault("sparse", _StandIn("sparse")), _StandIn):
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
