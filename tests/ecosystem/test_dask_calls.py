"""Common dask.array calls on chunks that are tensors, against the same calls on NumPy chunks."""

import dask.array as da
import numpy as np
import pytest

from tests.ecosystem.answers import assert_matches
from tests.oracle import assert_same, random_pair

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

W = np.arange(12.0).reshape(6, 2)


def assigned(array, index, value):
    array = array.copy()
    array[index] = value
    return array


# `n` has the fill value 0 and `d` NaN. The chunks of `m` disagree on theirs. `x` is `n` in one piece.
CALLS = [
    "n + d", "n * x", "x * n", "x - d", "np.add(x, n)", "np.add(n, x)", "n * W[:, 0]", "n > 1", "da.exp(d)", "m + n",
    "m * 2", "da.where(n > 0, d, 0)", "np.where(x > 0, d, m)", "da.clip(n, 0, 2)", "da.isnan(d)", "n.astype('f4')",
    "da.nan_to_num(d)", "da.isclose(n, d)", "da.allclose(n, n)", "da.isin(n, [1, 2])", "da.round(d / 3, 1)",
    "n.sum()", "m.sum(0)", "n.prod(2)", "n.min((0, 1))", "m.max(0)", "n.any(0)", "n.all(1)", "n.mean()",
    "m.mean(0)", "n.mean((0, 2), keepdims=True)", "n.std(0)", "m.var(0, ddof=1)", "n.var()", "da.moment(n, 3, 0)",
    "n.mean(0, split_every=2)", "n.std(0, split_every=2)", "da.nansum(m, 0)", "da.nanmean(d, 0)", "da.nanmean(m)",
    "da.nanstd(d, 0)", "da.nanvar(d, ddof=1)", "da.nanmax(d, 0)", "da.nanmin(m, 1)", "da.nanprod(d, 0)",
    "n.argmax(0)", "n.argmin()", "n.argmax(0, split_every=2)", "da.nanargmax(d.reshape(8, 30), 1)",
    "da.median(n, 0)", "da.nanmedian(d, 0)", "da.quantile(n, 0.7, 0)", "da.nanquantile(d, 0.7, 0)",
    "da.count_nonzero(n, 0)", "da.ptp(n, 0)", "da.average(n, 2, W[:, 1])", "n.cumsum(0)", "m.cumprod(0)",
    "da.nancumsum(d, 0)", "da.cumsum(n, 0, method='blelloch')", "da.diff(n, axis=0)", "da.gradient(n, axis=2)",
    "da.linalg.norm(n[0])", "da.trace(n)", "da.topk(n, 2, 0)",
    "n[2:7, ::-2]", "m[[7, 0, 3, 3]]", "n[3]", "n[1, 2, 3]", "n[None, ..., 1]", "n[np.arange(8) % 3 == 0]",
    "n[n > 2]", "n.vindex[[0, 7], [1, 4]]", "n[da.from_array(np.array([5, 1]))]", "da.take(m, [4, 0], 1)",
    "n.blocks[1]", "assigned(n, np.s_[2:6, 1], 9)", "assigned(n, n < 0, 0)",
    "n.T", "m.reshape(40, 6)", "n.reshape(2, 4, 30)", "n.ravel()", "da.moveaxis(d, 0, 2)", "da.flip(m, 0)",
    "da.roll(m, 2, 0)", "da.squeeze(n[:1])", "da.expand_dims(n, 1)", "da.broadcast_to(n, (2, 8, 5, 6))",
    "da.concatenate([n, d])", "np.concatenate([x, n], 1)", "da.stack([d, m], 1)", "da.block([n, n])",
    "da.repeat(n, 2, 0)", "da.tile(n, 2)", "da.pad(n, 1)", "da.pad(n, 1, 'edge')", "da.pad(n, 1, 'reflect')",
    "da.tril(n)", "da.triu(d)", "da.diagonal(n)", "da.diag(n[:, 0, 0])", "da.delete(n, [1], 0)",
    "da.insert(n, 1, 5, 0)", "da.zeros_like(d)", "da.ones_like(n)", "da.full_like(n, 3)",
    "m.rechunk((8, 2, 3))", "da.coarsen(np.sum, n, {2: 2})", "n.map_blocks(np.negative)",
    "m.map_overlap(np.flip, 1, 'reflect')", "n.map_overlap(np.flip, 1, 0)", "n.map_overlap(np.flip, 1, 'nearest')",
    "da.lib.stride_tricks.sliding_window_view(n, 3, 0)", "da.tensordot(n, W, 1)", "da.tensordot(W, n, (0, 2))",
    "da.tensordot(n, n, ((0, 1), (0, 1)))", "np.tensordot(x, n, (0, 0))", "da.tensordot(m[3:], n[3:], (0, 0))",
    "n[0] @ n[1].T", "x[0] @ n[1].T", "n[0] @ x[1].T", "da.dot(n, W)", "da.einsum('ijk,kr->ir', n, W)",
    "da.einsum('ijk,ijl->kl', n, n)", "da.outer(n[0, 0], n[1, 1])", "da.vdot(n, n)", "da.cov(n[0])",
]  # fmt: skip
DENSE_CALLS = [
    "n @ W", "da.unique(n)", "da.nonzero(n)[0]", "da.argwhere(n)", "da.bincount(abs(n).ravel())",
    "da.histogram(n, 4, (-4, 4))[0]", "da.percentile(n.ravel(), [50])",
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS + DENSE_CALLS)
def test_call_matches_dense(call):
    rng = np.random.default_rng(3)
    counts, means = random_pair(rng, (8, 5, 6), "i8"), random_pair(rng, (8, 5, 6), "f8", np.nan)
    slabs = [random_pair(rng, (rows, 5, 6), "f8", fill) for rows, fill in ((3, np.nan), (3, 0), (2, 2))]
    results = []
    for side in (0, 1):
        n, d = (da.from_array(pair[side], (3, 3, 6)) for pair in (counts, means))
        m = da.concatenate([da.from_array(pair[side], (3, 3, 6)) for pair in slabs])
        results.append(eval(call, globals(), {"n": n, "d": d, "m": m, "x": counts[side]}))
    assert_matches(*results, sparse=call in CALLS)


@pytest.mark.parametrize("fill", [0, 2])
def test_counting_matches_numpy(fill):
    rng = np.random.default_rng(fill)
    (x, dense), (w, dense_w) = random_pair(rng, (40,), "u1", fill), random_pair(rng, (40,), "f8", fill)
    for weights, dense_weights in (None, None), (w, dense_w), (dense_w, dense_w):
        assert_same(np.bincount(x, weights, 7), np.bincount(dense, dense_weights, 7))
        for got, want in zip(
            np.histogram(x, 3, weights=weights), np.histogram(dense, 3, weights=dense_weights), strict=True
        ):
            assert_same(got, want)


def test_constructors_take_like():
    x = random_pair(np.random.default_rng(0), (2,))[0]
    for call in (
        "array([1, 0], 'f4', ndmin=2,",
        "asarray(3,",
        "zeros(2,",
        "ones((1, 2), int,",
        "full(2, 7,",
        "eye(2,",
        "arange(3,",
    ):
        assert_matches(eval(f"np.{call} like=x)", globals(), {"x": x}), eval(f"np.{call})"))
