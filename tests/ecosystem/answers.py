"""Comparing a labelled, lazy or sparse result with the dense one."""

import numpy as np
import xarray as xr

import lexten as lx
from tests.oracle import assert_same


def assert_matches(got, want, *, sparse=True):
    """The values, type and labels agree. With ``sparse``, every array but a 0-d one is still a tensor."""
    got, want = (each.compute() if hasattr(each, "compute") else each for each in (got, want))
    if isinstance(want, xr.Dataset):
        assert list(got) == list(want)
        for name in want:
            assert_matches(got[name], want[name], sparse=sparse)
        return
    if isinstance(want, xr.DataArray):
        assert (got.dims, got.name) == (want.dims, want.name)
        for dim in want.indexes:
            assert got.indexes[dim].tolist() == want.indexes[dim].tolist()
        got, want = got.data, want.data
    if sparse and np.ndim(want):
        assert isinstance(got, lx.SparseTensor)
    if np.asarray(want).dtype == object:
        assert got.tolist() == want.tolist()
    else:
        assert_same(got, want, rtol=1e-7, atol=1e-9)
