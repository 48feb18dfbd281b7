"""Fifteen steps of real work on the flights table, through xarray, Dask and TensorLy.

Each call runs unchanged on NumPy arrays, on lexten and on pydata/sparse. The tests check the answers on a small
cube, and ``benchmarks.ecosystem`` times them on a big one.
"""

import pickle
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType

import dask.array as da
import numpy as np
import pandas as pd
import tensorly.decomposition
import xarray as xr

import lexten as lx

SMALL = ("date", "origin", "dest", "carrier")
BIG = ("date", "hour", "dest", "carrier", "tailnum")
RANK, SWEEPS, CHUNKS = 8, 5, 5


def read_flights(path, dims):
    table = pd.read_csv(path)
    table["date"] = pd.to_datetime(table["date"] if "date" in table else table[["year", "month", "day"]])
    return table.dropna(subset=list(dims))[[*dims, "arr_delay"]]


@dataclass
class Flights:
    """The table, and its cubes in one library: ``N`` counts flights, and ``D`` is their mean delay or NaN."""

    table: pd.DataFrame
    dims: tuple[str, ...]
    library: ModuleType
    lazy: bool = False

    def cube(self, value=None):
        if self.library is lx:
            return lx.from_table(self.table, self.dims, value, value and "mean").to_xarray()
        groups = (self.table.dropna(subset=value) if value else self.table).groupby(list(self.dims))
        series = groups[value].mean() if value else groups.size()
        index, fill = series.index, np.nan if value else 0
        if self.library is np:
            data = np.full(index.levshape, fill)
            data[tuple(index.codes)] = series
        else:
            data = self.library.COO(np.array(index.codes), series.to_numpy(), index.levshape, fill_value=fill)
        return xr.DataArray(
            data, [(level.name, level.to_numpy()) for level in index.levels], name=value or "count"
        )

    @cached_property
    def N(self):
        return self.chunked(self.cube()) if self.lazy else self.cube()

    @cached_property
    def D(self):
        return self.chunked(self.cube("arr_delay")) if self.lazy else self.cube("arr_delay")

    @cached_property
    def aligned(self):
        return xr.align(self.N, self.D)

    @cached_property
    def X(self):
        """The counts as floats, without labels."""
        return finished(self.N).data.astype(float)

    @cached_property
    def factors(self):
        rng = np.random.default_rng(0)
        return [rng.random((extent, RANK)) for extent in self.N.shape]

    def chunked(self, array):
        return array.chunk(date=-(-array.sizes["date"] // CHUNKS))

    def ramp(self, dim, like):
        return xr.DataArray(np.linspace(1, 2, like.sizes[dim]), {dim: like[dim]})


def assign(f):
    changed = f.N.copy()
    changed.loc[{"carrier": "UA"}] = 0
    return changed


def unstack_thinned(f):
    pairs = f.N.stack(pair=("dest", "carrier")).isel(pair=slice(None, None, 3))
    return pairs.unstack("pair", fill_value=0)


def parafac(f):
    start = np.ones(RANK), [factor.copy() for factor in f.factors]
    weights, factors = tensorly.decomposition.parafac(f.X, RANK, n_iter_max=SWEEPS, init=start, tol=0)
    return np.concatenate([weights[None], *factors])


def mttkrp_by_einsum(f):
    letters = "abcde"[: f.X.ndim]
    subscripts = f"{letters},{','.join(letter + 'r' for letter in letters[1:])}->ar"
    return np.einsum(subscripts, f.X, *f.factors[1:], optimize=True)


def gram(f):
    others = [dim for dim, name in enumerate(f.dims) if name != "dest"]
    return np.tensordot(f.X, f.X, (others, others))


def saved_and_loaded(f, name, **options):
    """With labels, where the library can."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        if f.library is lx:
            lx.save(path, f.D, **options)
            return lx.load(path).to_xarray()
        if f.library is np:
            return f.D
        if path.suffix != ".npz":
            raise NotImplementedError(f"{f.library.__name__} does not write {path.suffix}")
        f.library.save_npz(path, f.D.data, **options)
        return f.D.copy(data=f.library.load_npz(path))


def dask_tensordot(f):
    chunks = f.chunked(f.N).data
    return da.tensordot(chunks, f.factors[-1][:, :1], axes=(chunks.ndim - 1, 0))


def in_chunks(cube, call):
    return lambda f: call(f.chunked(getattr(f, cube)))


DASK_CALLS = {
    "sum": in_chunks("N", lambda n: n.sum("date")),
    "mean": in_chunks("N", lambda n: n.mean("date")),
    "std": in_chunks("N", lambda n: n.std("date")),
    "mean of floats": in_chunks("N", lambda n: n.astype(float).mean("date")),
    "nanmean": in_chunks("D", lambda d: d.mean("date")),
    "nanstd": in_chunks("D", lambda d: d.std("date")),
    "plus one": in_chunks("N", lambda n: n + 1),
    "rechunk": in_chunks("D", lambda d: d.data.rechunk({0: -1, 2: 30}, method="tasks")),
    "tensordot": dask_tensordot,
}

STEPS = {
    "1 table to cube": {"counts": lambda f: f.cube(), "means": lambda f: f.cube("arr_delay")},
    "2 select": {
        "label": lambda f: f.N.sel(carrier="UA"),
        "slice": lambda f: f.D.sel(date=slice("2013-01-10", "2013-01-20")),
        "list": lambda f: f.N.sel(dest=["SFO", "LAX", "ORD"], carrier=["UA", "AA"]),
        "align": lambda f: xr.align(f.N, f.D)[0],
        "assign": assign,
    },
    "3 reduce": {
        "sum": lambda f: f.N.sum("date"),
        "max": lambda f: f.D.max("date"),
        "count": lambda f: f.D.count("date"),
        "mean": lambda f: f.D.mean("date"),
        "std": lambda f: f.D.std("date"),
        "var": lambda f: f.D.var(["dest", "carrier"]),
        "median": lambda f: f.D.median("date"),
        "quantile": lambda f: f.D.quantile([0.1, 0.9], "date"),
        "argmax": lambda f: f.N.argmax("dest"),
        "idxmax": lambda f: f.D.mean(set(f.dims) - {"date", "dest"}).as_numpy().idxmax("dest"),
        "cumsum": lambda f: f.N.cumsum("carrier"),
        "cumsum with NaN": lambda f: f.D.cumsum("carrier"),
    },
    "4 group": {
        "groupby": lambda f: f.N.groupby("date.dayofweek").sum(),
        "resample": lambda f: f.D.resample(date="MS").mean(),
        "coarsen": lambda f: f.N.coarsen(date=7, boundary="trim").sum(),
        "anomaly": lambda f: f.D.groupby("date.month") - f.D.groupby("date.month").mean(),
    },
    "5 mask": {
        "where": lambda f: f.D.where(f.D > 15),
        "fillna": lambda f: f.D.fillna(0),
        "dropna": lambda f: f.D.sel(carrier=["HA", "AS"]).dropna("dest", how="all"),
        "where by label": lambda f: f.N.where(f.N.carrier == "UA", 0),
        "where with drop": lambda f: f.N.where(f.N.carrier == "UA", drop=True),
        "isin": lambda f: f.N.isin([2, 3]),
        "times a vector": lambda f: f.N * f.ramp("carrier", f.N),
        "share": lambda f: f.N / f.N.sum("carrier"),
    },
    "6 window": {
        "rolling sum": lambda f: f.N.rolling(date=7).construct("window", fill_value=0).sum("window"),
        "rolling mean": lambda f: f.D.rolling(date=3, min_periods=1).mean(),
        "shift": lambda f: f.D.shift(date=1),
        "shift counts": lambda f: f.N.shift(date=1, fill_value=0),
        "diff": lambda f: f.N.diff("date"),
    },
    "7 weight": {
        "delays by a vector": lambda f: f.D.weighted(f.ramp("date", f.D)).mean("date"),
        "counts by a vector": lambda f: f.N.weighted(f.ramp("date", f.N)).mean("date"),
        "delays by counts": lambda f: f.aligned[1].weighted(f.aligned[0]).mean("date"),
    },
    "8 combine": {
        "concat": lambda f: xr.concat([f.N[:10], f.N[10:]], "date"),
        "reindex": lambda f: f.N.reindex(carrier=["UA", "ZZ"], fill_value=0),
        "reindex with NaN": lambda f: f.D.reindex(carrier=["UA", "ZZ"]),
        "outer join": lambda f: xr.concat(
            [f.N[:10, :, :60], f.N[10:, :, 40:]], "date", join="outer", fill_value=0
        ),
    },
    "9 reshape": {
        "stack and unstack": lambda f: f.N.stack(pair=("dest", "carrier")).unstack("pair"),
        "unstack every third": unstack_thinned,
    },
    "10 answers out": {
        "to_numpy": lambda f: f.N.sum(f.dims[1:]).to_numpy(),
        "to_series": lambda f: f.N.sum(f.dims[1:]).to_series().to_numpy(),
        "to_dataframe": lambda f: f.N.sum(f.dims[1:]).to_dataframe("flights").to_numpy(),
        "values": lambda f: f.N.sum(f.dims[1:]).values,
        "item": lambda f: f.N.sum().compute().item(),
        "float": lambda f: float(f.N.sum()),
        "to_pandas": lambda f: f.N.sum(f.dims[2:]).to_pandas().to_numpy(),
    },
    "11 Dask, one process": {
        **DASK_CALLS,
        "einsum": in_chunks("N", lambda n: da.einsum(*[n.data, list(range(n.ndim))] * 2, [0])),
        "map_overlap": in_chunks(
            "N",
            lambda n: n.data.map_overlap(lambda c: np.roll(c, 1, 0), {0: 1}, "periodic", meta=n.data._meta),
        ),
        "argmax": in_chunks("N", lambda n: n.sum(n.dims[3:]).argmax("date")),
        "cumsum": in_chunks("N", lambda n: n.sum(n.dims[3:]).cumsum("date")),
        "rolling": in_chunks("D", lambda d: d.rolling(date=3, min_periods=1).mean()),
    },
    "12 Dask, two workers": DASK_CALLS,
    "13 CP": {"TensorLy": parafac},
    "14 contract": {
        "MTTKRP by einsum": mttkrp_by_einsum,
        "Gram matrix": gram,
        "date times a matrix": lambda f: np.tensordot(f.X, f.factors[0], (0, 0)),
    },
    "15 save and load": {
        "npz": lambda f: saved_and_loaded(f, "delays.npz", compressed=True),
        "npz, not compressed": lambda f: saved_and_loaded(f, "delays.npz", compressed=False),
        "Parquet": lambda f: saved_and_loaded(f, "delays.parquet"),
        "pickle": lambda f: pickle.loads(pickle.dumps(f.D, protocol=5)),
    },
}

# These give most cells one value and whole slices another, so they fit in memory only on the small cube.
TWO_FILL_CALLS = {
    "where by label, NaN elsewhere": lambda f: f.N.where(f.N.carrier == "UA"),
    "plus a vector": lambda f: f.N + f.ramp("carrier", f.N),
    "shift counts, NaN first": lambda f: f.N.shift(date=1),
    "rolling sum, NaN first": lambda f: f.N.rolling(date=7).sum(),
    "concat of differing fills": lambda f: xr.concat(f.aligned, "kind"),
    "outer join with NaN": lambda f: xr.concat([f.N[:10, :, :60], f.N[10:, :, 40:]], "date", join="outer"),
}


def finished(result):
    """Compute a lazy result."""
    return result.compute() if hasattr(result, "compute") else result
