"""Binary files made by hand: unusual but right, or damaged."""

import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lexten as lx
from lexten.io.npy import write_header
from tests.oracle import assert_same, cells_of, random_pair

COO = {"shape": [2, 3], "coords": [[0, 1], [2, 0]], "data": [5, 7]}
CSR = {"format": b"csr", "shape": [2, 3], "indptr": [0, 1, 2], "indices": [2, 0], "data": [5, 7]}


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": [1]}, r"needs the array 'shape', but this holds only \['a'\]"),
        (COO | {"data": np.array([5, None])}, "never loaded"),
        (COO | {"data": ["a", "b"]}, "not values of type"),
        (COO | {"data": [5]}, r"'coords' has shape \(2, 2\)"),
        (COO | {"coords": [[0, 1], [256, 0]]}, "index 256, but the extent is 3"),
        (COO | {"coords": [[0, -1], [2, 0]]}, "index -1"),
        (COO | {"coords": [[0, 0.5], [2, 0]]}, "must hold integers"),
        (COO | {"shape": [2, -3]}, "the shape must list whole numbers"),
        (COO | {"lexten_version": 2}, "version 2"),
        (CSR | {"indptr": [0, 3, 2]}, "never fall"),
        (CSR | {"shape": [2**60, 3]}, "'indptr' has 3 offsets"),
        (CSR | {"indices": [2]}, "do not make entries"),
    ],
)
def test_bad_npz(tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(lx.FormatError, match=rf"bad\.npz: .*{cause}"):
        lx.load(tmp_path / "bad.npz")


def test_an_npz_that_claims_a_huge_array(tmp_path):
    np.savez(path := tmp_path / "x.npz", shape=[2, 3])
    with zipfile.ZipFile(path, "a") as archive, archive.open("data.npy", "w") as member:
        write_header(member, (10**15,), np.dtype(float))
    with pytest.raises(lx.FormatError, match="'data' is cut short"):
        lx.load(path)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((2**40,), "V0"), ((2**40,), "U0"), ((-1,), "i8"), ((2**40, 0), "i8")]
)
def test_an_npz_whose_array_takes_no_bytes(tmp_path, shape, dtype):
    np.savez(path := tmp_path / "x.npz", **COO)
    with zipfile.ZipFile(path, "a") as archive, archive.open("fill_value.npy", "w") as member:
        write_header(member, shape, np.dtype(dtype))
    with pytest.raises(lx.FormatError, match="'fill_value' cannot have the shape"):
        lx.load(path)


def test_diagonals_take_no_memory_by_the_shape(tmp_path):
    arrays = {"format": "dia", "offsets": [1, -(2**39), 7], "data": [[5, 7], [0, 3], [1, 1]]}
    np.savez(tmp_path / "x.npz", shape=[2**40, 2**40], **arrays)
    assert cells_of(lx.load(tmp_path / "x.npz")) == {(0, 1): 7, (2**39 + 1, 1): 3}


@pytest.mark.parametrize(
    "name", ["x.npz", "x.parquet", "x.h5", "x.npz.gz", "x.mtx.zst", "x.mtx.xz", "x.mtx.bz2"]
)
def test_every_truncation_is_refused(tmp_path, name):
    lx.save(path := tmp_path / name, random_pair(np.random.default_rng(0), (20, 20))[0])
    whole = path.read_bytes()
    for length in np.linspace(0, len(whole) - 1, 40, dtype=int):
        path.write_bytes(whole[:length])
        with pytest.raises(lx.FormatError, match=name):
            lx.load(path)


def test_an_npz_with_a_garbled_array_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("shape.npy", b"\x93NUMPY\1\0\3\0{(\n")
    with pytest.raises(lx.FormatError, match="malformed"):
        lx.load(tmp_path / "x.npz")


def test_a_table_is_not_taken_for_a_tensor(tmp_path):
    pq.write_table(pa.table({"a": [1], "b": [2]}), tmp_path / "x.parquet")
    (tmp_path / "x.csv").write_text("a,b\n1,2\n")
    for name in ("x.parquet", "x.csv"):
        with pytest.raises(lx.FormatError, match="from_table"):
            lx.load(tmp_path / name)


def test_text_options_are_not_ignored(tmp_path):
    lx.save(tmp_path / "x.npz", lx.SparseTensor([[0]], [1]))
    with pytest.raises(ValueError, match="for text files"):
        lx.load(tmp_path / "x.npz", base=0)


def binsparse_file(arrays, groups=("/",), **header):
    h5py = pytest.importorskip("h5py")
    header = {"version": "0.1", "data_types": {"values": "int64"}, **header}
    header.setdefault("number_of_stored_values", len(arrays["values"]))
    with h5py.File(file := io.BytesIO(), "w") as root:
        for group in map(root.require_group, groups):
            group.attrs["binsparse"] = json.dumps({"binsparse": header})
            group.update(arrays)
    return io.BytesIO(file.getvalue())


def custom(*kinds):
    level = {"level_desc": "element"}
    for kind in reversed(kinds):
        level = {"level_desc": kind, "rank": 1, "level": level}
    return {"level": level}


@pytest.mark.parametrize(
    ("header", "arrays"),
    [
        ({"format": "DMATR"}, {"values": [0, 0, 0, 5, 0, 7]}),
        ({"format": "DMATC"}, {"values": [0, 5, 0, 0, 0, 7]}),
        ({"format": "COOC"}, {"indices_0": [0, 2], "indices_1": [1, 1], "values": [5, 7]}),
        (
            {"format": "DCSR"},
            {"indices_0": [1], "pointers_to_1": [0, 2], "indices_1": [0, 2], "values": [5, 7]},
        ),
        ({"custom": custom("sparse", "dense")}, {"indices_0": [1], "values": [5, 0, 7]}),
    ],
)
def test_binsparse_levels(header, arrays):
    assert_same(lx.load(binsparse_file(arrays, shape=[2, 3], **header)), [[0, 0, 0], [5, 0, 7]])


@pytest.mark.parametrize("size", [0, 2**64 - 16])
def test_a_damaged_hdf5_heap_is_refused_before_the_library_loops_on_it(size):
    arrays = {"indices_0": [2], "values": [5]}
    data = bytearray(binsparse_file(arrays, format="CVEC", shape=[3]).getvalue())
    at = data.index(b"GCOL") + 16
    data[at : at + 16] = bytes([size > 0]) + bytes(7) + size.to_bytes(8, "little")
    with pytest.raises(lx.FormatError, match="HDF5 file is damaged"):
        lx.load(io.BytesIO(data))


def test_a_damaged_hdf5_text_type_is_refused_before_the_library_crashes_on_it():
    data = binsparse_file({"values": [5]}, format="DVEC", shape=[1]).getvalue()
    with pytest.raises(lx.FormatError, match=r"must be one text|malformed"):
        lx.load(io.BytesIO(data.replace(b"\x19\1\1\0\x10", b"\x19\xff\1\0\x10")))


def test_values_that_look_like_an_hdf5_heap():
    values = [int.from_bytes(b"GCOL\1", "little"), 4096, 0, 0]
    assert_same(lx.load(binsparse_file({"values": values}, format="DVEC", shape=[4])), values)


def test_binsparse_groups_and_structure():
    arrays = {"indices_0": [0], "indices_1": [1], "values": [5]}
    header = {"format": "COO", "shape": [2, 2], "structure": "skew_symmetric_upper"}
    assert_same(lx.load(binsparse_file(arrays, ["a/b"], **header)), [[0, 5], [-5, 0]])
    assert lx.load(binsparse_file(arrays, ["a", "b"], **header), group="b").nnz == 2
    with pytest.raises(lx.FormatError, match=r"\['/a', '/b'\]"):
        lx.load(binsparse_file(arrays, ["a", "b"], **header))


@pytest.mark.parametrize(
    ("header", "arrays", "cause"),
    [
        ({"version": "1.0"}, {}, "version 1.0"),
        ({"format": "ELL"}, {}, "no format 'ELL'"),
        ({"shape": [2]}, {}, "index 2, but the extent is 2"),
        ({"number_of_stored_values": 10**15}, {}, "promises 1000000000000000"),
        ({"format": "DVEC", "shape": [10**15]}, {}, "promises 1 values"),
        ({}, {"values": [1.5]}, "cannot hold its float64"),
        ({"format": "COO", "shape": [3, 3]}, {}, "'indices_1' is missing"),
        ({"format": "custom"}, {}, "'custom' is missing"),
    ],
)
def test_bad_binsparse(header, arrays, cause):
    file = binsparse_file(
        {"indices_0": [2], "values": [5]} | arrays, **{"format": "CVEC", "shape": [3]} | header
    )
    with pytest.raises(lx.FormatError, match=cause):
        lx.load(file)
