"""pack and unpack against a bit string built one element at a time."""

import random

import numpy as np
import pytest

from lexten.dense import pack, unpack
from lexten.shapes import ELEMENT_TYPES, Shape
from tests.shapes.random_shapes import placement, random_dims, random_shape


def random_values(shape):
    bits = 1 if shape.element_type.name == "pred" else min(shape.element_type.bits, 8)
    raw = np.random.default_rng(0).integers(0, 2**bits, shape.elements * shape.dtype.itemsize, np.uint8)
    return raw.view(shape.dtype).reshape(shape.extents)


@pytest.mark.parametrize("element_type", ELEMENT_TYPES.values(), ids=str)
def test_pack_puts_each_element_at_its_offset_and_unpack_finds_it(element_type):
    rng = random.Random(element_type.name)
    widths = [0, element_type.bits, 1 if element_type.name == "pred" else 0, 16 * element_type.itemsize]
    for _ in range(25):
        dims = random_dims(rng, rng.choice([1, 7, 30])) if rng.random() < 0.9 else []
        shape = random_shape(rng, dims, element_type, stars=True, element_bits=rng.choice(widths))
        a = random_values(shape)
        items = a.reshape(-1, 1).view(np.uint8)
        stream = sum(
            int.from_bytes(item.tobytes(), "little") << slot * shape.element_bits
            for item, slot in zip(items, placement(shape)[0], strict=True)
        )
        packed = pack(a, shape)
        assert packed.tobytes() == stream.to_bytes(shape.padded_byte_size, "little"), shape
        back = unpack(packed, shape)
        assert (back.shape, back.dtype, back.tobytes()) == (a.shape, a.dtype, a.tobytes())
        assert not np.shares_memory(back, packed)


@pytest.mark.parametrize(
    "text", ["bf16[500,300]{0,1:T(8,128)(2,1)}", "f6e2m3fn[701,499]{0,1:E(6)}", "f32[3,0]{1,0:T(8,128)}"]
)
def test_large_and_empty_arrays(text):
    shape = Shape.parse(text)
    a = random_values(shape)
    assert unpack(pack(a, text).tobytes(), text).tobytes() == a.tobytes()


def test_negative_nibbles_do_not_spill_into_their_neighbours():
    a = np.array([-1, 0, -8], np.int8).view(ELEMENT_TYPES["s4"].dtype)
    assert pack(a, "s4[3]{0:E(4)}").tolist() == [0x0F, 0x08]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pack(np.zeros(3), "f32[3]"), TypeError, "astype"),
        (lambda: pack(np.zeros(3, "f4"), "f32[4]"), ValueError, "shape"),
        (lambda: pack(np.zeros(3, "f4"), "f32[3]{0:E(16)}"), ValueError, "32 bits"),
        (lambda: pack(np.zeros(3, "u1"), "u8[3]{0:E(12)}"), ValueError, "whole bytes"),
        (lambda: pack(np.zeros(3, "u1"), f"u8[3]{{0:T({2**50})}}"), MemoryError, "smaller tiles"),
        (lambda: unpack(bytes(12), "f32[3]{0:T(4)}"), ValueError, "16 bytes, but got 12"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
