"""New shapes from old ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lexten.shapes.checks import checked_order
from lexten.shapes.element_types import ElementType
from lexten.shapes.layout import Split
from lexten.shapes.shape import Shape

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def with_element_type(shape: Shape, element_type: ElementType | DTypeLike) -> Shape:
    """Change the type of every array in ``shape``. ``E`` is kept only for a type narrower than a byte.

    Examples
    --------
    >>> with_element_type(Shape.parse("(s4[3]{0:E(4)}, token[])"), "f32")
    Shape.parse('(f32[3]{0}, token[])')
    """
    new = ElementType.of(element_type)
    if not shape.is_array:
        return Shape(shape.element_type, members=[with_element_type(each, new) for each in shape.members])
    layout = replace(shape.layout, element_bits=shape.layout.element_bits if new.bits < 8 else 0)
    if layout.sparse:
        nnz, nbytes = layout.sparse
        growth = nnz * (new.itemsize - shape.element_type.itemsize)
        layout = replace(layout, sparse=layout.sparse._replace(nbytes=nbytes + growth))
    return Shape(new, shape.dims, layout, dynamic=shape.dynamic)


def with_order(shape: Shape, order: Iterable[int]) -> Shape:
    """The same array stored in another order, most significant dimension first. Attributes stay."""
    minor_to_major = checked_order(order, shape.rank, "order")[::-1]
    layout = replace(shape.layout, minor_to_major=minor_to_major)
    return Shape(shape.element_type, shape.dims, layout, dynamic=shape.dynamic)


def permute(shape: Shape, perm: Iterable[int]) -> Shape:
    """Rename the dimensions as ``np.transpose(a, perm)`` does. No byte moves.

    Examples
    --------
    >>> permute(Shape.parse("f32[2,3,4]"), (2, 0, 1))
    Shape.parse('f32[4,2,3]{0,2,1}')
    """
    return _select(shape, checked_order(perm, shape.rank, "perm"))


def delete_dim(shape: Shape, dim: int) -> Shape:
    """Drop one dimension. The rest keep their physical order, and tiles stay as they were."""
    dropped = shape.dimension_number(dim)
    return _select(shape, [kept for kept in range(shape.rank) if kept != dropped])


def drop_degenerate(shape: Shape) -> Shape:
    """Drop every dimension of extent 1."""
    return _select(shape, [dim for dim in range(shape.rank) if shape.dims[dim] != 1])


def normalize(shape: Shape) -> Shape:
    """List the extents from major to minor under a row-major layout. No byte moves."""
    return _select(shape, shape.order)


def add_major_dim(shape: Shape, extent: int | None) -> Shape:
    """Append a dimension that varies slowest in memory."""
    splits = tuple(Split(dim + 1, points) for dim, points in shape.layout.splits)
    return _append(shape, extent, (*shape.layout.minor_to_major, shape.rank), splits)


def add_minor_dim(shape: Shape, extent: int | None) -> Shape:
    """Append a dimension that varies fastest in memory."""
    return _append(shape, extent, (shape.rank, *shape.layout.minor_to_major), shape.layout.splits)


def _append(
    shape: Shape, extent: int | None, minor_to_major: tuple[int, ...], splits: tuple[Split, ...]
) -> Shape:
    layout = replace(shape.layout, minor_to_major=minor_to_major, splits=splits)
    return Shape(shape.element_type, (*shape.dims, extent), layout, dynamic=(*shape.dynamic, False))


def _select(shape: Shape, dims: Sequence[int]) -> Shape:
    """The shape whose dimension i is ``dims[i]`` of this one, in the same physical order."""
    renumbered = {old: new for new, old in enumerate(dims)}
    order = [dim for dim in shape.order if dim in renumbered]
    splits = tuple(
        Split(order.index(shape.order[place]), points)
        for place, points in shape.layout.splits
        if shape.order[place] in renumbered
    )
    minor_to_major = tuple(renumbered[dim] for dim in reversed(order))
    return Shape(
        shape.element_type,
        [shape.dims[dim] for dim in dims],
        replace(shape.layout, minor_to_major=minor_to_major, splits=splits),
        dynamic=[shape.dynamic[dim] for dim in dims],
    )
