"""Runs of entries that agree on some dimensions."""

import operator
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexten.entries import Entries, reorder, run_offsets, take
from lexten.entries.values import read_only


class Group(NamedTuple):
    """One run: its coordinates in the grouping dimensions, and read-only views of its entries."""

    key: tuple[int, ...]
    coords: NDArray[np.int64]
    values: NDArray[Any]


class Groups:
    """Every group, to walk one by one or to use at once.

    Group ``g`` has the key ``keys[:, g]`` and the entries ``offsets[g]:offsets[g + 1]`` of ``coords`` and ``values``.
    """

    def __init__(self, entries: Entries, dims: tuple[int, ...]) -> None:
        self._entries = entries = reorder(entries, dims)
        self.offsets = read_only(run_offsets(entries.keys, entries.layout.prefix(len(dims))))
        self.keys = read_only(take(entries, self.offsets[:-1]).coords(dims))
        self.values = read_only(entries.values)

    @cached_property
    def coords(self) -> NDArray[np.int64]:
        return read_only(self._entries.coords())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<Groups: {len(self)} groups of {len(self.values)} entries>"

    def __getitem__(self, number: int) -> Group:
        number = range(len(self))[operator.index(number)]
        run = slice(*self.offsets[number : number + 2])
        return Group(tuple(self.keys[:, number].tolist()), self.coords[:, run], self.values[run])

    def __iter__(self) -> Iterator[Group]:
        coords, values, offsets = self.coords, self.values, self.offsets.tolist()
        for key, start, stop in zip(self.keys.T.tolist(), offsets, offsets[1:], strict=False):
            yield Group(tuple(key), coords[:, start:stop], values[start:stop])
