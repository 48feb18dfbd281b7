"""The laws of the algebra, checked by listing every element."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest

from lexten import shapes
from lexten.shapes import Layout, Shape
from tests.shapes.random_shapes import indices, placement, random_dims, random_shape


@pytest.fixture
def rng():
    return random.Random(0)


def random_tree(rng, depth=0):
    if depth < 3 and rng.random() < 0.3:
        return Shape.tuple_of(*(random_tree(rng, depth + 1) for _ in range(rng.randrange(8))))
    dims = [rng.choice([0, 1, 7, 300, None]) for _ in range(rng.randrange(4))]
    attributes = {
        name: rng.choice([0, 0, 4, 300]) for name in ("element_bits", "memory_space", "metadata_bytes")
    }
    splits = [(0, (1, 5))] if dims and rng.random() < 0.2 else []
    layout = random_shape(rng, dims, stars=True, splits=splits, **attributes).layout
    element_type = rng.choice([*shapes.ELEMENT_TYPES, np.dtype(">f4"), np.dtype("m8[3s]")])
    array = Shape(element_type, dims, layout, dynamic=[rng.random() < 0.2 for _ in dims])
    return rng.choice([array] * 8 + [Shape.token(), Shape.opaque(), Shape.buffer_of(array)])


def test_printing_then_parsing_gives_the_same_shape(rng):
    for _ in range(400):
        shape = random_tree(rng)
        again = Shape.parse(str(shape))
        assert again == shape and hash(again) == hash(shape)
        assert shapes.compatible(Shape.parse(shape.to_text(layout=False)), shape)


def test_a_damaged_text_parses_or_points_at_the_fault(rng):
    refused = 0
    for _ in range(1500):
        text = str(random_tree(rng, depth=2))
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", *"0(),:{}[]*?'/T-é"]) + text[at + rng.randrange(2) :]
        try:
            shape = Shape.parse(text)
        except shapes.ShapeSyntaxError as error:
            refused += 1
            assert 0 <= error.position <= len(text)
        else:
            assert Shape.parse(str(shape)) == shape
    assert 500 < refused < 1500


def test_offset_and_its_inverse(rng):
    for _ in range(300):
        shape = random_shape(rng, random_dims(rng, rng.choice([1, 6, 15, 24])), stars=True)
        offsets, slots = placement(shape)
        assert tuple(map(shape.offset, indices(shape))) == offsets
        assert shape.padded_byte_size == 4 * slots
        assert list(map(shape.index_at, offsets)) == list(indices(shape))
        for padding in sorted(set(range(slots)) - set(offsets))[-20:]:
            with pytest.raises(IndexError, match="padding"):
                shape.index_at(padding)


@pytest.mark.parametrize("count", [4, 6, 9, 12, 30])
def test_a_reshape_is_a_bitcast_exactly_when_the_bytes_coincide(rng, count):
    pool = {random_shape(rng, random_dims(rng, count), stars=rng.random() < 0.2) for _ in range(900)}
    # Sorting puts shapes with equal or nearly equal placements side by side.
    placed = sorted(((placement(shape), str(shape), shape) for shape in pool), key=lambda row: row[:2])
    answers = Counter()
    for (left_bytes, _, left), (right_bytes, _, right) in itertools.pairwise(placed):
        assert shapes.reshape_is_bitcast(left, right) == (left_bytes == right_bytes), (left, right)
        answers[left_bytes == right_bytes] += 1
    assert min(answers[True], answers[False]) > 100


def test_a_transpose_is_a_bitcast_exactly_when_the_bytes_coincide(rng):
    answers = Counter()
    for _ in range(2000):
        source = random_shape(rng, random_dims(rng, rng.choice([2, 4, 6])))
        perm = rng.sample(range(source.rank), source.rank)
        target = random_shape(rng, [source.dims[dim] for dim in perm])
        offsets, slots = placement(source)
        moved = tuple(np.reshape(offsets, source.dims).transpose(perm).ravel().tolist()), slots
        assert shapes.transpose_is_bitcast(source, target, perm) == (moved == placement(target))
        assert placement(shapes.permute(source, perm)) == moved
        answers[moved == placement(target)] += 1
    assert min(answers[True], answers[False]) > 50


def every_order(dims, tiles=()):
    return [Shape("f32", dims, Layout(order, tiles)) for order in itertools.permutations(range(len(dims)))]


def test_align_layouts_finds_a_layout_whenever_there_is_one(rng):
    for _ in range(300):
        source, dims = rng.choice(every_order(random_dims(rng, 24))), random_dims(rng, 24)
        fitting = [shape for shape in every_order(dims) if placement(shape) == placement(source)]
        aligned = shapes.align_layouts(source, dims)
        assert aligned in fitting if fitting else aligned is None


def test_each_step_of_a_decomposed_bitcast_is_free(rng):
    for _ in range(300):
        current, target = (rng.choice(every_order(random_dims(rng, 24))) for _ in range(2))
        steps = shapes.decompose_bitcast(current, target)
        for perm, shape in steps:
            assert shapes.bitcast_obstacle(current, shape, perm) is None
            current = shape
        assert current == target and len(steps) <= 3


def test_least_padded_is_the_best_of_all_orders(rng):
    for _ in range(200):
        shape = random_shape(rng, [rng.randint(1, 9) for _ in range(rng.randint(0, 4))], stars=True)
        orders = itertools.permutations(range(shape.rank))
        least = min(shapes.with_order(shape, order).padded_byte_size for order in orders)
        best = shapes.least_padded(shape)
        assert best.padded_byte_size == least
        assert best == shape or least < shape.padded_byte_size


def test_unmodified_dims_are_those_with_equal_extents_and_equal_products_before(rng):
    for _ in range(500):
        old, new = random_dims(rng, 24), random_dims(rng, 24)
        pairs = shapes.unmodified_dims(Shape("f32", old), Shape("f32", new))
        keys = [[(math.prod(dims[:k]), n) for k, n in enumerate(dims)] for dims in (old, new)]
        assert Counter(keys[0][i] for i, _ in pairs) == Counter(keys[0]) & Counter(keys[1])
        assert all(keys[0][i] == keys[1][j] for i, j in pairs)


def test_walks_and_strides_follow_the_layout():
    for shape in every_order((2, 3, 4)):
        assert [shape.offset(index) for index in shapes.walk_indices(shape)] == list(range(24))
        assert [np.dot(index, shape.strides) for index in indices(shape)] == list(placement(shape)[0])
        listed = list(indices(shape))
        assert [shapes.next_index(shape, index) for index in listed] == [*listed[1:], None]
        array = np.empty(shape.physical_extents, np.float32).transpose(np.argsort(shape.order))
        assert Shape.of(array) == shape and array.strides == shape.byte_strides
