import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import lexten as lx
from tests.oracle import assert_same, random_pair

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* (beta|invariant)", "ignore:Sparse invariant")


def pair(shape, dtype="f8", fill=0):
    return random_pair(np.random.default_rng(3), shape, dtype, fill)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", ">f8", "c16", ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("format", "shape"), [("coo", (7,)), ("coo", (3, 4, 5)), ("csr", (9, 2)), ("csc", (2, 9))]
)
def test_to_scipy(dtype, format, shape):
    x, dense = pair(shape, dtype)
    array = lx.to_scipy(x, format)
    assert array.format == format and array.nnz == x.nnz
    np.testing.assert_array_equal(array.toarray(), dense.astype(array.dtype))
    if format == "coo":
        lx.check_coords(array.coords, shape)
    else:
        assert type(array)((array.data, array.indices, array.indptr), shape).has_canonical_format
    array.data[:] = 1
    assert_same(x, dense)


@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, scipy.sparse.coo_matrix])
def test_from_scipy(format, kind):
    _, dense = pair((4, 6))
    array = kind(dense).asformat(format)
    assert_same(lx.asarray(array), dense)
    assert_same(lx.SparseTensor.from_scipy_sparse(array), dense)


def test_scipy_repeats_are_summed_and_nothing_is_shared():
    array = scipy.sparse.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    x = lx.asarray(array)
    assert array.nnz == 3
    array.data[:] = 0
    assert_same(x, [[2.0, 5.0]])


def test_scipy_corners():
    wide = lx.SparseTensor([[1], [2**40]], [3.0], (2, 2**60))
    assert wide.tocsr().indices.tolist() == [2**40] and wide.to_scipy_sparse().col.tolist() == [2**40]
    assert lx.zeros((3, 2)).tocsc().indptr.tolist() == [0, 0, 0]
    with pytest.raises(MemoryError, match='use format "coo"'):
        wide.tocsc()
    with pytest.raises(ValueError, match="needs 2 dimensions"):
        pair((2, 2, 2))[0].tocsr()


def test_another_fill_value_is_never_lost_unasked():
    x, dense = pair((3, 4), fill=np.nan)
    with pytest.raises(ValueError, match="fill value is nan, but SciPy"):
        x.tocsr()
    np.testing.assert_array_equal(x.to_scipy_sparse(accept_fv=[0, np.nan]).toarray(), np.nan_to_num(dense))


def test_pydata_both_ways():
    sparse = pytest.importorskip("sparse")
    x, dense = pair((3, 4, 5), fill=np.nan)
    array = lx.to_pydata(x)
    assert isinstance(array, sparse.COO)
    np.testing.assert_array_equal(array.todense(), dense)
    for other in (array, sparse.DOK(array)):
        assert_same(lx.asarray(other), dense)


@pytest.mark.parametrize("dtype", ["?", "i4", ">f4", "c8", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 4, 5)])
def test_torch_both_ways(dtype, shape):
    torch = pytest.importorskip("torch")
    x, dense = pair(shape, dtype)
    tensor = lx.to_torch(x)
    assert tensor.is_coalesced()
    np.testing.assert_array_equal(tensor.to_dense().to(torch.complex128).numpy(), dense.astype(complex))
    assert_same(lx.asarray(tensor), dense.astype(dense.dtype.newbyteorder("=")))


def test_every_torch_layout():
    torch = pytest.importorskip("torch")
    _, dense = pair((4, 6))
    full = torch.tensor(dense, requires_grad=True)
    repeated = torch.cat([full.to_sparse().indices()] * 2, 1), torch.cat([full.to_sparse().values() / 2] * 2)
    compressed = [
        full.to_sparse_csr(),
        full.to_sparse_csc(),
        full.to_sparse_bsr((2, 3)),
        full.to_sparse_bsc((2, 3)),
    ]
    for tensor in (*compressed, full.to_sparse(1), torch.sparse_coo_tensor(*repeated, (4, 6))):
        assert_same(lx.asarray(tensor), dense)
    batch = torch.stack([full.detach(), 2 * full.detach()])
    for tensor in (
        batch.to_sparse_csr(),
        batch.to_sparse_csc(),
        batch.permute(1, 2, 0).to_sparse_csr(dense_dim=1),
    ):
        assert_same(lx.asarray(tensor), tensor.to_dense().numpy())


def test_tensorflow_both_ways():
    tf = pytest.importorskip("tensorflow")
    for dtype in ("?", "i8", "f4", ml_dtypes.bfloat16):
        x, dense = pair((3, 4, 5), dtype)
        tensor = lx.to_tensorflow(x)
        assert_same(tf.sparse.to_dense(tensor).numpy(), dense)  # This also checks the order.
        assert_same(lx.asarray(tensor), dense)
    assert_same(lx.asarray(tf.SparseTensor([[2], [0], [2]], [1, 2, 4], [3])), np.array([2, 0, 5], np.int32))


def test_recognising_imports_nothing():
    peers = "{'scipy', 'sparse', 'torch', 'tensorflow', 'pyarrow', 'duckdb', 'matplotlib'}"
    code = f"import sys, lexten as lx; lx.asarray([[1, 0]]); print({peers} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
