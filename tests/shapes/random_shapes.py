"""Small random shapes, and where their elements lie by the slow, obvious rule."""

import itertools
import math

from lexten.shapes import Layout, Shape


def random_dims(rng, count):
    dims = []
    for _ in range(rng.randrange(3)):
        dims.append(rng.choice([n for n in range(1, count + 1) if count % n == 0]))
        count //= dims[-1]
    return [*dims, count]


def random_shape(rng, dims, element_type="f32", *, stars=False, **attributes):
    def tile():
        entries = [1, 1, 2, 2, 3, 4, 6]
        return [
            *(rng.choice(entries + ["*"] * 3 * stars) for _ in range(rng.randrange(3))),
            rng.choice(entries),
        ]

    tiles = [tile() for _ in range(rng.choice([0, 1, 1, 2, 3]))]
    layout = Layout(rng.sample(range(len(dims)), len(dims)), tiles, rng.choice([1, 1, 1, 4]), **attributes)
    return Shape(element_type, dims, layout)


def indices(shape):
    return itertools.product(*map(range, shape.dims))


def placement(shape):
    """The slot of each element in row-major order, and the number of slots."""
    places = [_place(shape, index) for index in indices(shape)]
    slots = places[0][1]
    return tuple(slot for slot, _ in places), slots + -slots % shape.layout.tail_alignment


def _place(shape, index):
    pairs = [(index[dim], shape.dims[dim]) for dim in reversed(shape.layout.minor_to_major)]
    for tile in shape.layout.tiles:
        pairs = [(0, 1)] * (len(tile) - len(pairs)) + pairs
        outer, inner, i, extent = [], [], 0, 1
        for (j, n), size in zip(pairs[-len(tile) :], tile, strict=True):
            i, extent = i * n + j, extent * n
            if size != "*":
                outer.append((i // size, math.ceil(extent / size)))
                inner.append((i % size, size))
                i, extent = 0, 1
        pairs = pairs[: -len(tile)] + outer + inner
    slot = 0
    for i, extent in pairs:
        slot = slot * extent + i
    return slot, math.prod(extent for _, extent in pairs)
