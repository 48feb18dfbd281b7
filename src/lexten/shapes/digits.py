"""A canonical form of the map from an element's row-major number to its slot.

Write the number in a mixed radix; the slot is the sum of what each digit contributes. With every digit as
wide as it can be, two shapes place their elements alike exactly when their digits are equal, so a bitcast
test takes no time to speak of at any size.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from lexten.shapes.shape import Shape
from lexten.shapes.tiling import row_major_strides, tile_steps


class Digit(NamedTuple):
    """A digit ``d`` adds ``d * weight``; where a tile does not divide it, it has digits of its own."""

    radix: int
    weight: int | Digits


Digits = tuple[Digit, ...]  # Least significant first.


class _Cut(NamedTuple):
    """A coordinate ``i`` that a tile cut into ``i // size`` and ``i % size``."""

    size: int
    outer: int | _Cut
    inner: int | _Cut


def slot_digits(shape: Shape) -> Digits:
    """The canonical digits of an array that is not empty and has no ``*`` in its tiles."""
    steps, final = tile_steps(shape.physical_extents, shape.layout.tiles)
    weights: list[int | _Cut] = [*row_major_strides(final)]
    for step in reversed(steps):
        kept, cut = len(step.kept), len(step.sizes)
        weights[kept:] = map(_Cut, step.sizes, weights[kept:-cut], weights[-cut:])
        del weights[: len(weights) - len(step.before)]  # The 1s that a long tile put in front.
    by_dim, extents = dict(zip(shape.order, weights, strict=True)), shape.extents
    wide = [dim for dim in range(shape.rank) if extents[dim] > 1]
    digits: Digits = ()
    for dim in reversed(wide):
        own = _digits_of(by_dim[dim], extents[dim])
        digits += own if dim == wide[0] else _wrapping_at(own, extents[dim])
    return _fused(digits)


def _digits_of(weight: int | _Cut, count: int) -> Digits:
    """The digits of a coordinate below ``count``."""
    if count == 1:
        return ()
    if isinstance(weight, int):
        return (Digit(count, weight),)
    size, outer, inner = weight
    if count <= size:
        return _digits_of(inner, count)
    *low, top = _fused(_wrapping_at(_digits_of(inner, size), size) + _digits_of(outer, -(-count // size)))
    # The padding of the last tile must not count towards the top digit.
    return (*low, Digit(-(-count // math.prod(digit.radix for digit in low)), top.weight))


def _wrapping_at(digits: Digits, period: int) -> Digits:
    """Regroup the digits of a number below ``period`` so that their radices multiply to just that."""
    for place, (radix, weight) in enumerate(digits):
        if period % radix == 0:
            period //= radix
            continue
        whole, ragged = digits[:place], digits[place:]
        shared = math.gcd(radix, period)
        if shared > 1 and isinstance(weight, int):
            whole += (Digit(shared, weight),)
            ragged = (Digit(radix // shared, weight * shared), *ragged[1:])
            period //= shared
        return (*whole, Digit(period, ragged))
    return digits


def _fused(digits: Iterable[Digit]) -> Digits:
    fused: list[Digit] = []
    for digit in digits:
        if fused and isinstance(fused[-1].weight, int) and digit.weight == fused[-1].weight * fused[-1].radix:
            fused[-1] = Digit(fused[-1].radix * digit.radix, fused[-1].weight)
        else:
            fused.append(digit)
    return tuple(fused)
