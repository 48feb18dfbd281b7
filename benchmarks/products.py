"""Products beside their peers: the real matrices, sampled and batched products, each function, and memory.

Name the parts to run (matrices, sampled, batched, functions, memory); the default is all of them.
"""

import math
import multiprocessing
import resource
import sys
import time
import warnings

import numpy as np
import scipy.sparse

import lexten as lx
from benchmarks.harness import Table, milliseconds, print_header, print_row
from benchmarks.workloads import MATRIX_SHAPE, REAL_DATA, skewed_tensor

MEMORY_CAP = 2 * 10**9
RANK = 32


def as_scipy(result):
    """Any library's matrix as SciPy's, and a dense array as NumPy's."""
    library = type(result).__module__.partition(".")[0]
    if library == "torch":
        if result.is_sparse_csr:
            parts = result.values(), result.col_indices(), result.crow_indices()
            return scipy.sparse.csr_array(tuple(part.numpy().copy() for part in parts), result.shape)
        return result.numpy()
    if library in ("lexten", "sparse"):
        coo = result.tocoo() if hasattr(result, "tocoo") else result
        if not result.ndim:
            return np.asarray(coo.todense())
        rows = np.ravel_multi_index(coo.coords[:-1], coo.shape[:-1]) if coo.ndim > 1 else 0 * coo.coords[0]
        return scipy.sparse.coo_array(
            (coo.data, (rows, coo.coords[-1])), (math.prod(coo.shape[:-1]), coo.shape[-1])
        )
    return result


def check_close(ours, theirs):
    time.sleep(0.25)  # PyTorch's threads spin this long after a call, and would slow whatever is timed next.
    ours, theirs = as_scipy(ours), as_scipy(theirs)
    if not abs(ours - theirs).max() <= 1e-9 * abs(theirs).max():
        raise AssertionError("the results differ")


def csr(x):
    return scipy.sparse.csr_array((x.data, tuple(x.coords.astype(np.int32))), x.shape)


def torch_csr(x):
    import torch

    matrix = csr(x)
    return torch.sparse_csr_tensor(
        matrix.indptr, matrix.indices, matrix.data, x.shape, check_invariants=False
    )


def named_matrices():
    yield "1,000 entries", skewed_tensor((200, 200), 1000)
    for path in sorted(REAL_DATA.glob("*.mtx.gz")):
        yield path.name.partition(".")[0], lx.load(path).astype(float).reorder()
    yield "2M entries", skewed_tensor(MATRIX_SHAPE)


def matrices():
    table = Table("matrix products", 0.15)
    for name, x in named_matrices():
        matrix_rows(table, name, x)
    table.print_mean()


def matrix_rows(table, name, x):
    """The peers may leave the rows of a sparse product unsorted. For 2M entries it takes a quarter of them."""
    import torch

    rng = np.random.default_rng(0)
    vector, columns = rng.random(x.shape[1]), rng.random((x.shape[1], RANK))
    kept = rng.random(x.nnz) < (0.25 if x.nnz > 10**6 else 1)
    right = lx.SparseTensor(x.coords[:, kept], x.data[kept], x.shape)
    left = right if x.shape[0] == x.shape[1] else right.T.reorder()
    for row, a, b in ("spmv", x, vector), ("spmm", x, columns), ("spgemm", left, right):
        dense = isinstance(b, np.ndarray)
        operands = {
            "SciPy": (csr(a), b if dense else csr(b)),
            "PyTorch": (torch_csr(a), torch.tensor(b) if dense else torch_csr(b)),
        }
        peers = {peer: lambda pair=pair: pair[0] @ pair[1] for peer, pair in operands.items()}
        table.row(f"{row}, {name}", lambda a=a, b=b: a @ b, peers, check_close)


def sampled():
    """PyTorch reads only the pattern of its sparse operand, so ours holds ones."""
    import torch

    table, rng = Table("sampled product, rank 32", 0.15), np.random.default_rng(0)
    for name, x in named_matrices():
        mask = lx.SparseTensor(x.coords, 1.0, x.shape)
        a, b = (rng.random((extent, RANK)) for extent in x.shape)
        theirs = torch_csr(mask), torch.tensor(a), torch.tensor(b).T
        table.row(
            name,
            lambda mask=mask, a=a, b=b: lx.einsum("ij,ir,jr->ij", mask, a, b),
            {"PyTorch": lambda theirs=theirs: torch.sparse.sampled_addmm(*theirs, beta=0)},
            check_close,
            1,
        )


def batched():
    import torch

    table, rng = Table("batched matmul, 32 dense columns", 0.15), np.random.default_rng(0)
    for shape, count in ((4, 50, 50), 1000), ((64, 2000, 2000), 10**6), ((2000, 64, 64), 10**6):
        x, dense = skewed_tensor(shape, count), rng.random((shape[0], shape[2], RANK))
        theirs = (
            torch.sparse_coo_tensor(x.coords.copy(), x.data.copy(), shape).coalesce(),
            torch.tensor(dense),
        )
        peers = {"PyTorch": lambda theirs=theirs: torch.bmm(*theirs)}
        table.row(f"{shape}, {count:,} entries", lambda x=x, dense=dense: x @ dense, peers, check_close, 1)


def function_calls(count):
    """Each function, as a call on a library and on that library's copy of the sparse operands."""
    rng, side, short = np.random.default_rng(0), count // 10, math.isqrt(count)
    cube = (round(count**0.42),) * 3
    operands = {
        "m": skewed_tensor((side, side), count),
        "thin": skewed_tensor((side, side), side, seed=1),
        "t": skewed_tensor(cube, count),
        "u": skewed_tensor(cube, count, seed=1),
        "w": skewed_tensor(cube[:2], 2 * cube[0]),
        "s": skewed_tensor((short, short), short),
        "v": skewed_tensor((100 * short,), short),
    }
    vector, columns, factor = rng.random(side), rng.random((side, RANK)), rng.random((cube[0], 8))
    return operands, {
        "matmul, sparse": lambda xp, x: xp.matmul(x["m"], x["thin"]),
        "matmul, dense": lambda xp, x: xp.matmul(x["m"], columns),
        "dot, vector": lambda xp, x: xp.dot(x["m"], vector),
        "tensordot, sparse": lambda xp, x: xp.tensordot(x["t"], x["w"], axes=([1], [0])),
        "tensordot, dense": lambda xp, x: xp.tensordot(x["t"], factor, axes=([0], [0])),
        "einsum, inner": lambda xp, x: xp.einsum("ijk,ijk->", x["t"], x["u"]),
        "einsum, MTTKRP": lambda xp, x: xp.einsum("ijk,jr,kr->ir", x["t"], factor, factor),
        "einsum, trace": lambda xp, x: xp.einsum("iij->j", x["t"]),
        "vecdot": lambda xp, x: xp.vecdot(x["t"], x["u"]),
        "outer": lambda xp, x: xp.outer(x["v"], x["v"]),
        "kron": lambda xp, x: xp.kron(x["s"], x["s"]),
    }


def functions(counts=(1000, 10**6), only=""):
    import sparse

    for count in counts:
        table, (ours, calls) = Table(f"{count:,} entries", 0.1), function_calls(count)
        theirs = {name: sparse.COO(x.coords, x.data, x.shape) for name, x in ours.items()}
        for name, call in calls.items():
            if name.startswith(only):
                peers = {"pydata": lambda call=call, theirs=theirs: call(sparse, theirs)}
                table.row(name, lambda call=call, ours=ours: call(lx, ours), peers, check_close)
        table.print_mean()


def wide_pair():
    """Two (10**6)**4 tensors of 1M entries. Each entry of the first meets one of the second, or more."""
    rng = np.random.default_rng(0)
    left, right = rng.integers(10**6, size=(2, 4, 10**6))
    right[:2] = left[2:, rng.permutation(10**6)]
    return [lx.SparseTensor(coords, rng.random(10**6), (10**6,) * 4) for coords in (left, right)]


def under_the_cap(name, x):
    """Run in a process whose address space is capped. Files are read outside it: Arrow reserves 1 GiB for itself."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    if x is None:
        runs = [(name, *wide_pair(), 2)]
    else:
        others = [[dim for dim in range(x.ndim) if dim != mode] for mode in range(x.ndim)]
        runs = [(f"{name}, Gram of mode {mode}", x, x, (rest, rest)) for mode, rest in enumerate(others)]
    for title, a, b, axes in runs:
        started = time.perf_counter()
        try:
            outcome = f"{lx.tensordot(a, b, axes).nnz:,}"
        except MemoryError as error:
            outcome = "refused: " + str(error).partition(";")[0]
        print_row(title, outcome, milliseconds(time.perf_counter() - started))


def memory():
    print_header("under a 2 GB cap", "entries", "first call ms")
    paths = sorted([*REAL_DATA.glob("*.tns.gz"), *REAL_DATA.glob("*.mtx.gz")])
    loaded = ((path.name.partition(".")[0], lx.load(path).astype(float)) for path in paths)
    for name, x in [("two axes of (10**6)**4", None), *loaded]:
        process = multiprocessing.get_context("spawn").Process(target=under_the_cap, args=(name, x))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"the run on {name} failed")


PARTS = {part.__name__: part for part in (matrices, sampled, batched, functions, memory)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"unknown: {', '.join(unknown)}. Parts: {', '.join(PARTS)}.")
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
