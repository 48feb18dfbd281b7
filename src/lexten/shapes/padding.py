"""The order of dimensions that wastes least on padding."""

from __future__ import annotations

import itertools
import math

from lexten.shapes.edits import with_order
from lexten.shapes.shape import Shape
from lexten.shapes.tiling import tile_steps

MAX_ORDERS_TRIED = 50_000


def least_padded(shape: Shape) -> Shape:
    """The same array and tiles in the order of dimensions that takes least space; ``shape`` itself on a tie.

    Raises `ValueError` if that takes trying more than `MAX_ORDERS_TRIED` orders.

    Examples
    --------
    >>> least_padded(Shape.parse("f32[1024,3]{1,0:T(8,128)}"))
    Shape.parse('f32[1024,3]{0,1:T(8,128)}')
    """
    if shape.padded_byte_size == shape.byte_size or not shape.layout.tiles:
        return shape
    extents, tiles = shape.extents, shape.layout.tiles
    # Only the choice of the dimensions that a tile reaches matters.
    steps, _ = tile_steps(shape.physical_extents, tiles)
    reached = shape.rank - min(len(step.kept) for step in steps)
    if math.perm(shape.rank, reached) > MAX_ORDERS_TRIED:
        raise ValueError(f"least_padded: {shape} has more than {MAX_ORDERS_TRIED} orders to try")
    elements = shape.elements

    def slots(minor: tuple[int, ...]) -> int:
        covered = tuple(extents[dim] for dim in minor)
        return elements // math.prod(covered) * math.prod(tile_steps(covered, tiles)[1])

    # Listing from the minor end makes the first of equal orders the one nearest to the present order.
    choices = (minor[::-1] for minor in itertools.permutations(shape.layout.minor_to_major, reached))
    minor = min(choices, key=slots)
    best = with_order(shape, [*(dim for dim in shape.order if dim not in minor), *minor])
    return best if best.padded_byte_size < shape.padded_byte_size else shape
