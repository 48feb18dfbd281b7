import pickle
from collections import Counter

import numpy as np
import pytest
import sparse

import lexten as lx
from tests.oracle import assert_same, assert_valid, cells_of, random_pair


@pytest.mark.parametrize("k", range(-5, 6))
def test_eye(k):
    assert_same(lx.eye(3, 4, k, dtype=np.int8), np.eye(3, 4, k, dtype=np.int8))


def test_full_and_its_kin():
    x, dense = random_pair(np.random.default_rng(0), (2, 3), "i2", fill=3)
    assert_same(lx.zeros(3), np.zeros(3))
    assert_same(lx.ones((2, 0), bool), np.ones((2, 0), bool))
    assert_same(lx.full((2,), 7), np.full((2,), 7))
    assert_same(np.full_like(x, 2.5), np.full_like(dense, 2.5))
    assert_same(np.ones_like(x, float, shape=4), np.ones_like(dense, float, shape=4))
    assert_same(np.zeros_like(x, shape=()), np.zeros_like(dense, shape=()))
    assert_same(lx.arange(1, 9, 3), np.arange(1, 9, 3))
    assert_same(lx.linspace(0, 1, 5), np.linspace(0, 1, 5))
    assert_same(lx.from_dlpack(dense), dense)
    with pytest.raises(ValueError, match="'cuda'"):
        lx.zeros(3, device="cuda")


def test_asarray():
    x = lx.asarray([[0, 2**63]], dtype=np.uint64)
    assert cells_of(x) == {(0, 1): 2**63}
    assert lx.asarray(x) is x
    assert lx.asarray(x, copy=True) is not x
    assert np.signbit(lx.asarray(-0.0).todense())


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (5, 6), (10**6,) * 4])
@pytest.mark.parametrize("share", [0, 0.2, 0.45, 0.8, 1])
def test_random_has_exactly_the_entries_asked_for(shape, share):
    nnz = int(share * min(np.prod(shape, dtype=object), 100))
    x = lx.random(shape, nnz=nnz, random_state=5)
    assert_valid(x)
    assert (x.shape, x.nnz) == (shape, nnz)
    assert cells_of(x) == cells_of(lx.random(shape, nnz=nnz, random_state=5))


@pytest.mark.parametrize("nnz", [2, 8])
def test_random_favours_no_cell(nnz):
    rng = np.random.default_rng(0)
    hits = Counter(
        cell for _ in range(600) for cell in cells_of(lx.random((3, 4), nnz=nnz, random_state=rng))
    )
    assert len(hits) == 12
    assert all(abs(count - 50 * nnz) < 45 for count in hits.values())


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1), (0, 2)])
def test_gcxs_arrays_agree_with_pydata(axes):
    _, dense = random_pair(np.random.default_rng(1), (3, 4, 5))
    theirs, ours = sparse.GCXS.from_numpy(dense, axes), lx.GCXS.from_numpy(dense, axes)
    assert isinstance(ours, lx.GCXS) and type(ours) is lx.SparseTensor
    for x in (ours, ours.copy(), pickle.loads(pickle.dumps(ours))):
        assert (x.format, x.compressed_axes, x.order[: len(axes)]) == ("gcxs", axes, axes)
        np.testing.assert_array_equal(x.indptr, theirs.indptr)
    if axes in ((0,), (0, 1)):
        np.testing.assert_array_equal(ours.indices, theirs.indices)
        np.testing.assert_array_equal(ours.data, theirs.data)
    else:
        with pytest.raises(AttributeError, match="line up with data"):
            _ = ours.indices
    assert_same(lx.GCXS((theirs.data, theirs.indices, theirs.indptr), dense.shape, axes), dense)
    assert_same(lx.COO.from_nodes({**theirs.get_nodes(), "fill_value": 0}), dense)


@pytest.mark.parametrize(
    ("indices", "indptr", "message"),
    [([0, 6], [0, 1, 2], "out of bounds"), ([0, 1], [0, 3, 2], "must rise"), ([0, 1], [0, 2], "need 3")],
)
def test_bad_gcxs_arrays_are_named(indices, indptr, message):
    with pytest.raises(ValueError, match=message):
        lx.GCXS(([1, 2], indices, indptr), (2, 2, 3), (0,))


def test_entries_as_items():
    cells = {(0, 1): 2.0, (1, 0): 3.0}
    for given in (cells, list(cells.items()), iter(cells.items()), ([2.0, 3.0], ([0, 1], [1, 0]))):
        assert cells_of(lx.COO(given, shape=(2, 2))) == cells
    assert cells_of(lx.DOK((2, 2), cells)) == cells
    assert_same(lx.DOK((2, 2), dtype=np.int8, fill_value=1), np.ones((2, 2), np.int8))
    assert lx.eye(3).asformat("csc").order == (1, 0)
    with pytest.raises(ValueError, match="asarray"):
        lx.COO([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
