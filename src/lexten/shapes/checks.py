"""The limits on shapes, and the checks of the numbers that go into them."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import SupportsIndex

MAX_COUNT = 2**63 - 1
MAX_RANK = 1024
MAX_TILES = 16
MAX_NESTING = 64


def checked_count(value: SupportsIndex, what: str, least: int = 0) -> int:
    """``value`` as an int from ``least`` to `MAX_COUNT`."""
    count = operator.index(value)
    if not least <= count <= MAX_COUNT:
        raise ValueError(f"{what} must be from {least} to 2**63-1, not {count}")
    return count


def checked_rank(rank: int) -> int:
    if rank > MAX_RANK:
        raise ValueError(f"{rank} dimensions are past the limit of {MAX_RANK}")
    return rank


def checked_permutation(numbers: Iterable[SupportsIndex], rank: int, what: str) -> tuple[int, ...]:
    permutation = tuple(map(operator.index, numbers))
    if sorted(permutation) != list(range(rank)):
        raise ValueError(f"{what} {list(permutation)} is not a permutation of the {rank} dimension numbers")
    return permutation


def checked_order(numbers: Iterable[SupportsIndex], rank: int, what: str) -> tuple[int, ...]:
    """A permutation in which, as in NumPy, negative numbers count from the end."""
    given = map(operator.index, numbers)
    return checked_permutation([dim + rank if -rank <= dim < 0 else dim for dim in given], rank, what)
