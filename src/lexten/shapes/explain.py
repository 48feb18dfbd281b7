"""The facts that ``lexten shape`` prints, as plain dictionaries."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from lexten.shapes.bitcast import bitcast_obstacle
from lexten.shapes.padding import least_padded
from lexten.shapes.shape import Shape


def explain(shape: Shape) -> dict[str, Any]:
    """Sizes, strides and padding. A fact that the shape lacks, such as the strides of a tiled one, is None.

    Examples
    --------
    >>> facts = explain(Shape.parse("f32[1024,3]{1,0:T(8,128)}"))
    >>> facts["padding_bytes"], facts["least_padded"]["shape"]
    (512000, 'f32[1024,3]{0,1:T(8,128)}')
    """
    facts: dict[str, Any] = {"shape": str(shape), "element_type": shape.element_type.name}
    size, padded = (shape.total_bytes(padded=p) if shape.is_bounded else None for p in (False, True))
    sizes = {
        "byte_size": size,
        "padded_byte_size": padded,
        "padding_bytes": None if size is None or padded is None else padded - size,
    }
    if not shape.is_array:
        inner = shape.leaves() if shape.is_tuple else (((), member) for member in shape.members)
        return facts | sizes | {"leaves": [{"path": path, **explain(leaf)} for path, leaf in inner]}
    strided = shape.is_bounded and not (shape.layout.tiles or shape.is_sparse)
    best = least_padded_or_none(shape)
    return facts | {
        "dims": shape.dims,
        "dynamic": shape.dynamic,
        "order": shape.order,
        "tiles": shape.layout.tiles,
        "element_bits": shape.element_bits,
        "memory_space": shape.layout.memory_space,
        "elements": shape.elements if shape.is_bounded else None,
        **sizes,
        "strides": shape.strides if strided else None,
        "byte_strides": shape.byte_strides if strided and shape.element_bits % 8 == 0 else None,
        "least_padded": best
        and {"shape": str(best), "order": best.order, "padded_byte_size": best.padded_byte_size},
    }


def least_padded_or_none(shape: Shape) -> Shape | None:
    """None where there is no answer: the shape has no bound, or too many orders to try."""
    with suppress(ValueError):
        return least_padded(shape)
    return None


def change_obstacle(source: Shape, target: Shape, perm: Iterable[int] | None = None) -> str | None:
    """Why a reshape, or a transpose by ``perm``, must move data; None if it is free.

    Beyond `bitcast_obstacle`, this looks at memory spaces and into tuples.
    """
    if perm is not None or (source.is_array and target.is_array):
        obstacle = bitcast_obstacle(source, target, perm)
        old, new = source.layout.memory_space, target.layout.memory_space
        return obstacle or (f"the memory space changes from {old} to {new}" if old != new else None)
    if source.element_type != target.element_type or len(source.members) != len(target.members):
        return f"{source} and {target} differ in structure"
    obstacles = enumerate(map(change_obstacle, source.members, target.members))
    return next((f"member {number}: {obstacle}" for number, obstacle in obstacles if obstacle), None)


def explain_change(source: Shape, target: Shape, perm: Iterable[int] | None = None) -> dict[str, Any]:
    """Whether going from ``source`` to ``target`` is free, and if not, why.

    Without ``perm`` the change is a reshape. ``free_transpose`` is then a ``perm`` that would be free.

    Examples
    --------
    >>> change = explain_change(Shape.parse("f32[2,3]{1,0}"), Shape.parse("f32[3,2]{0,1}"))
    >>> change["operation"], change["free"], change["free_transpose"]
    ('reshape', False, (1, 0))
    """
    perm = None if perm is None else tuple(perm)
    reason = change_obstacle(source, target, perm)
    same_extents = source.dims == target.dims
    return {
        "to": str(target),
        "operation": "transpose" if perm is not None else "relayout" if same_extents else "reshape",
        "perm": perm,
        "free": reason is None,
        "reason": reason,
        "free_transpose": _free_transpose(source, target) if reason and perm is None else None,
    }


def _free_transpose(source: Shape, target: Shape) -> tuple[int, ...] | None:
    if not (source.is_array and target.is_array and source.physical_extents == target.physical_extents):
        return None
    perm = tuple(source.order[target.order.index(dim)] for dim in range(target.rank))
    return None if change_obstacle(source, target, perm) else perm
