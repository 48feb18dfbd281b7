"""Comparisons of shapes that leave layouts aside."""

from __future__ import annotations

from typing import Literal

from lexten.shapes.shape import Shape


def compatible(left: Shape, right: Shape, *, types: Literal["same", "floats", "any"] = "same") -> bool:
    """Whether the trees, types and extents agree. Layouts are ignored, and ``?`` matches any extent.

    ``types="floats"`` takes all float types for one, and ``types="any"`` ignores element types.

    Examples
    --------
    >>> a, b = Shape.parse("f32[<=3,?]{0,1}"), Shape.parse("bf16[3,7]")
    >>> compatible(a, b), compatible(a, b, types="floats")
    (False, True)
    """
    if types not in ("same", "floats", "any"):
        raise ValueError(f"compatible: types must be 'same', 'floats' or 'any', not {types!r}")
    if not (left.is_array and right.is_array):
        return (
            left.element_type == right.element_type
            and len(left.members) == len(right.members)
            and all(compatible(a, b, types=types) for a, b in zip(left.members, right.members, strict=True))
        )
    both_float = left.element_type.kind == right.element_type.kind == "float"
    return (
        (left.element_type == right.element_type or types == "any" or (types == "floats" and both_float))
        and left.rank == right.rank
        and all(a == b or None in (a, b) for a, b in zip(left.dims, right.dims, strict=True))
    )


def same_structure(left: Shape, right: Shape) -> bool:
    """Whether the tuple trees agree, whatever their leaves."""
    if not (left.is_tuple and right.is_tuple):
        return left.is_tuple == right.is_tuple
    return len(left.members) == len(right.members) and all(map(same_structure, left.members, right.members))


def unmodified_dims(source: Shape, target: Shape) -> tuple[tuple[int, int], ...]:
    """The pairs of a source and a target dimension whose coordinate a reshape leaves alone.

    Examples
    --------
    >>> unmodified_dims(Shape.parse("f32[2,2,3,5]"), Shape.parse("f32[4,3,5]"))
    ((2, 1), (3, 2))
    """
    require_equal_counts("unmodified_dims", source, target)
    old, new = source.extents, target.extents
    pairs = []
    i = j = 0
    before_old = before_new = 1
    while i < len(old) and j < len(new):
        if before_old == before_new and old[i] == new[j]:
            pairs.append((i, j))
            take_old = take_new = True
        elif before_old == before_new:
            take_old = old[i] == 1 or (new[j] != 1 and old[i] < new[j])
            take_new = not take_old
        else:
            # A product of 0 is final, so it is the other side that must catch up.
            take_old = before_new == 0 or 0 < before_old < before_new
            take_new = not take_old
        if take_old:
            before_old, i = before_old * old[i], i + 1
        if take_new:
            before_new, j = before_new * new[j], j + 1
    return tuple(pairs)


def unit_dims_changed(source: Shape, target: Shape) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The source dimensions removed and target dimensions added, if a reshape only moves 1s; else None.

    Examples
    --------
    >>> unit_dims_changed(Shape.parse("f32[9,1,4]"), Shape.parse("f32[1,9,4,1]"))
    ((1,), (0, 3))
    """
    require_equal_counts("unit_dims_changed", source, target)
    if [n for n in source.extents if n != 1] != [n for n in target.extents if n != 1]:
        return None
    pairs = dict(unmodified_dims(source, target))
    removed = set(range(source.rank)) - pairs.keys()
    added = set(range(target.rank)) - set(pairs.values())
    return tuple(sorted(removed)), tuple(sorted(added))


def require_equal_counts(what: str, source: Shape, target: Shape) -> None:
    if source.elements != target.elements:
        raise ValueError(
            f"{what}: {source} has {source.elements} elements but {target} has {target.elements}"
        )
