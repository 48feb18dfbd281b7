"""From NumPy's strides to an order of dimensions."""

from __future__ import annotations

from collections.abc import Sequence


def order_of_strides(extents: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, ...] | None:
    """The order, most significant first, that gives these byte strides; None if they leave gaps or run back.

    Row-major wins where several orders fit, as they do when there are extents of 1 or 0.
    """
    order = list(range(len(extents)))
    if 0 in extents:
        return tuple(order)
    places = [dim for dim in order if extents[dim] > 1]
    by_stride = sorted(places, key=lambda dim: -strides[dim])
    expected = itemsize
    for dim in reversed(by_stride):
        if strides[dim] != expected:
            return None
        expected *= extents[dim]
    if by_stride != places:
        # A unit dimension may sit anywhere, but its stride tells where it was put.
        order.sort(key=lambda dim: (-strides[dim], extents[dim] == 1, -dim))
    return tuple(order)
