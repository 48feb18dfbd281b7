"""Other libraries' sparse arrays, recognised without importing those libraries."""

import sys
from typing import Any

from lexten.entries import Entries, from_coords


def foreign_entries(array: Any) -> Entries | None:
    """Copy another library's sparse array. None for anything else."""
    if (scipy_sparse := sys.modules.get("scipy.sparse")) and scipy_sparse.issparse(array):
        coo = array.tocoo()
        return from_coords(coo.coords, coo.data, coo.shape)
    return None
