"""Views against NumPy's reshape, view and shares_memory."""

import array
import gc
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import lexten as lx
from lexten import dense
from lexten.shapes import Shape

F32 = np.float32


def numbered(*shape):
    a = dense.empty(Shape(F32, shape))
    a.flat = np.arange(a.size)
    return a


@pytest.mark.parametrize(
    ("accessor", "shape", "arguments", "expected"),
    [
        (dense.scalar, (1, 1), (), ()),
        (dense.vec, (7,), (), (7,)),
        (dense.matrix, (2, 3), (), (2, 3)),
        (dense.tensor, (), (0,), ()),
        (dense.tensor, (4, 3, 5), (3,), (4, 3, 5)),
        (dense.flat, (), (), (1,)),
        (dense.flat, (4, 3, 5), (), (60,)),
        (dense.shaped, (4, 3, 5), ((6, 5, 2),), (6, 5, 2)),
        (dense.shaped, (2, 0), ((0, 9, 9),), (0, 9, 9)),
        (dense.flat_inner_dims, (), (3,), (1, 1, 1)),
        (dense.flat_inner_dims, (7,), (), (1, 7)),
        (dense.flat_inner_dims, (2, 3, 4, 5), (1,), (120,)),
        (dense.flat_inner_dims, (2, 3, 4, 5), (3,), (6, 4, 5)),
        (dense.flat_inner_dims, (2, 3, 0), (), (6, 0)),
        (dense.flat_outer_dims, (7,), (3,), (7, 1, 1)),
        (dense.flat_outer_dims, (2, 3, 4, 5), (), (2, 60)),
        (dense.flat_outer_dims, (2, 3, 0), (), (2, 0)),
        (dense.flat_inner_outer_dims, (2, 3, 4, 5), (-1,), (1, 2, 60)),
        (dense.flat_inner_outer_dims, (2, 3, 4, 5), (0,), (2, 3, 20)),
        (dense.flat_inner_outer_dims, (2, 3, 4, 5), (2,), (24, 5, 1)),
        (dense.flat_inner_outer_dims, (2, 3, 4, 5), (10**12,), (120, 1, 1)),
        (dense.bit_casted_tensor, (2, 3), (2,), (2, 3)),
        (dense.bit_casted_shaped, (2, 3), ((6,),), (6,)),
        (dense.reinterpret_last_dimension, (2, 3), (2,), (2, 3)),
    ],
)
def test_accessors_give_true_views(accessor, shape, arguments, expected):
    a = numbered(*shape)
    view = accessor(a, F32, *arguments, aligned=True)
    const = accessor(a, F32, *arguments, const=True)
    assert type(view) is np.ndarray and view.shape == const.shape == expected
    assert a.flags.writeable and not const.flags.writeable
    view += 1
    assert a.ravel().tolist() == const.ravel().tolist() == list(range(1, a.size + 1))

    a.flags.writeable = False
    assert not accessor(a, F32, *arguments).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        accessor(a, F32, *arguments, const=False)


def test_bit_casts_read_the_same_bytes():
    a = numbered(4, 6)
    for view, expected in [
        (dense.bit_casted_tensor(a.T, np.int32, 2), a.view(np.int32).T),
        (dense.bit_casted_shaped(a, np.uint8, (2, 48)), a.view(np.uint8).reshape(2, 48)),
        (dense.bit_casted_shaped(a, np.int64, (12,)), a.view(np.int64).ravel()),
        (dense.reinterpret_last_dimension(a[:, 2:4], np.int64, 1), a.view(np.int64)[:, 1]),
        (dense.reinterpret_last_dimension(a[0, :2], np.int64, 0), a.view(np.int64)[0, 0]),
    ]:
        assert view.dtype == expected.dtype and np.array_equal(view, expected) and np.shares_memory(view, a)
    assert dense.bit_casted_shaped(a[:0], np.int64, (3, 0)).shape == (3, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: dense.vec(a, F32), ValueError, "rank 2, not 1"),
        (lambda a: dense.scalar(a, F32), ValueError, "60 elements"),
        (lambda a: dense.scalar(a[:1, :1], np.int32), TypeError, "never converts"),
        (lambda a: dense.matrix(a.astype(a.dtype.newbyteorder()), F32), TypeError, "never converts"),
        (lambda a: dense.flat(a.T, F32), ValueError, "without a copy"),
        (lambda a: dense.shaped(a, F32, (-2, -30)), ValueError, "an extent"),
        (lambda a: dense.shaped(a[:0], F32, (2**32, 2**32)), ValueError, "0 elements"),
        (lambda a: dense.flat_inner_dims(a, F32, 0), ValueError, "from 1"),
        (lambda a: dense.flat_inner_outer_dims(a, F32, -3), ValueError, "begin"),
        (lambda a: dense.bit_casted_tensor(a, np.float64, 2), ValueError, "differ in size"),
        (lambda a: dense.bit_casted_shaped(a, np.float64, (60,)), ValueError, "480 bytes"),
        (lambda a: dense.bit_casted_shaped(a, object, (30,)), TypeError, "no bit cast"),
        (lambda a: dense.bit_casted_shaped(a[:, :4:2], np.int64, (4,)), ValueError, "copy"),
        (
            lambda a: dense.bit_casted_shaped(a.view("u1")[0, ::2], np.int16, (15,)),
            ValueError,
            "not adjacent",
        ),
        (lambda a: dense.reinterpret_last_dimension(a, np.int32, 2), TypeError, "never converts"),
        (lambda a: dense.reinterpret_last_dimension(a, np.int64, 1), ValueError, "not one int64"),
        (lambda a: dense.reinterpret_last_dimension(a, np.int64, 0), ValueError, "one less"),
        (lambda a: dense.matrix(a[1:], F32, aligned=True), ValueError, "60 bytes past"),
        (lambda a: dense.matrix(a.tolist(), F32), TypeError, "no memory to view"),
        (lambda a: dense.matrix(lx.asarray(a), F32), BufferError, "todense"),
        (lambda a: dense.matrix(np.ma.array(a), F32), TypeError, "mask"),
        (lambda a: dense.slice_rows(a, 2, 5), IndexError, "not within"),
        (lambda a: dense.sub_slice(a, -1), IndexError, "out of bounds"),
        (lambda a: dense.sub_slice(a[0, 0, ...], 0), ValueError, "no rows"),
        (lambda a: dense.empty("f32[8]{0:T(4)}"), ValueError, "tiled or packed"),
        (lambda a: dense.empty(f"f32[{2**50}]"), MemoryError, "PiB"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(numbered(4, 15))


def test_slices_share_the_buffer_and_keep_it_alive():
    a = numbered(8, 4)
    assert [start for start in range(8) if dense.is_aligned(dense.slice_rows(a, start, 8))] == [0, 4]
    assert dense.is_aligned(dense.slice_rows(a, 1, 1))
    cell = dense.sub_slice(dense.sub_slice(a, 2), 1)
    assert dense.shares_buffer(cell, a[5:]) and dense.shares_buffer(memoryview(a[0]), a[7])
    assert not dense.shares_buffer(a, a.copy())
    cell[...] = -1
    assert a[2, 1] == -1
    del a
    gc.collect()
    assert cell == -1


def test_allocation_follows_the_shape():
    for text in ("f32[3,5]{0,1}", "bf16[2,3,4]{0,2,1}", "s4[3]", "c128[]", "u8[0,2]"):
        a = dense.zeros(text)
        assert Shape.of(a) == Shape.parse(text) and dense.is_aligned(a) and not any(a.tobytes())


def test_buffers_and_dlpack_are_viewed_in_place():
    class OnlyDLPack:
        def __init__(self, a):
            self.__dlpack__, self.__dlpack_device__ = a.__dlpack__, a.__dlpack_device__

    numbers, a = array.array("f", [1, 2]), numbered(2, 3)
    dense.vec(numbers, F32)[0] = dense.matrix(OnlyDLPack(a.T), F32)[2, 0] = 9
    assert numbers[0] == a[0, 2] == 9
    assert not dense.vec(b"ab", np.uint8).flags.writeable
    assert dense.vec(np.zeros(2, "M8[s]"), np.datetime64).dtype == "M8[s]"


def test_torch_tensors_are_viewed_in_place():
    torch = pytest.importorskip("torch")
    for theirs, ours in ((torch.float32, F32), (torch.bfloat16, ml_dtypes.bfloat16)):
        t = torch.zeros(2, 3, dtype=theirs)
        dense.matrix(t.T, ours, const=False)[2, 1] = 1.5
        assert t[1, 2] == 1.5 and dense.shares_buffer(t[0], t[1])


def test_narrowing_checks_extents_count_and_offsets():
    byte = np.zeros(1, np.uint8)
    fitting = np.broadcast_to(byte, (2**31 - 1,))
    assert dense.to_32_bit(fitting) is fitting
    for wide in (
        np.broadcast_to(byte, (65536, 65536)),
        np.empty((0, 2**40)),
        as_strided(byte, (2,), (2**31,)),
    ):
        assert dense.index_dtype(fitting, wide) == np.int64
        with pytest.raises(OverflowError, match="64-bit"):
            dense.to_32_bit(wide)
    assert not dense.fits_32_bits(Shape.parse("u8[16777216,1]{1,0:T(8,128)}"))


TYPED_PROGRAM = """\
import numpy as np
import lexten.dense as dense

def wants(m: dense.Matrix[np.float32]) -> None: ...

a = np.zeros((2, 3), np.float32)
wants(dense.matrix(a, np.float32))
wants(dense.tensor(a, np.float32, 2))
wants(dense.flat_inner_dims(a, np.float32))
wants(dense.shaped(a, np.float32, (3, 2)))
wants(dense.vec(a, np.float32))  # wrong
wants(dense.flat(a, np.float32))  # wrong
wants(dense.tensor(a, np.float32, 3))  # wrong
wants(dense.shaped(a, np.float32, (6,)))  # wrong
wants(dense.matrix(a, np.float64))  # wrong
"""


def test_mypy_rejects_the_wrong_rank_or_type(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.setenv("MYPYPATH", str(Path(dense.__file__).parents[2]))
    # Only the views' own types matter, so the rest of the package is not read.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-lexten.*]\nfollow_imports = skip\n[mypy-lexten.dense.*]\nfollow_imports = silent\n"
    )
    (tmp_path / "program.py").write_text(TYPED_PROGRAM)
    monkeypatch.chdir(tmp_path)
    printed, _, _ = api.run(["program.py"])
    wrong = [number for number, line in enumerate(TYPED_PROGRAM.splitlines(), 1) if line.endswith("# wrong")]
    assert sorted({int(number) for number in re.findall(r"program.py:(\d+): error", printed)}) == wrong, (
        printed
    )
