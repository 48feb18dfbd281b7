"""A product of dense factors, computed only where a sparse operand has entries."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from lexten.contract.compressed import flat_indices
from lexten.contract.terms import Array, Term, within, without
from lexten.entries import Entries, prune
from lexten.kernels import index_type, is_computable, spans
from lexten.kernels.lanes import LINE_BYTES
from lexten.kernels.sampled import sample

MIN_PRODUCTS_PER_THREAD = 1 << 19


def sampled_product(sparse: Term, factors: Sequence[Term]) -> Term:
    """Scale each entry by the factors' product, summed over the labels that they all have and the entries lack."""
    entries: Entries = sparse.value
    summed = without(factors[0].labels, sparse.labels)
    kind = index_type(*[factor.value.size for factor in factors])
    rows, matrices = [], []
    for factor in factors:
        shared = within(factor.labels, sparse.labels)
        dims, array = sparse.axes(shared), np.ascontiguousarray(factor.arranged(shared + summed))
        derive = functools.partial(flat_indices, entries.keys, entries.layout, dims, kind)
        rows.append(entries.cached(("flat indices", entries.order, dims, kind), derive))
        matrices.append(array.reshape(math.prod(array.shape[: len(shared)]), -1))
    values = _sample(tuple(rows), tuple(matrices), entries.values)
    return Term(prune(entries.with_values(values, entries.fill)), sparse.labels)


def _sample(rows: tuple[Array, ...], matrices: tuple[Array, ...], values: Array) -> Array:
    length = matrices[0].shape[1]
    if not is_computable(values.dtype):
        with np.errstate(all="ignore"):
            pairs = list(zip(rows, matrices, strict=True))
            return values * sum(math.prod(matrix[row, j] for row, matrix in pairs) for j in range(length))
    per_line = LINE_BYTES // values.itemsize
    out = np.empty_like(values)
    shares = spans(len(values), max(MIN_PRODUCTS_PER_THREAD // (length + 16), 1))
    sample(min(1 << (length.bit_length() - 1), per_line), per_line).over(shares, rows, matrices, values, out)
    return out
