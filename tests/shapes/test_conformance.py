"""Every case recorded from XLA."""

import json
from pathlib import Path

import pytest

from lexten import shapes
from lexten.shapes import Shape, ShapeSyntaxError

RECORDED = Path(__file__).parents[1] / "conformance" / "hlo_shapes.jsonl"
CASES = [json.loads(line) for line in RECORDED.read_text(encoding="utf-8").splitlines()]

FIELDS = {
    "canonical": str,
    "no_layout": lambda s: s.to_text(layout=False),
    "element_type": lambda s: (s.members[0] if s.element_type.name == "buffer" else s).element_type.name,
    "dims": lambda s: list(s.dims),
    "minor_to_major": lambda s: list(s.layout.minor_to_major),
    "dynamic": lambda s: list(s.dynamic),
    "tiles": lambda s: [list(tile) for tile in s.layout.tiles],
    "tail_alignment": lambda s: s.layout.tail_alignment,
    "element_size_in_bits": lambda s: s.layout.element_bits,
    "memory_space": lambda s: s.layout.memory_space,
    "elements": lambda s: s.elements,
    "byte_size": lambda s: s.byte_size,
    "padded_byte_size": lambda s: s.padded_byte_size,
    "arity": lambda s: len(s.members),
    "leaves": lambda s: [[list(path), str(leaf)] for path, leaf in s.leaves()],
}
ANSWERS = {
    "offset": lambda s, to, case: s.offset(case["index"]),
    "byte_strides": lambda s, to, case: list(s.byte_strides),
    "reshape_is_bitcast": lambda s, to, case: shapes.reshape_is_bitcast(s, to),
    "transpose_is_bitcast": lambda s, to, case: shapes.transpose_is_bitcast(s, to, case["perm"]),
    "permute": lambda s, to, case: str(shapes.permute(s, case["perm"])),
    "delete_dim": lambda s, to, case: str(shapes.delete_dim(s, case["dim"])),
    "normalize": lambda s, to, case: str(shapes.normalize(s)),
    "drop_degenerate": lambda s, to, case: str(shapes.drop_degenerate(s)),
    "unmodified_dims": lambda s, to, case: [list(pair) for pair in shapes.unmodified_dims(s, to)],
    "compare": lambda s, to, case: {"equal": s == to, "compatible": shapes.compatible(s, to)},
}


def each_case(wanted):
    return pytest.mark.parametrize("case", list(filter(wanted, CASES)), ids=lambda case: str(case["id"]))


def test_no_case_is_left_out():
    assert len(CASES) == 642
    assert {case["op"] for case in CASES} == {"parse", "align_layouts", *ANSWERS}


@each_case(lambda case: case.get("valid") is True)
def test_valid_text(case):
    shape = Shape.parse(case["text"])
    defaults = {"tiles": [], "tail_alignment": 1, "element_size_in_bits": 0, "memory_space": 0}
    expected = defaults | {"dynamic": [False] * len(case.get("dims", ()))} | case
    for name in expected.keys() - {"id", "op", "group", "text", "valid"}:
        assert FIELDS[name](shape) == expected[name], name
    assert Shape.parse(case["canonical"]) == shape
    if "byte_size" not in case:
        with pytest.raises(ValueError, match="no bound"):
            _ = shape.byte_size


@each_case(lambda case: case.get("valid") is False)
def test_invalid_text(case):
    with pytest.raises(ShapeSyntaxError, match=r"\n +\^$"):
        Shape.parse(case["text"])


@each_case(lambda case: case["op"] in ANSWERS)
def test_algebra(case):
    target = Shape.parse(case["to"]) if "to" in case else None
    answer = ANSWERS[case["op"]](Shape.parse(case["shape"]), target, case)
    assert answer == case.get("same_bytes", case["expect"])


@each_case(lambda case: case["op"] == "align_layouts")
def test_align_layouts(case):
    aligned = shapes.align_layouts(Shape.parse(case["shape"]), case["to_dims"])
    if case["expect"] is None:
        assert aligned is None
    else:
        assert list(aligned.dims) == case["to_dims"]
        assert shapes.drop_degenerate(aligned) == shapes.drop_degenerate(Shape.parse(case["expect"]))
