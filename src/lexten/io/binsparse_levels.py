"""Binsparse's descriptor and its tree of levels, whichever container holds the arrays."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from lexten.entries.compressed import expand_pointers, unravel
from lexten.entries.coordinates import narrowest_type
from lexten.io.columns import Column, narrowed
from lexten.io.contents import Contents, stored_order, stored_shape
from lexten.io.errors import FormatError
from lexten.io.symmetry import SYMMETRIES, mirror
from lexten.memory import require_memory

Level = tuple[str, int]
ReadArray = Callable[[str], Column]

TYPES = {
    **{name: np.dtype(name) for name in ("float32", "float64")},
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "bint8": np.dtype(bool),
    "complex[float32]": np.dtype(np.complex64),
    "complex[float64]": np.dtype(np.complex128),
}

_DENSE, _SPARSE = ("dense", 1), ("sparse", 1)
_NAMED_FORMATS: dict[str, list[Level]] = {
    "DVEC": [_DENSE],
    "CVEC": [_SPARSE],
    "DMAT": [_DENSE, _DENSE],
    "DMATR": [_DENSE, _DENSE],
    "DMATC": [_DENSE, _DENSE],
    "CSR": [_DENSE, _SPARSE],
    "CSC": [_DENSE, _SPARSE],
    "DCSR": [_SPARSE, _SPARSE],
    "DCSC": [_SPARSE, _SPARSE],
    "COO": [("sparse", 2)],
    "COOR": [("sparse", 2)],
    "COOC": [("sparse", 2)],
}
_BY_COLUMN = ("DMATC", "CSC", "DCSC", "COOC")


def read(descriptor: str | bytes, read_array: ReadArray) -> Contents:
    """Read a tensor, given its JSON descriptor and a way to read its arrays by name."""
    header = json.loads(descriptor)["binsparse"]
    if not re.fullmatch(r"0\.1(\.\d+)?", str(header["version"])):
        raise FormatError(f"this is version {header['version']} of binsparse; lexten reads version 0.1")
    shape, count = stored_shape(header["shape"]), header["number_of_stored_values"]
    levels, order = _levels(header, len(shape))
    values = _read_values(
        "values", count, header, read_array
    )  # First, to show that the count is no mere claim.
    stored = _expand(levels, [shape[dim] for dim in order], count, read_array)
    columns = [stored[order.index(dim)] for dim in range(len(shape))]
    if (structure := header.get("structure", "general")) != "general":
        symmetry = structure.removesuffix("_lower").removesuffix("_upper").replace("_", "-")
        if symmetry not in SYMMETRIES:
            raise FormatError(f"binsparse has no structure {structure!r}")
        columns, values = mirror(symmetry, columns, values, shape)
    fill = _read_values("fill_value", 1, header, read_array) if header.get("fill") else None
    return Contents(shape, columns, values, fill, order)


def _levels(header: dict[str, Any], rank: int) -> tuple[list[Level], tuple[int, ...]]:
    name = header.get("format", "custom")
    if name == "custom":
        custom, levels = header["custom"], []
        level, order = custom["level"], custom.get("transpose") or range(rank)
        while level["level_desc"] != "element":
            if level["level_desc"] not in ("dense", "sparse") or level["rank"] < 1:
                raise FormatError(f"binsparse has no level {level['level_desc']!r} of rank {level['rank']}")
            levels.append((level["level_desc"], level["rank"]))
            level = level["level"]
    elif name in _NAMED_FORMATS:
        levels, order = _NAMED_FORMATS[name], (1, 0) if name in _BY_COLUMN else range(rank)
    else:
        raise FormatError(f"binsparse has no format {name!r}")
    if (covered := sum(level_rank for _, level_rank in levels)) != rank:
        raise FormatError(f"the format has {covered} dimensions, but the shape has {rank}")
    return levels, stored_order(order, rank)


def _expand(levels: list[Level], extents: list[int], count: int, read_array: ReadArray) -> list[Column]:
    """Return each stored dimension's indices. Goes down to check all sizes, and then up from the entries."""
    descent = []
    first, positions = 0, 1
    for kind, rank in levels:
        dims, indices, parents = range(first, first + rank), None, None
        if kind == "dense":
            positions *= math.prod(extents[dim] for dim in dims)
        else:
            indices = [narrowed(read_array(f"indices_{d}"), extents[d], f"'indices_{d}'") for d in dims]
            if len(shapes := {column.shape for column in indices}) > 1:
                raise FormatError(f"the indices of one level have different lengths: {sorted(shapes)}")
            if first:
                name = f"pointers_to_{first}"
                parents = expand_pointers(read_array(name), positions, indices[0].size, name)
            positions = indices[0].size
        descent.append((dims, indices, parents))
        first += rank
    if positions != count:
        raise FormatError(f"the descriptor promises {count} values, but the indices place {positions}")

    columns: list[Column] = []
    places = None  # Each entry's position in the present level; None while that is its own number.
    for dims, indices, parents in reversed(descent):
        if indices is None:
            if places is None:
                require_memory(count * 32, f"a dense level of {count:,} values", "read it as a dense array")
                places = np.arange(count, dtype=narrowest_type(count))
            places, indices = unravel(places, [extents[dim] for dim in dims])
        elif places is None:
            places = parents
        else:
            indices = [column[places] for column in indices]
            places = None if parents is None else parents[places]
        columns[:0] = indices
    return columns


def _read_values(name: str, count: int, header: dict[str, Any], read_array: ReadArray) -> Column:
    declared = header["data_types"].get(name) or header["data_types"]["values"]
    iso = re.fullmatch(r"iso\[(.*)\]", declared)
    if (dtype := TYPES.get(iso[1] if iso else declared)) is None:
        raise FormatError(f"binsparse has no type {declared!r}")
    array = read_array(name).reshape(-1)
    part_type = np.empty(0, dtype).real.dtype
    values = array.astype(part_type, copy=False)
    if values is not array and dtype.kind != "b" and not np.array_equal(values, array, equal_nan=True):
        raise FormatError(f"{name!r} is declared as {declared}, which cannot hold its {array.dtype} values")
    needed = (1 if iso else count) * dtype.itemsize // part_type.itemsize
    if values.size != needed:
        raise FormatError(f"{name!r} holds {values.size} numbers, but the descriptor promises {needed}")
    return np.broadcast_to(values.view(dtype), count) if iso else values.view(dtype)
