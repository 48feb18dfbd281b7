"""The seeded inputs that the benchmarks share."""

from pathlib import Path

import numpy as np

import lexten as lx

SHAPE = (2500, 2900, 14000, 17)
MATRIX_SHAPE = (100_000, 100_000)
ENTRIES = 2_000_000
REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


def skewed_coords(rng, shape, count):
    """Each index is a fixed shuffle of floor(n·u²), so a few slices are heavy, as in real data."""
    rows = []
    for dim, extent in enumerate(shape):
        index = (extent * rng.random(count) ** 2).astype(np.int64)
        rows.append(np.random.default_rng(dim).permutation(extent)[index])
    return np.array(rows)


def skewed_tensor(shape=SHAPE, count=ENTRIES, seed=0):
    rng = np.random.default_rng(seed)
    return lx.SparseTensor(
        skewed_coords(rng, shape, count), rng.random(count) + 0.5, shape, duplicates="first"
    )


def partner(tensor, seed=1):
    """A tensor of the same shape and about as many entries, which shares a third of the coordinates."""
    rng = np.random.default_rng(seed)
    coords = skewed_coords(rng, tensor.shape, tensor.nnz)
    common = rng.random(tensor.nnz) < 1 / 3
    coords[:, common] = tensor.entries()[0][:, common]
    return lx.SparseTensor(coords, rng.random(tensor.nnz) + 0.5, tensor.shape, duplicates="first")


def shuffled(tensor, seed=2):
    """Its coordinates and values, in a random sequence."""
    coords, values = tensor.entries()
    sequence = np.random.default_rng(seed).permutation(tensor.nnz)
    return np.ascontiguousarray(coords[:, sequence]), values[sequence]
