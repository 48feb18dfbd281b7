"""Every elementwise function beside pydata/sparse, on few and many entries, with fill values 0 and NaN.

python -m benchmarks.elementwise [--entries 1000 1000000] [--fill 0 nan] [--only NAME ...] [--part 1/4]
"""

import argparse
import operator

import numpy as np
import sparse

import lexten as lx
from benchmarks.harness import Table
from benchmarks.workloads import partner, skewed_tensor
from lexten.tensor.functions import ufuncs

SHAPE = (250, 290, 1400, 17)
VECTOR = np.linspace(1, 2, SHAPE[2])[:, None]
MASK = np.arange(SHAPE[1])[:, None, None] % 2 == 0

# Each takes the library, two tensors of one shape, and one that has extent 1 along dimension 2.
CALLS = {
    "x * 2": lambda xp, x, y, s: x * 2,
    "x > 1": lambda xp, x, y, s: x > 1,
    "x ** 2": lambda xp, x, y, s: x**2,
    "x += y": lambda xp, x, y, s: operator.iadd(x.copy(deep=False), y),
    "x * vector": lambda xp, x, y, s: x * VECTOR,
    "x * broadcast sparse": lambda xp, x, y, s: x * s,
    "x / (broadcast sparse + 1)": lambda xp, x, y, s: x / (s + 1),
    "where(mask, x, fill)": lambda xp, x, y, s: np.where(MASK, x, x.fill_value),
    "where(x > 1, x, y)": lambda xp, x, y, s: xp.where(x > 1, x, y),
    "elemwise": lambda xp, x, y, s: xp.elemwise(lambda a, b: a * a + b, x, y),
    "astype": lambda xp, x, y, s: xp.astype(x, np.float32),
    "clip": lambda xp, x, y, s: xp.clip(x, 0, 1),
    "round": lambda xp, x, y, s: xp.round(x, 1),
    "real": lambda xp, x, y, s: xp.real(x),
    "imag": lambda xp, x, y, s: xp.imag(x),
    "isposinf": lambda xp, x, y, s: xp.isposinf(x),
    "isneginf": lambda xp, x, y, s: xp.isneginf(x),
    "interp": lambda xp, x, y, s: xp.interp(x, [0, 1, 2], [0, 3, 4]),
}
# pydata/sparse has these only through its `elemwise`.
for name in ("angle", "fix", "i0", "iscomplex", "isreal", "nan_to_num", "sinc"):
    CALLS[name] = lambda xp, x, y, s, name=name: (
        getattr(lx, name)(x) if xp is lx else xp.elemwise(getattr(np, name), x)
    )
CALLS["isclose"] = lambda xp, x, y, s: lx.isclose(x, y) if xp is lx else xp.elemwise(np.isclose, x, y)
UFUNCS = {getattr(lx, name).__name__: getattr(lx, name) for name in ufuncs.__all__ if name != "isnat"}
for name, ufunc in UFUNCS.items():
    CALLS[name] = lambda xp, x, y, s, ufunc=ufunc: ufunc(*(x, y)[: ufunc.nin])


def operands(entries, fill, dtype):
    """Ours and theirs. Integers have no NaN, so their other fill value is 1."""
    x = skewed_tensor(SHAPE, entries)
    small = skewed_tensor((*SHAPE[:2], 1, SHAPE[3]), entries // 10)
    scale, fill = (1, fill) if dtype is float else (8, int(fill != 0))
    parts = [(each.coords, (each.data * scale).astype(dtype), each.shape) for each in (x, partner(x), small)]
    return [[xp.COO(*part, fill_value=fill) for part in parts] for xp in (lx, sparse)]


def check(ours, theirs):
    if isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            check(*pair)
    elif not (ours.dtype == theirs.dtype and lx.allclose(ours, theirs, equal_nan=True)):
        raise AssertionError(f"{ours} differs from {theirs}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--entries", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--fill", type=float, nargs="+", default=[0, np.nan])
    parser.add_argument("--only", nargs="+", choices=CALLS, default=list(CALLS), metavar="NAME")
    parser.add_argument("--part", default="1/1", help="run one share of the rows, such as 2/4")
    parser.add_argument("--seconds", type=float, default=0.15, help="time spent on each entrant")
    options = parser.parse_args()
    part, parts = map(int, options.part.split("/"))
    np.seterr(all="ignore")
    for entries in options.entries:
        for fill in options.fill:
            table = Table(f"{entries:,} entries, fill {fill:g}", options.seconds)
            inputs = {dtype: operands(entries, fill, dtype) for dtype in (float, int)}
            for name in options.only[part - 1 :: parts]:
                takes_floats = name not in UFUNCS or any(
                    types.startswith("d" * UFUNCS[name].nin) for types in UFUNCS[name].types
                )
                call, (ours, theirs) = CALLS[name], inputs[float if takes_floats else int]
                peers = {"pydata/sparse": lambda call=call, theirs=theirs: call(sparse, *theirs)}
                table.row(name, lambda call=call, ours=ours: call(lx, *ours), peers, check, target=1)
            table.print_mean()


if __name__ == "__main__":
    main()
