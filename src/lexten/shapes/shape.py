"""`Shape`: an element type, extents and a layout, or a tuple of shapes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from lexten.shapes import tiling
from lexten.shapes.checks import MAX_COUNT, MAX_NESTING, checked_count, checked_rank
from lexten.shapes.element_types import BUFFER, OPAQUE, TOKEN, TUPLE, ElementType
from lexten.shapes.layout import Layout, SparseStorage
from lexten.shapes.parser import ShapeParser
from lexten.shapes.strided import order_of_strides

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

POINTER_SIZE = 8
_NO_LAYOUT = Layout(())

Path = tuple[int, ...]


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Shape:
    """An array, a tuple of shapes, a token, an opaque value or a buffer. Frozen, hashable and always valid.

    Parameters
    ----------
    element_type
        An XLA name such as ``"f32"``, a NumPy type or an `ElementType`.
    dims
        The extents. None is a size known only at run time, with no bound.
    layout
        Row-major unless given.
    dynamic
        For each dimension, whether its extent is only a bound on a size known at run time.

    Examples
    --------
    >>> s = Shape.parse("bf16[8,100]{1,0:T(8,128)(2,1)}")
    >>> s.byte_size, s.padded_byte_size, s.offset((2, 3))
    (1600, 2048, 262)
    >>> Shape.tuple_of(Shape("f32", (2, None)), Shape.token())
    Shape.parse('(f32[2,?]{1,0}, token[])')
    """

    element_type: ElementType
    dims: tuple[int | None, ...]
    layout: Layout
    dynamic: tuple[bool, ...]
    members: tuple[Shape, ...]
    _depth: int = field(init=False, compare=False)

    def __init__(
        self,
        element_type: ElementType | DTypeLike,
        dims: Iterable[SupportsIndex | None] = (),
        layout: Layout | None = None,
        *,
        dynamic: Iterable[bool] | None = None,
        members: Iterable[Shape] = (),
    ) -> None:
        extents = tuple(None if extent is None else checked_count(extent, "an extent") for extent in dims)
        rank = checked_rank(len(extents))
        flags = (False,) * rank if dynamic is None else tuple(dynamic)
        if len(flags) != rank:
            raise ValueError(f"{len(flags)} dynamic flags do not fit {rank} dimensions")
        if layout is None:
            layout = Layout.from_order(range(rank)) if rank else _NO_LAYOUT
        members = tuple(members)
        if not isinstance(layout, Layout) or not all(isinstance(member, Shape) for member in members):
            raise TypeError("a shape's layout must be a Layout, and its members must be Shapes")
        fields = {
            "element_type": ElementType.of(element_type),
            "dims": extents,
            "layout": layout,
            "dynamic": tuple(bool(flag) or n is None for flag, n in zip(flags, extents, strict=True)),
            "members": members,
            "_depth": max((member._depth + 1 for member in members), default=0),
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        if self.is_array:
            self._check_array()
        else:
            self._check_structure()

    def _check_array(self) -> None:
        if self.members:
            raise ValueError("an array has no members")
        if len(self.layout.minor_to_major) != self.rank:
            raise ValueError(f"the layout {self.layout} does not fit {self.rank} dimensions")
        if self.layout.sparse:
            if self.layout.sparse.nnz > self.elements:
                raise ValueError(f"{self} has more entries than elements")
        elif self.is_bounded and max(self.elements, self.byte_size) > MAX_COUNT:
            raise ValueError(f"this {self.element_type} array has more than 2**63-1 elements or bytes")

    def _check_structure(self) -> None:
        if self.dims or self.layout != _NO_LAYOUT:
            raise ValueError(f"a {self.element_type} has no extents and no layout")
        if self._depth > MAX_NESTING:
            raise ValueError(f"tuples nest deeper than the limit of {MAX_NESTING}")
        if self.element_type == BUFFER:
            if len(self.members) != 1 or not self.members[0].is_array:
                raise ValueError("a buffer holds exactly one array")
        elif self.members and not self.is_tuple:
            raise ValueError(f"a {self.element_type} has no members")

    @staticmethod
    def parse(text: str) -> Shape:
        """Read XLA's text form. Raises `ShapeSyntaxError`, a `ValueError` that points at the fault."""
        if not isinstance(text, str):
            raise TypeError(f"Shape.parse takes a str, not {type(text).__name__}; for an array use Shape.of")
        return ShapeParser(text, Shape).whole_shape()

    @staticmethod
    def of(value: Any) -> Shape:
        """Describe a NumPy array, a `SparseTensor`, or a tuple of them.

        An array's order comes from its strides. One with gaps, repeats or reversed axes has no layout and
        is refused. A sparse tensor's byte size is that of its entries.

        Examples
        --------
        >>> Shape.of(np.zeros((2, 3, 4), np.float32).transpose(2, 0, 1))
        Shape.parse('f32[4,2,3]{0,2,1}')
        """
        if isinstance(value, Shape):
            return value
        if isinstance(value, tuple):
            return Shape.tuple_of(*map(Shape.of, value))
        if isinstance(value, np.ndarray | np.generic):
            order = order_of_strides(value.shape, value.strides, value.itemsize)
            if order is None:
                raise ValueError(
                    f"Shape.of: no order of dimensions gives strides {value.strides} to extents "
                    f"{value.shape}, as the array is sliced, reversed or broadcast; relayout() makes a "
                    "compact copy"
                )
            return Shape(value.dtype, value.shape, Layout.from_order(order))
        if all(hasattr(value, name) for name in ("order", "nnz", "nbytes")):
            storage = SparseStorage(value.nnz, value.nbytes)
            return Shape(value.dtype, value.shape, Layout(value.order[::-1], sparse=storage))
        raise TypeError(f"Shape.of takes a NumPy array or a SparseTensor, not {type(value).__name__}")

    @staticmethod
    def tuple_of(*members: Shape) -> Shape:
        """The tuple of these shapes."""
        return Shape(TUPLE, members=members)

    @staticmethod
    def buffer_of(array: Shape) -> Shape:
        """The buffer ``b(array)``."""
        return Shape(BUFFER, members=(array,))

    @staticmethod
    def token() -> Shape:
        """The shape of a value that only orders side effects."""
        return Shape(TOKEN)

    @staticmethod
    def opaque() -> Shape:
        """The shape of a pointer to something XLA does not know."""
        return Shape(OPAQUE)

    @property
    def is_array(self) -> bool:
        return self.element_type.kind != "structure"

    @property
    def is_tuple(self) -> bool:
        return self.element_type == TUPLE

    @property
    def is_sparse(self) -> bool:
        return self.layout.sparse is not None

    @property
    def is_bounded(self) -> bool:
        """Whether no dimension, here or in a member, is ``?``."""
        return None not in self.dims and all(member.is_bounded for member in self.members)

    def require_array(self, what: str) -> None:
        """Raise `ValueError`, naming the operation ``what``, unless this is an array."""
        if not self.is_array:
            raise ValueError(f"{what} needs an array shape, not {self}")

    def require_dense(self, what: str) -> None:
        """Raise `ValueError`, naming the operation ``what``, unless this is a dense array."""
        self.require_array(what)
        if self.is_sparse:
            raise ValueError(f"{what} needs a dense shape, but {self} stores only some of its elements")

    @property
    def rank(self) -> int:
        self.require_array("rank")
        return len(self.dims)

    @property
    def true_rank(self) -> int:
        """How many extents are not 1."""
        return self.rank - self.dims.count(1)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element_type.dtype

    @property
    def order(self) -> tuple[int, ...]:
        """Dimension numbers, most significant first."""
        self.require_array("order")
        return self.layout.order

    @property
    def extents(self) -> tuple[int, ...]:
        """`dims`, checked to be an array's and to hold no ``?``."""
        self.require_array("counting elements")
        extents = tuple(extent for extent in self.dims if extent is not None)
        if len(extents) < len(self.dims):
            raise ValueError(f"{self} has no size: a '?' dimension has no bound; write one as '<=n'")
        return extents

    @property
    def physical_extents(self) -> tuple[int, ...]:
        """The extents from major to minor, before tiling."""
        extents = self.extents
        return tuple(extents[dim] for dim in self.layout.order)

    def dimension_number(self, dim: SupportsIndex) -> int:
        """``dim`` from 0 up; a negative one counts from the end."""
        number = operator.index(dim)
        if not -self.rank <= number < self.rank:
            raise np.exceptions.AxisError(number, self.rank, str(self))
        return number % self.rank

    @property
    def elements(self) -> int:
        """The product of the extents."""
        return math.prod(self.extents)

    @property
    def element_bits(self) -> int:
        """Bits that one stored element takes."""
        self.require_array("element_bits")
        return self.layout.element_bits or 8 * self.element_type.itemsize

    @property
    def slots(self) -> int:
        """Places for elements in memory, padding included."""
        self.require_dense("slots")
        _, final = tiling.tile_steps(self.physical_extents, self.layout.tiles)
        return math.prod(final) + -math.prod(final) % self.layout.tail_alignment

    @property
    def byte_size(self) -> int:
        """Bytes without padding. A tuple counts only its table of 8-byte pointers."""
        return self.size_in_bytes()

    @property
    def padded_byte_size(self) -> int:
        """Bytes with the padding of tiles and of the tail alignment."""
        return self.size_in_bytes(padded=True)

    def size_in_bytes(self, *, padded: bool = False, pointer_size: int = POINTER_SIZE) -> int:
        """`byte_size` or `padded_byte_size`, on a machine with this size of pointer."""
        pointer_size = checked_count(pointer_size, "the pointer size", least=1)
        if self.layout.sparse:
            return self.layout.sparse.nbytes
        if self.is_array:
            return -(-(self.slots if padded else self.elements) * self.element_bits // 8)
        if self.element_type == BUFFER:
            return self.members[0].size_in_bytes(padded=padded)
        return pointer_size * (1 if self.element_type == OPAQUE else len(self.members))

    def total_bytes(self, *, padded: bool = False, pointer_size: int = POINTER_SIZE) -> int:
        """The sum of the sizes of the leaves."""
        return sum(leaf.size_in_bytes(padded=padded, pointer_size=pointer_size) for _, leaf in self.leaves())

    @property
    def strides(self) -> tuple[int, ...]:
        """The step, in elements, along each dimension. A tiled layout has none."""
        self.require_dense("strides")
        if self.layout.tiles:
            raise ValueError(f"{self} is tiled, so it has no strides; use offset()")
        by_dim = dict(zip(self.order, tiling.row_major_strides(self.physical_extents), strict=True))
        return tuple(by_dim[dim] for dim in range(self.rank))

    @property
    def byte_strides(self) -> tuple[int, ...]:
        """The step, in bytes, along each dimension. A tiled or packed layout has none."""
        if self.element_bits % 8:
            raise ValueError(f"{self} is packed below a byte, so it has no byte strides")
        return tuple(stride * self.element_bits // 8 for stride in self.strides)

    def checked_index(self, index: Iterable[SupportsIndex]) -> tuple[int, ...]:
        """``index`` as ints; raises `IndexError` unless it names an element."""
        coordinates, extents = tuple(map(operator.index, index)), self.extents
        if len(coordinates) != len(extents):
            raise IndexError(f"index {coordinates} does not fit the {len(extents)} dimensions of {self}")
        if not all(0 <= i < extent for i, extent in zip(coordinates, extents, strict=True)):
            raise IndexError(f"index {coordinates} is out of bounds for {self}")
        return coordinates

    def offset(self, index: Iterable[SupportsIndex]) -> int:
        """The slot, counted in elements, that holds the element at ``index``. Every tile is applied."""
        self.require_dense("offset")
        coordinates = self.checked_index(index)
        physical = [coordinates[dim] for dim in self.order]
        return tiling.slot_of(physical, self.physical_extents, self.layout.tiles)

    def index_at(self, offset: SupportsIndex) -> tuple[int, ...]:
        """The inverse of `offset`. Raises `IndexError` for a slot that is padding or out of range."""
        slot = operator.index(offset)
        if not 0 <= slot < self.slots:
            raise IndexError(f"offset {slot} is out of range for the {self.slots} slots of {self}")
        physical = tiling.index_in(slot, self.physical_extents, self.layout.tiles)
        if physical is None:
            raise IndexError(f"offset {slot} of {self} is padding")
        return tuple(coordinate for _, coordinate in sorted(zip(self.order, physical, strict=True)))

    def subshape(self, path: Sequence[int]) -> Shape:
        """The node that these member numbers lead to; ``()`` is the shape itself."""
        node = self
        for number in path:
            if not (node.is_tuple and 0 <= number < len(node.members)):
                raise IndexError(f"path {tuple(path)}: {node} has no member {number}")
            node = node.members[number]
        return node

    def subshapes(self) -> Iterator[tuple[Path, Shape]]:
        """Every node with its path: depth first, a parent before its members."""
        yield (), self
        if self.is_tuple:
            for number, member in enumerate(self.members):
                yield from (((number, *path), node) for path, node in member.subshapes())

    def leaves(self) -> Iterator[tuple[Path, Shape]]:
        """The nodes that are not tuples, with their paths."""
        return ((path, node) for path, node in self.subshapes() if not node.is_tuple)

    def to_text(self, *, layout: bool = True) -> str:
        """XLA's text form, with or without layouts."""
        if self.members or self.is_tuple:
            members = ", ".join(
                (f"/*index={number}*/" if number and number % 5 == 0 else "") + member.to_text(layout=layout)
                for number, member in enumerate(self.members)
            )
            return f"({members})" if self.is_tuple else f"b({members})"
        dims = ",".join(
            "?" if extent is None else f"<={extent}" if dynamic else str(extent)
            for extent, dynamic in zip(self.dims, self.dynamic, strict=True)
        )
        return f"{self.element_type}[{dims}]{self.layout if layout and self.layout != _NO_LAYOUT else ''}"

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"Shape.parse({self.to_text()!r})"
