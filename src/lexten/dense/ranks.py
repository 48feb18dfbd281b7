"""The static types of views: plain NumPy arrays whose rank and element type a type checker knows."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, cast, overload

import numpy as np

T = TypeVar("T", bound=np.generic)

Scalar: TypeAlias = np.ndarray[tuple[()], np.dtype[T]]
Vec: TypeAlias = np.ndarray[tuple[int], np.dtype[T]]
Matrix: TypeAlias = np.ndarray[tuple[int, int], np.dtype[T]]
Tensor3: TypeAlias = np.ndarray[tuple[int, int, int], np.dtype[T]]
Tensor4: TypeAlias = np.ndarray[tuple[int, int, int, int], np.dtype[T]]
Tensor: TypeAlias = np.ndarray[tuple[int, ...], np.dtype[T]]

DType: TypeAlias = type[T] | np.dtype[T]
Const: TypeAlias = bool | None


# fmt: off
class RankedAccessor(Protocol):
    """An accessor whose result's type follows from a literal rank."""

    @overload
    def __call__(self, a: object, dtype: DType[T], rank: Literal[2] = ..., *,
                 const: Const = ..., aligned: bool = ...) -> Matrix[T]: ...
    @overload
    def __call__(self, a: object, dtype: DType[T], rank: Literal[0], *,
                 const: Const = ..., aligned: bool = ...) -> Scalar[T]: ...
    @overload
    def __call__(self, a: object, dtype: DType[T], rank: Literal[1], *,
                 const: Const = ..., aligned: bool = ...) -> Vec[T]: ...
    @overload
    def __call__(self, a: object, dtype: DType[T], rank: Literal[3], *,
                 const: Const = ..., aligned: bool = ...) -> Tensor3[T]: ...
    @overload
    def __call__(self, a: object, dtype: DType[T], rank: Literal[4], *,
                 const: Const = ..., aligned: bool = ...) -> Tensor4[T]: ...
    @overload
    def __call__(self, a: object, dtype: DType[T], rank: int, *,
                 const: Const = ..., aligned: bool = ...) -> Tensor[T]: ...
# fmt: on


def typed_by_rank(accessor: Callable[..., Any]) -> RankedAccessor:
    """Give an accessor the overloads of `RankedAccessor`. It is unchanged at run time."""
    return cast(RankedAccessor, accessor)
