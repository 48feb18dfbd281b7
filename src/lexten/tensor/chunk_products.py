"""The MTTKRP of a Dask array. Its chunks stay where they are, and rows of the factors go to them."""

import warnings
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.tensor.core import SparseTensor, wrap

ChunkProduct = Callable[[Any, list[Any], int], NDArray[Any]]


def check_chunk_sizes(x: Any, name: str) -> None:
    if any(extent != extent for extent in x.shape):
        raise ValueError(f"{name}: the sizes of the chunks are unknown; call compute_chunk_sizes() first")


def send_factor(factor: NDArray[Any], x: Any, dim: int) -> Any:
    """Cut a factor's rows as ``x`` is cut along ``dim``, and leave the pieces on the workers.

    They go through the scheduler, which can supply them again when a worker dies. Scattered data would be lost.
    """
    pieces = import_module("dask.array").from_array(factor, (x.chunks[dim], -1), name=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return pieces.persist()


def summed_over_chunks(
    product: ChunkProduct, x: Any, sent: Mapping[int, Any], mode: int, dtype: np.dtype[Any]
) -> NDArray[Any]:
    """Add up ``product(chunk, its rows of each factor, mode)``. ``sent`` has the other modes' factors."""
    rank, others = x.ndim, [dim for dim in range(x.ndim) if dim != mode]
    partial_sums = import_module("dask.array").blockwise(
        _chunk_sum,
        (*others, mode, rank),
        x,
        tuple(range(x.ndim)),
        *[part for dim in others for part in (sent[dim], (dim, rank))],
        product=product,
        mode=mode,
        result_type=dtype,
        adjust_chunks=dict.fromkeys(others, 1),
        align_arrays=False,
        meta=np.empty((0,) * (x.ndim + 1), dtype),
    )
    return partial_sums.sum(axis=tuple(range(len(others))), dtype=dtype).compute()


def _chunk_sum(
    chunk: Any, *rows: NDArray[Any], product: ChunkProduct, mode: int, result_type: Any
) -> NDArray[Any]:
    if isinstance(chunk, SparseTensor):
        # The view has its own cache. One left on the chunk would be memory that Dask neither counts nor spills.
        chunk = wrap(chunk._entries.between(0, chunk.nnz))
    sums = product(chunk, [*rows[:mode], None, *rows[mode:]], mode)
    return sums.astype(result_type, copy=False)[(None,) * len(rows)]
