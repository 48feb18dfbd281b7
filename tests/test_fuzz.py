"""Damaged input to every parser of ours ends in a result or in a clear error.

LEXTEN_FUZZ_SEEDS=100 tries a hundred times as much.
"""

import io
import json
import os
import re
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pyarrow.parquet as pq
import pytest

import lexten as lx
from lexten.io.npy import write_header
from lexten.shapes.hlo import parse_hlo
from lexten.shapes.hlo_report import analyze_hlo

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("LEXTEN_FUZZ_SEEDS", "1"))))

NUMBERS = ["0", "1", "2", "-1", "64", "65", str(2**31), str(2**63 - 1), str(2**63), "9" * 25, "9" * 5000]
MARKS = [*" \n\r\t,;:#%-+.*?<=>()[]{}\"'\\/\0\x1c\x85\u2003\ufeffé²\u0663", "...", "->", "/*", "1e999", "nan"]
ODD_VALUES = [None, True, -1, 0, 1, 2, 1.5, 2**62, 2**64, "", "x", [], [0], [1, 1], [2**40] * 2, [[0]], {}]

SHAPES = [
    "bf16[8,100]{1,0:T(8,128)(2,1)}",
    "(f32[<=4,?], token[], (s4[3]{0:E(4)S(1)}, pred[]))",
    "f32[2,3,4]{0,2,1:T(*,2,2)L(8)#(u32)*(u64)SC(0:1)M(8)}",
]
HLO = """HloModule m, entry_computation_layout={(f32[2,3]{1,0})->f32[3,2]{1,0}}
%fused (a: f32[2,3]) -> f32[3,2] {
  %a = f32[2,3]{1,0} parameter(0)
  ROOT %t = f32[3,2]{1,0} transpose(%a), dimensions={1,0}, metadata={op_name="jit(f)/t"}
}
ENTRY %main {
  %x = f32[2,3]{1,0:T(8,128)} parameter(0) /* the input */
  %c = f32[2,3]{0,1} copy(f32[2,3]{1,0} %x)
  %r = f32[6]{0} reshape(%c)
  %f = f32[3,2]{1,0} fusion(%x), kind=kLoop, calls=%fused
  ROOT %o = (f32[6]{0}, f32[3,2]{1,0}) tuple(%r, %f)
}
"""
TEXTS = [
    "# dtype: float32\n1 1 2.5\n2 3 -1\n",
    "i,j,value\n1,1,2\n2,3,4\n",
    "2\n2 3\n1 1 2,5\n2 3 -1\n",
    "# extended FROSTT format\n2 2\n2 4\n1 1 2\n2 3 -1\n",
    "sptensor indices-start-at-zero\n2\n2 3\n1\n0 2 7\n",
    "tensor\n2\n2 1\n5\n7\n",
    "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 3 4\n",
    "%%MatrixMarket matrix array integer skew-symmetric\n%%GraphBLAS type int8_t\n3 3\n1\n2\n3\n",
    "%%MatrixMarket tensor coordinate pattern general\n2 2 2 1\n1 2 1\n",
]
TABLE = 'Title\nday;"shop";paid\n2024-01-15;"a; b";1.234,5\n15 Jan 2024;007;(2)\n'


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def mangled(rng, text):
    tokens = re.findall(r"(?s)\d+|[^\W\d]+|.", text)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(tokens) + 1)
        is_number = "".join(tokens[at : at + 1]).isdigit()
        new = pick(rng, pick(rng, [NUMBERS if is_number else MARKS] * 2 + [NUMBERS, [""], tokens or [""]]))
        tokens[at : at + rng.integers(3)] = [new]
    return "".join(tokens)


def mangled_json(rng, value):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.05:
        return mangled(rng, value) if isinstance(value, str) and rng.random() < 0.5 else pick(rng, ODD_VALUES)
    value, key = value.copy(), pick(rng, list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = mangled_json(rng, value[key])
    if rng.random() < 0.1:
        del value[key]
    return value


def load_or_refuse(data):
    with suppress(lx.FormatError), warnings.catch_warnings(action="ignore"):
        x = lx.load(io.BytesIO(data))
        x = getattr(x, "tensor", x)
        lx.check_coords(x.coords, x.shape)


def saved(format):
    x = lx.SparseTensor([[0, 1], [2, 0]], [5.0, 7.0])
    x = x if format == "binsparse" else lx.Cube(x, {"a": ["p", "q"], "b": [1, 2, 3]})
    lx.save(file := io.BytesIO(), x, format=format)
    return file.getvalue()


def zipped(arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_shape_text(seed):
    rng = np.random.default_rng(seed)
    for _ in range(1000):
        try:
            shape = lx.Shape.parse(mangled(rng, pick(rng, SHAPES)))
        except ValueError as error:
            assert "column" in str(error)
        else:
            assert lx.Shape.parse(str(shape)) == shape


def test_hlo_dumps(seed):
    rng = np.random.default_rng(seed)
    for _ in range(300):
        try:
            analyze_hlo(parse_hlo(mangled(rng, HLO)))
        except ValueError as error:
            assert re.search(r"line \d|no HLO computation", str(error))


def test_einsum_subscripts(seed):
    rng = np.random.default_rng(seed)
    for _ in range(300):
        subscripts = list(pick(rng, ["ij,jk->ik", "...i,...j", "ii,i...->...", "ij,kl"]))
        for _ in range(rng.integers(1, 3)):
            at = rng.integers(len(subscripts) + 1)
            subscripts[at : at + rng.integers(2)] = [pick(rng, [*"ijkI,.-> é1", "", "...", "->"])]
        subscripts, (a, b) = "".join(subscripts), rng.integers(3, size=(2, 2, 2))
        try:
            expected = np.einsum(subscripts.replace(" ", ""), a, b)
        except ValueError:
            with pytest.raises(ValueError, match="einsum"):
                lx.einsum(subscripts, lx.asarray(a), b)
        else:
            got = lx.einsum(subscripts, lx.asarray(a), b)
            np.testing.assert_array_equal(np.asarray(lx.asarray(got).todense()), expected, subscripts)


def test_text_files(seed):
    rng = np.random.default_rng(seed)
    for _ in range(500):
        load_or_refuse(mangled(rng, pick(rng, TEXTS)).encode())


def test_tables(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        try:
            with warnings.catch_warnings(action="ignore"):
                lx.from_table(io.StringIO(mangled(rng, TABLE)), ["day", "shop"], "paid")
        except ValueError as error:
            assert str(error).startswith("<stream>")


@pytest.mark.parametrize("format", ["npz", "parquet", "binsparse"])
def test_bytes_of_binary_files(seed, format):
    rng, whole = np.random.default_rng(seed), np.frombuffer(saved(format), np.uint8)
    weights = np.convolve(whole > 0, np.ones(5), "same")  # HDF5 is mostly padding.
    for _ in range(150):
        data = whole.copy()
        data[rng.choice(whole.size, 2, p=weights / weights.sum())] = pick(rng, [0, 255, rng.integers(256)])
        load_or_refuse(data.tobytes())


def test_arrays_of_npz_files(seed):
    rng = np.random.default_rng(seed)
    csr = {"format": "csr", "shape": [2, 3], "indptr": [0, 1, 2], "indices": [2, 0], "data": [5, 7]}
    files = [
        dict(np.load(io.BytesIO(saved("npz")))),
        csr,
        csr | {"format": "gcxs", "shape": [2, 2, 2], "compressed_axes": [1]},
        csr | {"format": "bsr", "data": [[[5]], [[7]]]},
        {"format": "dia", "shape": [2, 2], "offsets": [0], "data": [[5, 7]]},
        {"format": "coo", "shape": [2, 3], "row": [0, 1], "col": [2, 0], "data": [5, 7]},
    ]
    for _ in range(200):
        arrays = pick(rng, files)
        key = pick(rng, list(arrays))
        if rng.random() < 0.7:
            with suppress(ValueError):  # Ragged lists make no array.
                arrays = arrays | {key: np.array(mangled_json(rng, np.asarray(arrays[key]).tolist()))}
            load_or_refuse(zipped(arrays))
            continue
        file = io.BytesIO(zipped({name: array for name, array in arrays.items() if name != key}))
        with zipfile.ZipFile(file, "a") as archive, archive.open(f"{key}.npy", "w") as member:
            shape = tuple(pick(rng, [0, 1, 2, -1, 2**40, 2**64]) for _ in range(rng.integers(3)))
            write_header(
                member, shape, np.dtype(pick(rng, ["u1", ">i8", "f8", "U0", "V0", "i4,i4", "M8[s]"]))
            )
            member.write(bytes(32))
        load_or_refuse(file.getvalue())


def test_parquet_descriptions(seed):
    rng, table = np.random.default_rng(seed), pq.read_table(io.BytesIO(saved("parquet")))
    description = json.loads(pq.read_metadata(io.BytesIO(saved("parquet"))).metadata[b"lexten"])
    for _ in range(150):
        metadata = {"lexten": json.dumps(mangled_json(rng, description))}
        pq.write_table(table.replace_schema_metadata(metadata), file := io.BytesIO())
        load_or_refuse(file.getvalue())


def test_binsparse_descriptors(seed):
    rng = np.random.default_rng(seed)
    arrays = {"pointers_to_1": [0, 1, 2], "indices_1": [0, 0], "values": [5]}
    level = {"level_desc": "sparse", "rank": 1, "level": {"level_desc": "element"}}
    header = {
        "version": "0.1",
        "custom": {"level": {"level_desc": "dense", "rank": 1, "level": level}, "transpose": [0, 1]},
        "shape": [2, 2],
        "number_of_stored_values": 2,
        "structure": "symmetric_lower",
        "data_types": {"values": "iso[int64]"},
    }
    for _ in range(200):
        load_or_refuse(zipped(arrays | {"binsparse": json.dumps({"binsparse": mangled_json(rng, header)})}))
