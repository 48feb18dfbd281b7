"""Stepping through the indices of an array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lexten.shapes.shape import Shape


def walk_indices(
    shape: Shape,
    base: Sequence[int] | None = None,
    count: Sequence[int] | None = None,
    step: Sequence[int] | None = None,
) -> Iterator[tuple[int, ...]]:
    """Visit the box from ``base`` up to ``base + count`` in layout order, the minor dimension fastest.

    Examples
    --------
    >>> list(walk_indices(Shape.parse("f32[2,5]{0,1}"), base=(0, 1), step=(1, 2)))
    [(0, 1), (1, 1), (0, 3), (1, 3)]
    """
    extents = shape.extents
    if any(given is not None and len(given) != len(extents) for given in (base, count, step)):
        raise ValueError(f"walk_indices: base, count and step each need {len(extents)} entries for {shape}")
    base = [0] * len(extents) if base is None else base
    count = [n - first for n, first in zip(extents, base, strict=True)] if count is None else count
    step = [1] * len(extents) if step is None else step
    if min(step, default=1) < 1:
        raise ValueError(f"walk_indices: every step must be at least 1, not {tuple(step)}")
    if not all(0 <= first <= first + span <= n for first, span, n in zip(base, count, extents, strict=True)):
        raise IndexError(f"walk_indices: the box of {tuple(count)} from {tuple(base)} leaves {shape}")
    ranges = [range(first, first + span, by) for first, span, by in zip(base, count, step, strict=True)]
    return _walk(ranges, shape.layout.minor_to_major)


def next_index(shape: Shape, index: Sequence[int]) -> tuple[int, ...] | None:
    """The index after ``index`` in row-major order, whatever the layout; None after the last.

    Examples
    --------
    >>> next_index(Shape.parse("f32[2,3]"), (0, 2)), next_index(Shape.parse("f32[2,3]"), (1, 2))
    ((1, 0), None)
    """
    successor = list(shape.checked_index(index))
    ranges = [range(extent) for extent in shape.extents]
    return tuple(successor) if _advance(successor, ranges, range(shape.rank)[::-1]) else None


def compare_indices(left: Sequence[int], right: Sequence[int]) -> int:
    """-1, 0 or 1 as ``left`` comes before, at or after ``right`` in row-major order."""
    if len(left) != len(right):
        raise ValueError(f"compare_indices: {tuple(left)} and {tuple(right)} differ in length")
    return int(tuple(left) > tuple(right)) - int(tuple(left) < tuple(right))


def _walk(ranges: list[range], minor_to_major: Sequence[int]) -> Iterator[tuple[int, ...]]:
    # Not itertools.product, which would first list every range.
    index = [span.start for span in ranges]
    more = all(ranges)
    while more:
        yield tuple(index)
        more = _advance(index, ranges, minor_to_major)


def _advance(index: list[int], ranges: list[range], minor_to_major: Sequence[int]) -> bool:
    for dim in minor_to_major:
        index[dim] += ranges[dim].step
        if index[dim] < ranges[dim].stop:
            return True
        index[dim] = ranges[dim].start
    return False
