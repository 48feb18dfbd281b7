"""Event tables to labelled tensors, and back."""

from lexten.io.tables.build import from_table
from lexten.io.tables.export import to_table

__all__ = ["from_table", "to_table"]
