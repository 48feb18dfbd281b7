"""Each index form and rearranging function beside pydata/sparse, with fill 0 and NaN.

    python -m benchmarks.rearranging [--entries 1000 1000000] [--fills 0 nan] [ROW ...]

Every row ends in row-major order, as pydata/sparse's results do. Rows that it lacks show our time alone.
"""

import argparse
import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import sparse

import lexten as lx
from benchmarks.harness import Table, measure, milliseconds, print_row
from benchmarks.workloads import skewed_tensor

ROWS = {
    "cell": lambda xp, x, v: x[v.cell],
    "integer first": lambda xp, x, v: x[v.cell[0]],
    "integer last": lambda xp, x, v: x[..., v.cell[2]],
    "slice first": lambda xp, x, v: x[v.quarter],
    "slice middle": lambda xp, x, v: x[:, v.quarter],
    "step": lambda xp, x, v: x[:, :, ::3],
    "step backwards": lambda xp, x, v: x[:, ::-2],
    "new axis": lambda xp, x, v: x[:, None],
    "list first": lambda xp, x, v: x[v.some],
    "list middle": lambda xp, x, v: x[:, v.some],
    "sorted list last": lambda xp, x, v: x[:, :, np.sort(v.few)],
    "two lists": lambda xp, x, v: x[v.points[0], v.points[1]],
    "points": lambda xp, x, v: x[v.points],
    "lists apart": lambda xp, x, v: x[v.points[0][:50], :, v.points[2][:50]],
    "outer lists": lambda xp, x, v: x[np.ix_(v.some, v.some)],
    "mask first": lambda xp, x, v: x[v.mask],
    "mask middle": lambda xp, x, v: x[:, v.mask],
    "sparse mask": lambda xp, x, v: x[v.sparse_mask],
    "take": lambda xp, x, v: xp.take(x, v.few, axis=2),
    "take_along_axis": lambda xp, x, v: xp.take_along_axis(x, v.lines, axis=2),
    "compress": lambda xp, x, v: xp.compress(v.mask, x, axis=1),
    "nonzero": lambda xp, x, v: xp.nonzero(x)[-1],
    "argwhere": lambda xp, x, v: xp.argwhere(x),
    "iterate": lambda xp, x, v: list(x)[-1],
    "permute_dims": lambda xp, x, v: xp.permute_dims(x, (2, 0, 1)),
    "matrix_transpose": lambda xp, x, v: xp.matrix_transpose(x),
    "moveaxis": lambda xp, x, v: xp.moveaxis(x, 0, -1),
    "swapaxes": lambda xp, x, v: x.swapaxes(0, 1),
    "reshape merging": lambda xp, x, v: x.reshape((-1, v.extent)),
    "reshape splitting": lambda xp, x, v: x.reshape((5, -1, v.extent // 2, 2, v.extent)),
    "reshape across": lambda xp, x, v: x.reshape((v.extent * 5, -1, v.extent // 2)),
    "flatten": lambda xp, x, v: x.flatten(),
    "expand_dims": lambda xp, x, v: xp.expand_dims(x, axis=1),
    "squeeze": lambda xp, x, v: xp.squeeze(v.column, axis=3),
    "concatenate first": lambda xp, x, v: xp.concatenate([x, x], axis=0),
    "concatenate last": lambda xp, x, v: xp.concatenate([x, x], axis=2),
    "stack first": lambda xp, x, v: xp.stack([x, x]),
    "stack last": lambda xp, x, v: xp.stack([x, x], axis=3),
    "unstack": lambda xp, x, v: xp.unstack(x, axis=1)[-1],
    "split": lambda xp, x, v: xp.split(x, 10, axis=1)[-1],
    "broadcast_to first": lambda xp, x, v: xp.broadcast_to(x, (3, *x.shape)),
    "broadcast_to last": lambda xp, x, v: xp.broadcast_to(v.column, (*x.shape, 3)),
    "broadcast_arrays": lambda xp, x, v: xp.broadcast_arrays(v.column, v.column[:1, :1, :1, [0, 0]])[0],
    "pad": lambda xp, x, v: xp.pad(x, 3, constant_values=x.fill_value),
    "roll first": lambda xp, x, v: xp.roll(x, 7, axis=0),
    "roll last": lambda xp, x, v: xp.roll(x, 7, axis=2),
    "roll flat": lambda xp, x, v: xp.roll(x, 7),
    "flip": lambda xp, x, v: xp.flip(x),
    "flip middle": lambda xp, x, v: xp.flip(x, axis=1),
    "tile": lambda xp, x, v: xp.tile(x, (1, 2, 2)),
    "repeat": lambda xp, x, v: xp.repeat(x, 2, axis=1),
    "diagonal": lambda xp, x, v: xp.diagonal(x, axis1=1, axis2=2),
    "diagonalize": lambda xp, x, v: xp.diagonalize(x, axis=1),
    "triu": lambda xp, x, v: xp.triu(x, 1),
    "tril": lambda xp, x, v: xp.tril(x, 1),
    "windows": lambda xp, x, v: xp.lib.stride_tricks.sliding_window_view(x, 3, axis=1),
    "assign cells": lambda xp, x, v: assign_cells(xp, x, v),
    "assign points": lambda xp, x, v: assigned(xp, x, v.points, 2.0),
    "assign box": lambda xp, x, v: assigned(xp, x, np.s_[:10, :10, :10], 2.0),
}
NEED_ZERO_FILL = {"nonzero", "argwhere", "diagonalize", "triu", "tril"}  # Under NaN they give dense results.


def assigned(xp, x, index, value):
    target = x.asformat("dok") if xp is sparse else x.copy()
    target[index] = value
    return target.asformat("coo")


def assign_cells(xp, x, v):
    target = x.asformat("dok") if xp is sparse else x.copy()
    for position in v.cells:
        target[position] = 2.0
    return target.asformat("coo")


def inputs(xp, tensor, fill):
    rng, extent = np.random.default_rng(0), tensor.shape[0]
    x = xp.COO(tensor.coords.copy(), tensor.data.copy(), tensor.shape, fill_value=fill)
    points = tensor.coords[:, rng.integers(tensor.nnz, size=1000)]
    return x, SimpleNamespace(
        extent=extent,
        cell=tuple(points[:, 0].tolist()),
        cells=list(map(tuple, points.T.tolist())),
        points=tuple(points),
        quarter=slice(extent // 4, extent // 2),
        some=rng.integers(extent, size=extent // 4),
        few=rng.permutation(extent)[:10],  # pydata/sparse reads every entry for each position on a late axis.
        mask=rng.random(extent) < 0.5,
        lines=rng.integers(extent, size=(extent, 1, 4)),
        sparse_mask=xp.COO(tensor.coords[:, ::2], True, tensor.shape),
        column=x.reshape((*x.shape, 1)),
    )


def in_row_major_order(row, arguments):
    result = row(lx, *arguments)
    return result.reorder() if isinstance(result, lx.SparseTensor) else result


def check_same(ours, theirs):
    for name in ("shape", "fill_value", "coords", "data") if isinstance(ours, lx.SparseTensor) else ("real",):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def cube(count):
    return skewed_tensor((10 * round(math.sqrt(count) / 5),) * 3, count)


def pydata_has(row, fill):
    try:
        row(sparse, *inputs(sparse, cube(1000), fill))
    except (AttributeError, IndexError, NotImplementedError, RuntimeError, ValueError):
        return False
    return True


def run(count, fill, names, seconds):
    tensor = cube(count)
    ours, theirs = inputs(lx, tensor, fill), inputs(sparse, tensor, fill)
    table = Table(f"{count:,} entries, fill {fill}", seconds)
    for name in names:
        if fill != 0 and name in NEED_ZERO_FILL:
            continue
        our_call = partial(in_row_major_order, ROWS[name], ours)
        if pydata_has(ROWS[name], fill):
            table.row(name, our_call, {"pydata": partial(ROWS[name], sparse, *theirs)}, check_same, 1)
        else:
            timing = measure(our_call, seconds)
            print_row(name, milliseconds(timing.best), milliseconds(timing.first), "none", "", "", "")
    if table.ratios:
        table.print_mean()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="the start of a row's name; all by default")
    parser.add_argument("--entries", nargs="+", type=int, default=[1000, 1_000_000])
    parser.add_argument("--fills", nargs="+", type=float, default=[0.0, np.nan])
    parser.add_argument("--seconds", type=float, default=0.1, help="how long to repeat each call")
    options = parser.parse_args()
    names = [name for name in ROWS if name.startswith(tuple(options.rows) or "")]
    for count in options.entries:
        for fill in options.fills:
            run(count, fill, names, options.seconds)


if __name__ == "__main__":
    main()
