"""Seeded indices of every form that NumPy takes."""

import numpy as np


def random_shape(rng, most_dims=4):
    return tuple(
        rng.choice([0, 1, 2, 3, 4, 5, 7], rng.integers(most_dims + 1), p=[0.02, 0.13, *[0.17] * 5]).tolist()
    )


def random_slice(rng, extent):
    start, stop = (
        None if rng.random() < 0.6 else int(rng.integers(-extent - 1, extent + 2)) for _ in range(2)
    )
    return slice(start, stop, rng.choice([None, None, 1, -1, 2, -2, 3, -3, 2**62]))


def random_index(rng, shape, arrays=True):
    """Mostly valid. Index arrays take shapes that broadcast, so that some vary together and some apart."""
    block = rng.integers(1, 5, rng.integers(1, 4))
    items, dim = [], 0
    while dim < len(shape) and rng.random() < 0.93:
        extent, kind = shape[dim], rng.integers(12 if arrays else 6)
        if kind == 0:
            items.append(None)
            continue
        if kind == 1 and not any(item is ... for item in items):
            items.append(...)
            dim = int(rng.integers(dim, len(shape) + 1))
            continue
        if kind == 2:
            items.append(int(rng.integers(-extent, extent + (rng.random() < 0.1 or not extent))))
        elif kind < 6:
            items.append(random_slice(rng, extent))
        elif kind < 10:
            own = np.where(rng.random(len(block)) < 0.6, block, 1)[rng.integers(len(block)) :]
            positions = rng.integers(-extent, max(extent, 1), own)
            items.append(positions.tolist() if kind == 9 else positions)
        elif kind == 10 or rng.random() < 0.8:
            covered = shape[dim : dim + rng.integers(1, 4)]
            items.append(rng.random(covered) < rng.choice([0.3, 0.8]))
            dim += len(covered) - 1
        else:
            items.append(bool(rng.random() < 0.8))
            continue
        dim += 1
    return items[0] if len(items) == 1 and rng.random() < 0.5 else tuple(items)
