"""The tiling rule: from physical extents and indices to slots in memory, and back.

Everything here lists dimensions from major to minor.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from lexten.shapes.layout import Tile


class TileStep(NamedTuple):
    """What one tile does to a list of extents."""

    before: tuple[int, ...]
    kept: tuple[int, ...]  # The leading extents, which the tile does not reach.
    groups: tuple[tuple[int, ...], ...]  # The extents that each size cuts: several where '*' merged them.
    sizes: tuple[int, ...]

    @property
    def covered(self) -> tuple[int, ...]:
        """The extent that each size cuts."""
        return tuple(map(math.prod, self.groups))

    @property
    def counts(self) -> tuple[int, ...]:
        """How many tiles lie along each covered extent."""
        return tuple(-(-extent // size) for extent, size in zip(self.covered, self.sizes, strict=True))

    @property
    def after(self) -> tuple[int, ...]:
        return self.kept + self.counts + self.sizes


def tile_steps(extents: tuple[int, ...], tiles: Sequence[Tile]) -> tuple[list[TileStep], tuple[int, ...]]:
    """The step that each tile takes, and the final extents, whose row-major positions are the slots."""
    steps = []
    for tile in tiles:
        widened = (1,) * (len(tile) - len(extents)) + extents
        groups, group = [], []
        for extent, entry in zip(widened[-len(tile) :], tile, strict=True):
            group.append(extent)
            if entry != "*":
                groups.append(tuple(group))
                group = []
        sizes = tuple(entry for entry in tile if entry != "*")
        steps.append(TileStep(extents, widened[: -len(tile)], tuple(groups), sizes))
        extents = steps[-1].after
    return steps, extents


def ravel(index: Sequence[int], extents: Sequence[int]) -> int:
    """The row-major position of ``index``."""
    position = 0
    for coordinate, extent in zip(index, extents, strict=True):
        position = position * extent + coordinate
    return position


def unravel(position: int, extents: Sequence[int]) -> list[int]:
    """The index at a row-major position."""
    index = []
    for extent in reversed(extents):
        position, coordinate = divmod(position, extent)
        index.append(coordinate)
    return index[::-1]


def row_major_strides(extents: Sequence[int]) -> list[int]:
    strides, stride = [], 1
    for extent in reversed(extents):
        strides.append(stride)
        stride *= extent
    return strides[::-1]


def slot_of(index: list[int], extents: tuple[int, ...], tiles: Sequence[Tile]) -> int:
    """The slot that holds the element at ``index``."""
    steps, final = tile_steps(extents, tiles)
    for step in steps:
        kept = len(step.kept)
        covered = unravel(ravel(index[kept:], step.before[kept:]), step.covered)
        outer, inner = zip(*map(divmod, covered, step.sizes), strict=True)
        index = [*index[:kept], *outer, *inner]
    return ravel(index, final)


def index_in(slot: int, extents: tuple[int, ...], tiles: Sequence[Tile]) -> list[int] | None:
    """The index of the element that a slot holds, or None if the slot is padding."""
    steps, final = tile_steps(extents, tiles)
    if slot >= math.prod(final):
        return None
    index = unravel(slot, final)
    for step in reversed(steps):
        kept, cut = len(step.kept), len(step.sizes)
        parts = zip(index[kept:-cut], step.sizes, index[-cut:], strict=True)
        covered = [outer * size + inner for outer, size, inner in parts]
        if any(coordinate >= extent for coordinate, extent in zip(covered, step.covered, strict=True)):
            return None
        index = index[:kept] + unravel(ravel(covered, step.covered), step.before[kept:])
    return index
