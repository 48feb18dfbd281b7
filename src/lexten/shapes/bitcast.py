"""Which changes of shape move no data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from lexten.shapes.digits import Digits, slot_digits
from lexten.shapes.edits import normalize, permute
from lexten.shapes.layout import Layout
from lexten.shapes.relations import require_equal_counts
from lexten.shapes.shape import Shape
from lexten.shapes.tiling import unravel

# A '*' tile has no closed form here, so its elements are compared one by one.
MAX_ENUMERATED = 2**15


def reshape_is_bitcast(source: Shape, target: Shape) -> bool:
    """Whether the same bytes hold ``source`` and its row-major reshape to ``target``.

    Exact, tiles included: every element has the same offset and width, and both take the same space.

    Examples
    --------
    >>> tiled = Shape.parse("f32[16,128]{1,0:T(8,128)}")
    >>> reshape_is_bitcast(tiled, Shape.parse("f32[2048]"))
    True
    >>> reshape_is_bitcast(Shape.parse("f32[3,5]{1,0:T(2,2)}"), Shape.parse("f32[15]"))
    False
    """
    return bitcast_obstacle(source, target) is None


def transpose_is_bitcast(source: Shape, target: Shape, perm: Iterable[int]) -> bool:
    """Whether the same bytes hold ``source`` and, as ``target``, its ``np.transpose`` by ``perm``.

    Examples
    --------
    >>> transpose_is_bitcast(Shape.parse("f32[2,3]{1,0}"), Shape.parse("f32[3,2]{0,1}"), (1, 0))
    True
    """
    return bitcast_obstacle(source, target, perm) is None


def bitcast_obstacle(source: Shape, target: Shape, perm: Iterable[int] | None = None) -> str | None:
    """Why a reshape, or a transpose by ``perm``, is not a bitcast; None if it is one.

    Examples
    --------
    >>> bitcast_obstacle(Shape.parse("f32[2,3]{1,0}"), Shape.parse("f32[2,3]{0,1}"))
    'element [0,1] moves from offset 1 to offset 2'
    """
    source.require_dense("a bitcast")
    target.require_dense("a bitcast")
    if perm is not None:
        perm = tuple(perm)
        permuted = permute(source, perm)
        if permuted.dims != target.dims:
            raise ValueError(
                f"transposing {source} by {perm} gives {permuted.to_text(layout=False)}, not {target}"
            )
        source = permuted
    if source.element_type != target.element_type:
        return f"the element type changes from {source.element_type} to {target.element_type}"
    if source.elements != target.elements:
        return f"the element count changes from {source.elements} to {target.elements}"
    if source == target or source.elements == 0:
        return None
    if source.element_bits != target.element_bits:
        return f"a stored element changes from {source.element_bits} to {target.element_bits} bits"
    if source.layout.metadata_bytes != target.layout.metadata_bytes:
        return "the size of the metadata ahead of the data changes"
    if _cuts(source) != _cuts(target):
        return "the array is split between memories at other places"
    if moved := _moved_element(source, target):
        return moved
    if source.padded_byte_size != target.padded_byte_size:
        return f"padding changes the size from {source.padded_byte_size} to {target.padded_byte_size} bytes"
    return None


def _cuts(shape: Shape) -> object:
    return shape.layout.splits and (shape.layout.splits, shape.physical_extents)


def _moved_element(source: Shape, target: Shape) -> str | None:
    if not any("*" in tile for tile in source.layout.tiles + target.layout.tiles):
        old, new = slot_digits(source), slot_digits(target)
        if old == new:
            return None
        suspects = sorted({*_carries(old), *_carries(new)})
        return _first_moved(source, target, suspects) or "the elements lie in another order"
    if source.dims == target.dims and (source.order, source.layout.tiles) == (
        target.order,
        target.layout.tiles,
    ):
        return None
    moved = _first_moved(source, target, range(min(source.elements, MAX_ENUMERATED)))
    if moved is None and source.elements > MAX_ENUMERATED:
        raise ValueError(f"a bitcast test with a '*' tile is limited to {MAX_ENUMERATED} elements")
    return moved


def _carries(digits: Digits, unit: int = 1) -> Iterator[int]:
    """The element numbers at which a digit first turns to 1."""
    for radix, weight in digits:
        yield from (unit,) if isinstance(weight, int) else _carries(weight, unit)
        unit *= radix


def _first_moved(source: Shape, target: Shape, numbers: Iterable[int]) -> str | None:
    for number in numbers:
        index = unravel(number, target.extents)
        old, new = source.offset(unravel(number, source.extents)), target.offset(index)
        if old != new:
            return f"element [{','.join(map(str, index))}] moves from offset {old} to offset {new}"
    return None


def align_layouts(source: Shape, dims: Iterable[int]) -> Shape | None:
    """A shape with extents ``dims`` to which ``source`` reshapes as a bitcast, or None if there is none.

    Attributes are kept. Tiles or splits that cannot be kept raise `ValueError`.

    Examples
    --------
    >>> align_layouts(Shape.parse("f32[4,6]{0,1:S(1)}"), (2, 2, 6))
    Shape.parse('f32[2,2,6]{1,0,2:S(1)}')
    >>> print(align_layouts(Shape.parse("f32[3,4]{0,1}"), (12,)))
    None
    """
    source.require_dense("align_layouts")
    row_major = Shape(source.element_type, dims)
    require_equal_counts("align_layouts", source, row_major)
    extents = row_major.extents
    if extents == source.extents:
        return Shape(source.element_type, extents, source.layout)
    untiled = Shape(source.element_type, source.dims, Layout(source.layout.minor_to_major))
    minor_to_major = _aligned_order(untiled, extents) if source.elements else row_major.layout.minor_to_major
    if minor_to_major is not None:
        layout = replace(source.layout, minor_to_major=minor_to_major, splits=())
        aligned = Shape(source.element_type, extents, layout)
        if not source.layout.splits and reshape_is_bitcast(source, aligned):
            return aligned
    if source.layout.tiles or source.layout.splits:
        raise ValueError(f"align_layouts: cannot keep the tiles or splits of {source} on extents {extents}")
    return None


def _aligned_order(source: Shape, extents: tuple[int, ...]) -> tuple[int, ...] | None:
    """Cut the source's runs of even stride into the new extents. Unit dimensions go outermost."""
    runs = iter(slot_digits(source))
    strides: dict[int, int] = {}
    left, stride = 1, 0
    for dim in reversed(range(len(extents))):
        if extents[dim] == 1:
            strides[dim] = source.elements
            continue
        if left == 1:
            left, weight = next(runs)
            assert isinstance(weight, int)  # Only tiles nest digits.
            stride = weight
        if left % extents[dim]:
            return None
        strides[dim] = stride
        left, stride = left // extents[dim], stride * extents[dim]
    return tuple(sorted(strides, key=strides.__getitem__))


class BitcastStep(NamedTuple):
    """A free transpose by ``perm``, or a free reshape if that is None, and the shape it gives."""

    perm: tuple[int, ...] | None
    shape: Shape


def decompose_bitcast(source: Shape, target: Shape) -> tuple[BitcastStep, ...]:
    """Free transposes and reshapes, three at most, that read the bytes of ``source`` as ``target``.

    Examples
    --------
    >>> for perm, shape in decompose_bitcast(Shape.parse("f32[2,6]{0,1}"), Shape.parse("f32[3,4]{0,1}")):
    ...     print(perm, shape)
    (1, 0) f32[6,2]{1,0}
    None f32[4,3]{1,0}
    (1, 0) f32[3,4]{0,1}
    """
    require_equal_counts("decompose_bitcast", source, target)
    if reshape_is_bitcast(source, target):
        return (BitcastStep(None, target),)
    plain_source, plain_target = normalize(source), normalize(target)
    if obstacle := bitcast_obstacle(plain_source, plain_target):
        raise ValueError(f"decompose_bitcast: no free steps lead from {source} to {target}: {obstacle}")
    places = [target.order.index(dim) for dim in range(target.rank)]
    if plain_source.dims == plain_target.dims:
        return (BitcastStep(tuple(source.order[place] for place in places), target),)
    steps = [BitcastStep(source.order, plain_source)] if plain_source != source else []
    steps.append(BitcastStep(None, plain_target))
    if plain_target != target:
        steps.append(BitcastStep(tuple(places), target))
    return tuple(steps)
