"""Tensors and tables in files."""

import os
import sys

from lexten.memory import address_space_limit

# Arrow's own allocator reserves a gibibyte of addresses at once, which under `ulimit -v` leaves little for tensors.
if address_space_limit() and "ARROW_DEFAULT_MEMORY_POOL" not in os.environ:
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    if loaded := sys.modules.get("pyarrow"):
        loaded.set_memory_pool(loaded.system_memory_pool())
