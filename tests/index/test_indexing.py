import numpy as np
import pytest

import lexten as lx
from tests.index.forms import random_index, random_shape
from tests.oracle import DTYPES, assert_same, assert_valid, cells_of, random_pair

HUGE = (10**6,) * 4


def with_sparse_arrays(rng, index):
    """The same index, with some of its arrays as tensors of either fill value."""
    return tuple(
        lx.SparseTensor.from_numpy(item, rng.integers(2)).reorder(rng.permutation(item.ndim))
        if isinstance(item, np.ndarray) and rng.random() < 0.4
        else item
        for item in (index if isinstance(index, tuple) else (index,))
    )


def check_reads(seed, count, dtypes):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        x, a = random_pair(rng, random_shape(rng), dtypes[rng.integers(len(dtypes))], rng.integers(2))
        index = random_index(rng, a.shape)
        try:
            want = a[index]
        except IndexError:
            with pytest.raises(IndexError):
                x[index]
            continue
        got = x[with_sparse_arrays(rng, index)]
        assert isinstance(got, lx.SparseTensor if isinstance(want, np.ndarray) else np.generic), index
        assert_same(got, want)


def check_writes(seed, count, dtypes):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        x, a = random_pair(rng, random_shape(rng), dtypes[rng.integers(len(dtypes))], rng.integers(2))
        before, dense_before = x.copy(), a.copy()
        for _ in range(2):
            index = random_index(rng, a.shape)
            try:
                shape = a[index].shape
            except IndexError:
                with pytest.raises(IndexError):
                    x[index] = 1
                continue
            shape = tuple(n if rng.random() < 0.7 else 1 for n in shape[rng.integers(len(shape) + 1) :])
            sparse_value, value = random_pair(rng, shape, a.dtype, rng.integers(3))
            # NumPy leaves open which of a repeated position wins, except along one flat list.
            numbers = np.arange(a.size).reshape(a.shape)[index]
            a.flat[numbers.ravel()] = np.broadcast_to(value, numbers.shape).ravel()
            x[with_sparse_arrays(rng, index)] = sparse_value if rng.random() < 0.5 else value[()]
        assert_same(x, a)
        assert_same(before, dense_before)


@pytest.fixture
def uncompiled():
    with lx.kernels.override(jit="never"):
        yield


@pytest.mark.parametrize("seed", range(3))
def test_every_index_form_reads_as_numpy_does(seed, uncompiled):
    check_reads(seed, 500, DTYPES)


@pytest.mark.parametrize("seed", range(3))
def test_every_index_form_writes_as_numpy_does(seed, uncompiled, monkeypatch):
    if seed:  # Small tensors then take the paths of large ones.
        monkeypatch.setattr(lx.ops.index.writing, "FEW_CELLS", -(10**9))
        monkeypatch.setattr(lx.ops.index.writing, "MAX_CELLS_UNDER_OLD_FILL", 0)
    check_writes(seed, 250, DTYPES)


def test_reads_and_writes_each_way(each_way):
    check_reads(7, 80, ["f8"])
    check_writes(8, 30, ["f8"])
