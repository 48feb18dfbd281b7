"""MTTKRP, CP and Tucker beside their peers: ``python -m benchmarks.decompose [mttkrp] [cp] [options]``.

A CP or Tucker call starts from a tensor with nothing cached, so its time includes all set-up.
"""

import contextlib
import os
import sys

import numpy as np
import scipy.sparse

import lexten as lx
from benchmarks.harness import Table, measure, milliseconds, print_header, print_row
from benchmarks.workloads import REAL_DATA, skewed_tensor

TENSORS = ("flights5", "babynames", "flights-delay4", "wn18rr")
SWEEPS = 10


def real_tensor(name, dtype=np.float64):
    return lx.load(REAL_DATA / f"{name}.tns.gz").astype(dtype)


def uncached(x):
    return lx.SparseTensor._wrap(x._entries.with_values(x._entries.values, x.fill_value))


def gathered_mttkrp(x, factors, mode):
    """The fastest peer: NumPy gathers the rows, and a SciPy matrix made beforehand sums them."""
    coords = x.coords
    summing = scipy.sparse.csr_array((x.data, (coords[mode], np.arange(x.nnz))), (x.shape[mode], x.nnz))
    first, *rest = [dim for dim in range(x.ndim) if dim != mode]

    def run():
        rows = factors[first].take(coords[first], axis=0)
        for dim in rest:
            rows *= factors[dim].take(coords[dim], axis=0)
        return summing @ rows

    return run


def mttkrp():
    table = Table("MTTKRP, rank 32", seconds=0.2)
    tensors = {"2M skewed": skewed_tensor(), "1,000 skewed": skewed_tensor((25, 29, 140, 17), 1000)}
    tensors["2M, long modes"] = skewed_tensor((300_000, 500_000, 400_000))
    tensors |= {name: real_tensor(name) for name in TENSORS}
    for name, x in tensors.items():
        factors = [np.random.default_rng(dim).random((extent, 32)) for dim, extent in enumerate(x.shape)]
        for mode in (0, 1, x.ndim - 1):
            table.row(
                f"{name}, mode {mode}",
                lambda x=x, factors=factors, mode=mode: lx.mttkrp(x, factors, mode),
                {"NumPy with SciPy": gathered_mttkrp(x, factors, mode)},
                lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8),
                15 if (name, mode) == ("2M skewed", 1) else None,
            )
    table.print_mean()


@contextlib.contextmanager
def without_output():
    """pygenten's C++ code describes the tensor on every call."""
    kept = os.dup(1)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def genten_cp(x, rank, start=None):
    """Returns a call that gives pygenten's fit. Its tensor is built beforehand, as ours is."""
    import pygenten
    import pyttb
    from pygenten.helpers import make_gt_sptensor

    theirs = make_gt_sptensor(pyttb.sptensor(x.coords.T.copy(), x.data[:, None].copy(), x.shape), copy=True)

    @without_output()
    def run():
        given = {} if start is None else {"init": pyttb.ktensor(start)}
        history = pygenten.cp_als(theirs, rank=rank, maxiters=SWEEPS, tol=0, printitn=0, seed=1, **given)[-1]
        return history.lastEntry().fit

    return run


def cp():
    table = Table(f"CP, {SWEEPS} sweeps", seconds=0.5)
    for name, rank in [
        *((name, 16) for name in TENSORS),
        ("flights5", 5),
        ("flights5", 50),
        ("babynames", 10),
    ]:
        x = real_tensor(name)
        start = [np.random.default_rng(dim).random((extent, rank)) for dim, extent in enumerate(x.shape)]
        ours = lx.cp(x, rank, max_iter=SWEEPS, tol=0, init=start)
        np.testing.assert_allclose(ours.fit, genten_cp(x, rank, start)(), atol=1e-6)
        table.row(
            f"{name}, rank {rank}",
            lambda x=x, rank=rank: lx.cp(uncached(x), rank, max_iter=SWEEPS, tol=0, seed=0).fit,
            {"pygenten": genten_cp(x, rank)},
            lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=0.1),  # The starts differ.
            5 if rank == 16 and name in TENSORS[:2] else None,
        )
    table.print_mean()


def options():
    sweeps = {"max_iter": 5, "tol": 0, "seed": 0}
    calls = {
        "CP 16": lambda x: lx.cp(x, 16, **sweeps),
        "non-negative": lambda x: lx.cp(x, 16, non_negative=True, **sweeps),
        "stored only": lambda x: lx.cp(x, 16, stored_only=True, **sweeps),
        "Tucker 8": lambda x: lx.tucker(x, 8, **sweeps),
    }
    print_header("ms a sweep, over 5", "type", *calls)
    for name in TENSORS:
        for dtype in ("float64", "float32"):
            x = real_tensor(name, dtype)
            times = [measure(lambda call=call, x=x: call(uncached(x)), 0.1).best for call in calls.values()]
            print_row(name, dtype, *(milliseconds(time / sweeps["max_iter"]) for time in times))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mttkrp, cp, options)}
    for name in sys.argv[1:] or parts:
        parts[name]()
