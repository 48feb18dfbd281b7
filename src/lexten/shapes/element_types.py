"""XLA's element types, and their NumPy counterparts."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Kind = Literal["bool", "signed", "unsigned", "float", "complex", "other", "structure"]


@dataclass(frozen=True, slots=True)
class ElementType:
    """What one element is. Get one from `ElementType.of` or `ELEMENT_TYPES`.

    A NumPy type that XLA lacks is named by its type string in quotes.

    Examples
    --------
    >>> ElementType.of("bf16").dtype, ElementType.of(np.int8).name, ElementType.of("s4").bits
    (dtype(bfloat16), 's8', 4)
    >>> print(ElementType.of(np.dtype(">f8")))
    '>f8'
    """

    name: str
    bits: int
    kind: Kind
    numpy_name: str = ""

    @staticmethod
    def of(what: ElementType | DTypeLike) -> ElementType:
        """The type with this XLA name or NumPy dtype. A string is always an XLA name: ``"u8"`` has 8 bits."""
        if isinstance(what, ElementType):
            return what
        if isinstance(what, str):
            return _named(what)
        if what is None:
            raise TypeError("an element type is needed, not None")
        return _from_dtype(np.dtype(what))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy or ml_dtypes type. One narrower than a byte takes a whole byte there."""
        if self.kind == "structure":
            raise TypeError(f"a {self.name} has no NumPy dtype")
        return _dtype_named(self.numpy_name)

    @property
    def itemsize(self) -> int:
        """Bytes that one element takes when it is not packed."""
        return -(-self.bits // 8)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"ElementType.of({self.name!r})"


_TYPES = (
    ElementType("pred", 8, "bool", "bool"),
    *(ElementType(f"s{bits}", bits, "signed", f"int{bits}") for bits in (1, 2, 4, 8, 16, 32, 64)),
    *(ElementType(f"u{bits}", bits, "unsigned", f"uint{bits}") for bits in (1, 2, 4, 8, 16, 32, 64)),
    *(
        ElementType(f"f{bits}{encoding}", bits, "float", f"float{bits}_{encoding}")
        for bits, encodings in (
            (4, "e2m1fn"),
            (6, "e2m3fn e3m2fn"),
            (8, "e3m4 e4m3 e4m3fn e4m3fnuz e4m3b11fnuz e5m2 e5m2fnuz e8m0fnu"),
        )
        for encoding in encodings.split()
    ),
    ElementType("bf16", 16, "float", "bfloat16"),
    *(ElementType(f"f{bits}", bits, "float", f"float{bits}") for bits in (16, 32, 64)),
    *(ElementType(f"c{bits}", bits, "complex", f"complex{bits}") for bits in (64, 128)),
)
ELEMENT_TYPES = MappingProxyType({element_type.name: element_type for element_type in _TYPES})
_BY_NUMPY_NAME = {element_type.numpy_name: element_type for element_type in _TYPES}
_NUMPY_KINDS: dict[str, Kind] = {"i": "signed", "u": "unsigned", "f": "float", "c": "complex"}

# These stand in the place of an element type in the shapes that are not arrays.
TUPLE = ElementType("tuple", 0, "structure")
TOKEN = ElementType("token", 0, "structure")
OPAQUE = ElementType("opaque", 0, "structure")
BUFFER = ElementType("buffer", 0, "structure")


def _named(name: str) -> ElementType:
    if name in ELEMENT_TYPES:
        return ELEMENT_TYPES[name]
    if len(name) > 2 and name[0] == name[-1] == "'":
        return _from_dtype(_dtype_named(name[1:-1]))
    close = ELEMENT_TYPES.get(name.lower()) or _BY_NUMPY_NAME.get(name.lower())
    hint = f"did you mean {close}?" if close else f"the types are {' '.join(ELEMENT_TYPES)}"
    raise ValueError(f"unknown element type {name[:40]!r}; {hint}")


def _dtype_named(name: str) -> np.dtype[Any]:
    bare = name.lstrip("<>")
    try:
        dtype = np.dtype(bare)
    except (TypeError, SyntaxError):
        # Importing ml_dtypes is slow, and only its own types need it.
        scalar_type = getattr(importlib.import_module("ml_dtypes"), bare, None)
        if not (isinstance(scalar_type, type) and issubclass(scalar_type, np.generic)):
            raise ValueError(f"neither NumPy nor the installed ml_dtypes has a type {name[:40]!r}") from None
        dtype = np.dtype(scalar_type)
    return dtype if bare == name else dtype.newbyteorder("<" if name[0] == "<" else ">")


def _from_dtype(dtype: np.dtype[Any]) -> ElementType:
    if dtype.hasobject or dtype.names or dtype.subdtype or not dtype.itemsize:
        raise TypeError(f"a shape needs elements of one plain, fixed-size type, not {dtype}")
    known = _BY_NUMPY_NAME.get(dtype.name)
    if known and (dtype.isnative or dtype.itemsize == 1):
        return known
    code = dtype.str
    if dtype.type.__module__ == "ml_dtypes":  # Their type strings say only "void".
        code = code[0].strip("|") + dtype.name
    kind = known.kind if known else _NUMPY_KINDS.get(dtype.kind, "other")
    return ElementType(f"'{code}'", 8 * dtype.itemsize, kind, code)
