"""Edge cases, limits, and the faults of XLA that must not occur here."""

import copy
import pickle
import re

import numpy as np
import pytest

import lexten as lx
from lexten import shapes
from lexten.shapes import ELEMENT_TYPES, ElementType, Layout, Shape, ShapeSyntaxError

parse = Shape.parse


def test_all_32_element_types_map_to_numpy_and_back():
    assert len({element_type.dtype for element_type in ELEMENT_TYPES.values()}) == 32
    for name, element_type in ELEMENT_TYPES.items():
        assert Shape.of(np.zeros(3, element_type.dtype)) == parse(f"{name}[3]")
        assert parse(f"{name}[3]").byte_size == 3 * element_type.dtype.itemsize


@pytest.mark.parametrize("dtype", [">f8", "M8[ns]", "m8[D]", np.longdouble, np.clongdouble, "U3"])
def test_types_that_xla_lacks_keep_their_dtype(dtype):
    shape = Shape.of(np.zeros((2, 3), dtype))
    assert parse(str(shape)).dtype == np.dtype(dtype)
    assert shape.byte_size == 6 * np.dtype(dtype).itemsize


def test_a_sparse_tensor_is_sized_by_its_entries():
    x = lx.SparseTensor([[0, 5], [1, 2], [3, 3]], [1.0, 2.0], (2**62, 2**40, 4)).reorder((2, 0, 1))
    shape = Shape.of(x)
    assert (shape.dims, shape.order, shape.dtype) == (x.shape, (2, 0, 1), x.dtype)
    assert (shape.elements, shape.byte_size, shape.layout.sparse.nnz) == (2**104, x.nbytes, 2)
    assert parse(str(shape)) == shape
    assert shapes.permute(shape, (2, 0, 1)).order == x.transpose((2, 0, 1)).order
    with pytest.raises(ValueError, match="needs a dense shape"):
        shape.offset((0, 0, 0))


def test_shapes_are_frozen_values():
    shape = Shape("f32", [np.int64(2), 3], Layout([0, 1], [[2, 2]]))
    assert {shape, pickle.loads(pickle.dumps(shape)), copy.deepcopy(shape)} == {parse("f32[2,3]{0,1:T(2,2)}")}
    with pytest.raises(AttributeError):
        shape.dims = (1,)


@pytest.mark.parametrize(
    ("text", "column", "reason"),
    [
        ("f32[2,3]{1,1}", 9, "not a permutation"),
        ("f32[9223372036854775807]", 0, "more than 2**63-1"),
        ("token[2]", 6, "no extents"),
        ("f32[4]{0:T(-2)}", 11, "a tile entry"),
        ("f32[4]{0:T(2,*)}", 11, "cannot end with '*'"),
        ("f32[4]{0:L(0)}", 11, "from 1"),
        ("f32[4]{0:S(-1)}", 11, "a value for S"),
        ("f32[4]{0:M(-1)}", 11, "a value for M"),
        ("f32[4]{0:S(1)T(2)}", 13, "in the order"),
        ("(f32[], float32[2])", 8, "did you mean f32?"),
        ("b((f32[]))", 0, "exactly one array"),
        ("'O'[2]", 0, "fixed-size"),
    ],
)
def test_a_parse_error_has_a_caret_at_the_fault(text, column, reason):
    with pytest.raises(ShapeSyntaxError, match=re.escape(reason)) as caught:
        parse(text)
    assert str(caught.value).splitlines()[1:] == [f"  {text}", f"  {' ' * column}^"]


@pytest.mark.parametrize(
    "text",
    [
        "(" * 10**6,
        "b(" * 10**6,
        "f32[" + "9," * 10**6,
        f"f32[{'9' * 10**6}]",
        "f32[2]{0:T" + "(1)" * 17 + "}",
    ],
    ids=len,
)
def test_input_past_a_limit_is_refused_briefly(text):
    with pytest.raises(ShapeSyntaxError, match=r"limit of|at most") as caught:
        parse(text)
    assert len(str(caught.value)) < 400


def test_the_deepest_tuple_works_and_cannot_be_nested_further():
    deepest = parse("(" * 64 + "f32[]" + ")" * 64)
    assert parse(str(deepest)) == deepest and deepest.total_bytes() == 4
    with pytest.raises(ValueError, match="limit of 64"):
        Shape.tuple_of(deepest)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda: str(parse("f32[2]{0:D(D)S(300)}")), "f32[2]{0:S(300)}"),
        (lambda: parse(f"f32[{2**32},{2**32},0]").byte_size + parse(f"f32[0,{2**32},{2**32}]").byte_size, 0),
        (lambda: parse("u16[33]{0:L(8)}").padded_byte_size, 80),
        (lambda: parse("f32[3,5]{1,0:T(*,4)}").padded_byte_size, 64),
        (lambda: parse("f32[3,5]{1,0:T(1,3)(2)}").padded_byte_size, 96),
        (lambda: parse("f32[2,0,3]").strides, (0, 3, 1)),
        (lambda: parse("f32[1,0,3,1]").true_rank, 2),
        (lambda: parse("(f32[3], (opaque[], token[]))").size_in_bytes(pointer_size=4), 8),
        (lambda: parse("(f32[3], (opaque[], token[]))").total_bytes(), 20),
        (lambda: parse("(f32[3], (s8[], token[]))").subshape((1, 0)), parse("s8[]")),
        (lambda: [path for path, _ in parse("((s8[]), ())").subshapes()], [(), (0,), (0, 0), (1,)]),
        (lambda: shapes.add_major_dim(parse("f32[2,3]{0,1}"), 4), parse("f32[2,3,4]{0,1,2}")),
        (lambda: shapes.add_minor_dim(parse("f32[2,3]{0,1}"), 4), parse("f32[2,3,4]{2,0,1}")),
        (lambda: shapes.with_element_type(parse("s4[3]{0:E(4)}"), "u4"), parse("u4[3]{0:E(4)}")),
        (lambda: shapes.permute(parse("f32[<=2,3]{1,0:T(2)}"), (1, 0)), parse("f32[3,<=2]{0,1:T(2)}")),
        (lambda: shapes.delete_dim(parse("f32[2,3]{1,0:SC(1:1)}"), -2), parse("f32[3]{0:SC(0:1)}")),
        (lambda: shapes.unit_dims_changed(parse("f32[0,1]"), parse("f32[0,0]")), None),
        (lambda: shapes.unit_dims_changed(parse("f32[1,0,3]"), parse("f32[0,1,3]")), ((0,), (1,))),
        (lambda: shapes.reshape_is_bitcast(parse("f32[0,3]{0,1}"), parse("f32[0]")), True),
        (lambda: shapes.reshape_is_bitcast(parse("s4[4]{0:E(4)}"), parse("s4[4]")), False),
        (lambda: shapes.reshape_is_bitcast(parse("s32[4]"), parse("f32[4]")), False),
        (lambda: shapes.reshape_is_bitcast(parse("f32[5]"), parse("f32[5]{0:T(8)}")), False),
        (
            lambda: shapes.reshape_is_bitcast(
                parse(f"u8[{2**50},128]{{1,0:T(8,128)}}"), parse(f"u8[{2**57}]")
            ),
            True,
        ),
        (
            lambda: shapes.align_layouts(parse("f32[6,5]{1,0:T(4)}"), (2, 3, 5)),
            parse("f32[2,3,5]{2,1,0:T(4)}"),
        ),
        (lambda: shapes.compatible(parse("(s8[2], token[])"), parse("(f32[2], token[])"), types="any"), True),
        (lambda: shapes.compatible(parse("s8[2]"), parse("f32[2]"), types="floats"), False),
        (lambda: shapes.same_structure(parse("(s8[2], ())"), parse("(token[], ())")), True),
        (lambda: shapes.same_structure(parse("(s8[2])"), parse("((s8[2]))")), False),
        (lambda: [shapes.compare_indices((1, 2), other) for other in ((2, 0), (1, 2), (1, 1))], [-1, 0, 1]),
        (lambda: [list(shapes.walk_indices(parse(text))) for text in ("f32[]", "f32[2,0]")], [[()], []]),
        (lambda: Shape.of(np.zeros((3, 1, 4), "u1", order="F")), parse("u8[3,1,4]{0,1,2}")),
        (lambda: Shape.of((np.float32(1), np.zeros((5, 1), bool))), parse("(f32[], pred[5,1])")),
    ],
)
def test_edge_cases(answer, expected):
    assert answer() == expected


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Shape("f32", (-1,)), ValueError, "an extent"),
        (lambda: Shape("f32", (2.0,)), TypeError, "integer"),
        (lambda: Shape("f32", (2, 3), Layout((0,))), ValueError, "does not fit"),
        (lambda: Layout((0,), tiles=[()]), ValueError, "empty"),
        (lambda: ElementType.of(object), TypeError, "fixed-size"),
        (lambda: Shape.of(np.zeros((4, 4))[:, ::2]), ValueError, "relayout"),
        (lambda: Shape.of([1, 2]), TypeError, "not list"),
        (lambda: parse("f32[?,3]").elements, ValueError, "no bound"),
        (lambda: parse("(f32[3])").elements, ValueError, "needs an array"),
        (lambda: parse("()").size_in_bytes(pointer_size=0), ValueError, "pointer size"),
        (lambda: parse("f32[3]").dimension_number(-2), IndexError, "out of bounds"),
        (lambda: parse("f32[3]{0:T(2)}").strides, ValueError, "tiled"),
        (lambda: parse("s4[3]{0:E(4)}").byte_strides, ValueError, "packed"),
        (lambda: parse("f32[3]").offset((3,)), IndexError, "out of bounds"),
        (lambda: parse("f32[3]").offset((0, 0)), IndexError, "does not fit"),
        (lambda: parse("f32[3]").index_at(3), IndexError, "out of range"),
        (lambda: parse("(f32[3])").subshape((0, 0)), IndexError, "no member"),
        (lambda: shapes.walk_indices(parse("f32[3]"), step=(0,)), ValueError, "at least 1"),
        (
            lambda: shapes.transpose_is_bitcast(parse("f32[2,5]"), parse("f32[7,9]"), (1, 0)),
            ValueError,
            "gives",
        ),
        (lambda: shapes.align_layouts(parse("f32[3,5]{1,0:T(2,2)}"), (15,)), ValueError, "cannot keep"),
        (lambda: shapes.align_layouts(parse("f32[3]"), (4,)), ValueError, "3 elements"),
        (lambda: shapes.normalize(Shape.token()), ValueError, "needs an array"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
