"""Reading and writing the cells that an index names."""

from lexten.ops.index.cells import cell_position, read_cell, write_cells
from lexten.ops.index.reading import nonzero, pad_from_within, read, take_along_axis
from lexten.ops.index.selection import Selection, select
from lexten.ops.index.writing import as_cell, as_value, few_cells, write

__all__ = [
    "Selection",
    "as_cell",
    "as_value",
    "cell_position",
    "few_cells",
    "nonzero",
    "pad_from_within",
    "read",
    "read_cell",
    "select",
    "take_along_axis",
    "write",
    "write_cells",
]
