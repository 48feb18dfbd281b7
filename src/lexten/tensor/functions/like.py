"""What NumPy's constructors give with ``like=`` a tensor. Dask makes its constants that way."""

from typing import Any

import numpy as np

from lexten.entries import Entries
from lexten.tensor.core import SparseTensor
from lexten.tensor.dispatch import implements
from lexten.tensor.functions import creation

__all__: list[str] = []

for _name in ("arange", "empty", "full", "ones", "zeros"):
    implements(getattr(np, _name))(getattr(creation, _name))


@implements(np.eye)
def _eye(*arguments: Any, order: Any = "C", **options: Any) -> SparseTensor:
    return creation.eye(*arguments, **options)


class _Constant(SparseTensor):
    """A 0-d tensor for which ``[()]`` is a tensor too. Dask would stretch a NumPy scalar into dense chunks."""

    @classmethod
    def _wrap(cls, entries: Entries) -> Any:
        return SparseTensor._wrap(entries)

    def copy(self, deep: bool = True) -> "_Constant":
        return _Constant(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Constant, (self.todense(),)

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(... if isinstance(index, tuple) and not index else index)


@implements(np.array, np.asarray, np.asanyarray)
def _array(object: Any, dtype: Any = None, *_: Any, ndmin: int = 0, **layout: Any) -> SparseTensor:
    tensor = creation.asarray(object, dtype, copy=True)
    if not tensor.ndim and not ndmin:
        return _Constant(tensor)
    return tensor.reshape((1,) * (ndmin - tensor.ndim) + tensor.shape)
