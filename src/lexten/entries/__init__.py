"""Sorted, bit-packed keys with their values, and the few primitives that every operation is planned over."""

from lexten.entries.build import from_coords, from_dense, from_keys, to_dense
from lexten.entries.join import concatenate
from lexten.entries.layout import KeyLayout, Keys, key_layout
from lexten.entries.order import reorder, row_major
from lexten.entries.pack import pack, repack, unpack
from lexten.entries.runs import fold_runs, run_offsets
from lexten.entries.search import find, find_runs, values_at
from lexten.entries.select import compress, crop, prune, take
from lexten.entries.sort import argsort_keys, sort_keys
from lexten.entries.store import Entries

__all__ = [
    "Entries",
    "KeyLayout",
    "Keys",
    "argsort_keys",
    "compress",
    "concatenate",
    "crop",
    "find",
    "find_runs",
    "fold_runs",
    "from_coords",
    "from_dense",
    "from_keys",
    "key_layout",
    "pack",
    "prune",
    "reorder",
    "repack",
    "row_major",
    "run_offsets",
    "sort_keys",
    "take",
    "to_dense",
    "unpack",
    "values_at",
]
