import operator

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import lexten as lx
from lexten.tensor.methods import storage
from tests.oracle import assert_same, random_pair

pytestmark = pytest.mark.usefixtures("uncompiled")

SUMMED = [((4,), (4,)), ((3, 4), (4,)), ((4,), (2, 4, 3)), ((3, 4), (4, 2)), ((2, 1, 3, 4), (5, 4, 2))]
ANY = [((), ()), ((3,), ()), ((), (2, 3)), ((3,), (2,)), ((2, 3), (4,)), ((2,), (3, 1, 2)), ((2, 3), (3, 2))]
CALLS = [
    *[(function, shapes, {}) for function in (np.matmul, operator.matmul, np.dot) for shapes in SUMMED],
    *[(function, shapes, {}) for function in (np.outer, np.kron) for shapes in ANY],
    *[(function, shapes, {}) for function in (np.dot, np.inner) for shapes in ANY[:3]],
    *[(function, ((2, 1, 4), (3, 4)), {}) for function in (np.inner, np.vecdot, np.linalg.vecdot)],
    *[(np.vecdot, ((4, 1), (4, 3)), {"axis": axis}) for axis in (0, -2)],
    *[(np.vdot, ((2, 3), shape), {}) for shape in ((2, 3), (3, 2))],
    *[
        (np.tensordot, ((2, 3, 3), (3, 3, 2)), {"axes": axes})
        for axes in (0, 1, 2, (0, -1), ([2, 0], [0, 2]))
    ],
    (np.matmul, ((3, 2, 4), (5, 2, 3)), {"axes": [(2, 0), (2, 0), (1, 0)]}),
    (np.cross, ((2, 1, 3), (4, 3)), {}),
    (np.cross, ((3,), (3,)), {}),
    (np.cross, ((3, 2), (2, 3)), {"axisa": 0, "axisc": 0}),
    (np.linalg.cross, ((3, 2), (3, 2)), {"axis": -2}),
    (np.linalg.outer, ((3,), (2,)), {}),
]


@pytest.mark.parametrize(
    ("function", "shapes", "options"), CALLS, ids=lambda x: getattr(x, "__name__", str(x))
)
def test_products_of_two_agree_with_numpy(function, shapes, options):
    rng = np.random.default_rng(0)
    for dtypes, fill in (("f8", "f8"), 0), (("c8", "i2"), 0), (("u1", "i1"), 1):
        (x, a), (y, b) = (
            random_pair(rng, shape, dtype, fill) for shape, dtype in zip(shapes, dtypes, strict=True)
        )
        for operands in (x, y), (x, b), (a, y):
            assert_same(function(*operands, **options), function(a, b, **options))


@pytest.mark.parametrize(
    ("name", "mixed_is_sparse"),
    {
        "matmul": 0,
        "dot": 0,
        "inner": 0,
        "tensordot": 0,
        "vecdot": 1,
        "outer": 1,
        "kron": 1,
        "cross": 1,
    }.items(),
)
def test_result_types(name, mixed_is_sparse):
    function, (x, a) = getattr(lx, name), random_pair(np.random.default_rng(0), (3, 3, 3))
    assert type(function(x, x)) is lx.SparseTensor and type(function(a, a)) is np.ndarray
    assert type(function(x, a)) is type(function(a, x)) is [np.ndarray, lx.SparseTensor][mixed_is_sparse]
    for operands in (x, x), (x, a), (a, a):
        for return_type in "sparse", lx.COO, lx.GCXS, "dense", np.ndarray:
            got = function(*operands, return_type=return_type)
            assert (type(got) is np.ndarray) == (return_type in ("dense", np.ndarray))
            assert_same(got, getattr(np, name)(a, a))


def test_matmul_in_place_into_out_and_with_other_libraries():
    x, a = random_pair(np.random.default_rng(0), (3, 3))
    y = alias = x.copy()
    y @= a
    assert y is alias
    assert_same(y, a @ a)
    assert_same(x, a)
    dense = a.copy()
    dense @= x
    assert_same(dense, a @ a)
    assert_same(x @ scipy.sparse.csr_array(a), a @ a)
    assert_same(a.tolist() @ x, a @ a)
    assert_same(x.dot(a), a @ a)
    with pytest.raises(ValueError, match=r"shape \(3, 2\), but its destination has \(3, 3\)"):
        y @= np.ones((3, 2))
    with pytest.raises(TypeError):
        y @= 1j * a
    assert_same(y, a @ a)


def test_a_product_sees_assignments_made_after_the_last_one():
    x, vector = lx.eye(3), np.arange(3.0)
    assert_same(x @ vector, vector)
    x[0, 2] = 5
    assert_same(x @ vector, [10.0, 1.0, 2.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: x @ x,
            r"matmul: .* length 3 in operand 0 \(axis 1 of shape \(2, 3\)\) but 2 in operand 1",
        ),
        (lambda x: x @ np.ones((1, 4)), "length 3 in operand 0 .* but 1 in operand 1"),
        (lambda x: x @ 2, "operand 1 is 0-d"),
        (lambda x: lx.dot(x, np.ones(1)), "dot: .* length 3"),
        (lambda x: lx.vecdot(x, np.ones(1)), "vecdot: .* length 3"),
        (lambda x: lx.tensordot(x, x, 3), "cannot sum over 3 axes"),
        (lambda x: lx.tensordot(x, x, ([0, 1], [0])), "differ in number"),
        (lambda x: lx.tensordot(x, x, ([0, 0], [0, 1])), "repeated axis"),
        (lambda x: lx.cross(x, x, axis=0), "must have length 3"),
        (lambda x: lx.linalg.outer(x, x), "two vectors"),
        (lambda x: lx.linalg.multi_dot([x, np.ones((1, 2))]), "do not chain"),
        (lambda x: lx.linalg.matrix_power(x, 2), "square"),
        (lambda x: lx.aslinearoperator(x[None]), "rows="),
    ],
)
def test_bad_shapes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(lx.ones((2, 3)))


@pytest.mark.parametrize("dtype", ["f4", "i1", "c16"])
@pytest.mark.parametrize("fill", [0, 1])
def test_linalg_agrees_with_numpy(dtype, fill):
    x, a = random_pair(np.random.default_rng(0), (2, 4, 4), dtype, fill, density=0.7)
    linalg = np.linalg
    calls = [
        linalg.matrix_transpose,
        linalg.norm,
        lambda x: linalg.diagonal(x, offset=-1),
        lambda x: linalg.trace(x, offset=1),
        lambda x: np.trace(x, 1, 2, 0),
        lambda x: linalg.norm(x, 1, (2, 0), True),
        lambda x: linalg.multi_dot([x[0, 0], x[0], x[1]]),
        lambda x: linalg.multi_dot([x[0], x[1], x[1, 1]]),
        *[lambda x, n=n: linalg.matrix_power(x, n) for n in (0, 1, 2, 5)],
        *[lambda x, ord=ord: linalg.matrix_norm(x, ord=ord) for ord in ("fro", 1, -1, np.inf, -np.inf)],
        *[
            lambda x, ord=ord, axis=axis: linalg.vector_norm(x, ord=ord, axis=axis, keepdims=axis == 1)
            for ord in (0, 1, 2, 3.5, -1, np.inf, -np.inf)
            for axis in (None, 1, (0, 2))
        ],
    ]
    for call in calls:
        with np.errstate(divide="ignore"):
            want = call(a)
        assert_same(call(x), want, rtol=1e-5)


def test_decompositions_serve_small_tensors_only(monkeypatch):
    x, a = random_pair(np.random.default_rng(0), (2, 4, 4))
    x, a = x + 9 * lx.eye(4), a + 9 * np.eye(4)
    monkeypatch.setattr(storage, "IMPLICIT_DENSE_BYTES", a.nbytes)
    assert_same(lx.linalg.solve(x, x), np.linalg.solve(a, a))
    assert_same(lx.linalg.svd(x, full_matrices=False).Vh, np.linalg.svd(a).Vh)
    assert_same(lx.linalg.matrix_power(x, -2), np.linalg.matrix_power(a, -2), atol=1e-15)
    for ord in 2, -2, "nuc":
        assert_same(lx.linalg.norm(x, ord, (2, 0), True), np.linalg.norm(a, ord, (2, 0), True), rtol=1e-14)
    with pytest.raises(RuntimeError, match=r"linalg.inv needs a dense array.*todense.*aslinearoperator"):
        lx.linalg.inv(lx.eye(10**4))


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_scipy_solvers_run_on_a_linear_operator(dtype):
    rng = np.random.default_rng(0)
    x, a = random_pair(rng, (12, 12), dtype)
    x, a, target = x + 20 * lx.eye(12), a + 20 * np.eye(12), rng.random(12)
    solution, info = scipy.sparse.linalg.gmres(lx.aslinearoperator(x), target, rtol=1e-12)
    assert info == 0
    np.testing.assert_allclose(a @ solution, target)

    x, a = random_pair(rng, (3, 4, 5), dtype, fill=1)
    unfolding, matrix = lx.aslinearoperator(x, rows=(2, 0)), a.transpose(2, 0, 1).reshape(15, 4)
    assert_same(unfolding @ np.eye(4), matrix)
    assert_same(unfolding.H @ np.eye(15), matrix.conj().T)
    found = scipy.sparse.linalg.svds(unfolding, 2, return_singular_vectors=False, rng=0)
    np.testing.assert_allclose(found, np.linalg.svdvals(matrix)[1::-1])


def test_opt_einsum_xarray_and_dask_call_us():
    opt_einsum, xarray, dask = map(pytest.importorskip, ("opt_einsum", "xarray", "dask.array"))
    rng = np.random.default_rng(0)
    (x, a), (y, b), (_, c) = (random_pair(rng, (4, 4), fill=fill) for fill in (0, 1, 0))
    assert_same(opt_einsum.contract("ij,jk,lk->li", x, y, c), (a @ b @ c.T).T)
    assert_same(opt_einsum.contract("ij,ij,jk->j", c, x, y), np.einsum("ij,ij,jk->j", c, a, b))
    labelled = xarray.DataArray(y, dims=("i", "j"))
    assert_same(xarray.dot(labelled, xarray.DataArray(c[0], dims="j")).data, b @ c[0])
    chunked = dask.from_array(x, chunks=2, asarray=False)
    assert_same(dask.tensordot(chunked, chunked, 1).compute(), a @ a)
    assert_same((x @ chunked).compute(), a @ a)
