"""From extents and strides to a tiled copy: which axes to fuse, which kernel to run, and on what tiles."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lexten.kernels.lanes import LINE_BYTES
from lexten.kernels.tile_ops import LANE_BYTES, Offsets
from lexten.kernels.tiles import Tile, TileKernel, channel_kernel, item_kernel, transpose_kernel

# All from benchmarks/dense.py.
READ_RUN_BYTES = 512
WRITE_RUN_BYTES = 512
ITEM_RUN_BYTES = 512
MAX_ITEM_RUN = 64
MAX_SIDE = 256
MIN_COLUMNS = 32
MIN_STAGED_RUN_BYTES = 128
CHANNEL_RUN_BYTES = 2048
NUMPY_RUN_BYTES = 1024  # NumPy copies runs this long at the speed of memory.
NUMPY_RUN_ITEMS = 128
CACHED_BYTES = 1 << 19
FETCH = 3

_NONE = np.empty(0, np.int64)


class Axis(NamedTuple):
    """An extent, with its byte strides in the source and in the target."""

    extent: int
    read: int
    write: int


Box = dict[Axis, int]  # A tile's length along some axes, fastest first.


class Plan(NamedTuple):
    """A kernel of `lexten.kernels.tiles` with its arguments."""

    kernel: TileKernel
    grid: Offsets
    tile: Tile
    item: int
    tiles: int
    stage_bytes: int


def fused_axes(axes: Iterable[Axis]) -> list[Axis]:
    """Drop unit axes and join those that continue one another on both sides. The target's fastest is first.

    >>> fused_axes([Axis(5, 4, 24), Axis(1, 0, 0), Axis(2, 60, 12), Axis(3, 20, 4)])
    [Axis(extent=6, read=20, write=4), Axis(extent=5, read=4, write=24)]
    """
    fused: list[Axis] = []
    for axis in sorted((axis for axis in axes if axis.extent > 1), key=_write_step):
        if fused and axis[1:] == (fused[-1].read * fused[-1].extent, fused[-1].write * fused[-1].extent):
            fused[-1] = fused[-1]._replace(extent=fused[-1].extent * axis.extent)
        else:
            fused.append(axis)
    return fused


@lru_cache(maxsize=128)
def plan_copy(
    extents: tuple[int, ...], reads: tuple[int, ...], writes: tuple[int, ...], item: int
) -> Plan | None:
    """Plan a copy between two arrays that are not empty. None if NumPy's own loop is as good."""
    axes = fused_axes(map(Axis, extents, reads, writes))
    if axes and axes[0].read == axes[0].write == item:
        item *= axes.pop(0).extent  # What is adjacent on both sides moves as one item.
    elif axes and axes[0].extent >= NUMPY_RUN_ITEMS and abs(axes[0].read) <= min(map(_read_step, axes)):
        return None  # Both sides step along one long axis, so there is nothing to transpose.
    # Two equal axes mean that the target overlaps itself.
    if not axes or item >= NUMPY_RUN_BYTES or len(set(axes)) < len(axes):
        return None
    by_read = sorted(axes, key=_read_step)
    in_vectors = item in (1, 2, 4, 8) and by_read[0].read == axes[0].write == item
    plan = in_vectors and (_plan_channels(axes, by_read, item) or _plan_transpose(axes, by_read, item))
    return plan or _plan_items(axes, by_read, item)


def _plan_channels(axes: list[Axis], by_read: list[Axis], item: int) -> Plan | None:
    """For images and the like: a few channels that go from innermost to outer, or back."""
    side = LANE_BYTES // item
    rows, columns = by_read[0], axes[0]
    merging = columns.extent < rows.extent
    channels, pixels = (columns, rows) if merging else (rows, columns)
    pixel_step = pixels.write if merging else pixels.read
    if channels.extent >= max(side, 5) or pixels.extent < side or pixel_step != channels.extent * item:
        return None
    lengths = {channels: channels.extent, pixels: _even_length(pixels.extent, CHANNEL_RUN_BYTES // item)}
    kernel = channel_kernel(item, channels.extent, merging)
    return _plan(kernel, axes, {rows: lengths[rows]}, {columns: lengths[columns]}, item, fetch=False)


def _plan_transpose(axes: list[Axis], by_read: list[Axis], item: int) -> Plan | None:
    """Rows take axes that are adjacent in the source, and columns those that are adjacent in the target."""
    rows: Box = {}
    columns: Box = {}

    def grow(box: Box, candidates: list[Axis], step: Callable[[Axis], int], run_bytes: int) -> bool:
        wanted = min(run_bytes // item, MAX_SIDE) // _size(box)
        if wanted < 2 or len(box) == len(axes) or any(length < axis.extent for axis, length in box.items()):
            return False
        axis = candidates[len(box)]
        if axis in rows or axis in columns or step(axis) != _size(box) * item:
            return False
        box[axis] = _even_length(axis.extent, wanted, LANE_BYTES // item if not box else 1)
        return True

    sides = [
        (rows, by_read, lambda axis: axis.read, READ_RUN_BYTES),
        (columns, axes, lambda axis: axis.write, WRITE_RUN_BYTES),
    ]
    while any(grow(*side) for side in sorted(sides, key=lambda side: _size(side[0]))):
        pass
    if min(_size(rows), _size(columns)) * item < LANE_BYTES:
        return None
    lanes = LINE_BYTES // LANE_BYTES if _size(rows) * item >= LINE_BYTES else 1
    staged = _size(columns) * item >= MIN_STAGED_RUN_BYTES
    return _plan(transpose_kernel(item, lanes), axes, rows, columns, item, staged=staged)


def _plan_items(axes: list[Axis], by_read: list[Axis], item: int) -> Plan:
    """Any strides: a box that holds a run of the target and a run of the source."""
    run = max(min(ITEM_RUN_BYTES // item, MAX_ITEM_RUN), 4)
    box = _leading_box(axes, run)
    for axis, length in _leading_box(by_read, run).items():
        box[axis] = max(length, box.get(axis, 1))
    for axis in axes:  # Where the two runs are one, the box is too small to pay for finding its corner.
        if (room := run * run // _size(box)) < 2:
            break
        box[axis] = _even_length(axis.extent, box.get(axis, 1) * room)
    columns: Box = {}
    for axis in axes:
        if axis in box and _size(columns) < min(MIN_COLUMNS, run):
            columns[axis] = box.pop(axis)
    width = min(_largest_power_of_two(item), LINE_BYTES)
    return _plan(item_kernel(width, width in (item, LINE_BYTES)), axes, box, columns, item)


def _plan(
    kernel: TileKernel, axes: list[Axis], rows: Box, columns: Box, item: int, *,
    staged: bool = False, fetch: bool = True,
) -> Plan:  # fmt: skip
    box = rows | columns
    grid = [
        (-(-axis.extent // length), length, axis.extent - length, axis.read, axis.write)
        for axis in axes
        if (length := box.get(axis, 1)) < axis.extent
    ]
    fetch = fetch and math.prod(axis.extent for axis in axes) * item > CACHED_BYTES
    # An odd number of lines, so that the rows of the stage fall in different sets of the cache.
    pitch = (-(-_size(columns) * item // LINE_BYTES) | 1) * LINE_BYTES if staged else 0
    tile = (
        _offsets([(length, axis.read) for axis, length in rows.items()]),
        _offsets([(length, axis.write) for axis, length in rows.items()]),
        _offsets([(length, axis.read) for axis, length in columns.items()]),
        _offsets([(length, axis.write) for axis, length in columns.items()]),
        _offsets([(_size(rows), pitch)]) if staged else _NONE,
        _lines([(length, axis.read) for axis, length in box.items()], item) if fetch and FETCH & 1 else _NONE,
        _lines([(length, axis.write) for axis, length in box.items()], item)
        if fetch and FETCH & 2
        else _NONE,
    )
    tiles = math.prod(count for count, *_ in grid)
    return Plan(kernel, np.array(grid, np.int64).reshape(-1, 5), tile, item, tiles, pitch * _size(rows))


def _leading_box(axes: Sequence[Axis], items: int) -> Box:
    box: Box = {}
    for axis in axes:
        if (wanted := items // _size(box)) < 2:
            break
        box[axis] = _even_length(axis.extent, wanted)
    return box


def _even_length(extent: int, wanted: int, multiple: int = 1) -> int:
    """A tile length near ``wanted`` with which the last tile overlaps its neighbour little."""
    length = -(-extent // max(round(extent / wanted), 1))
    return min(length + -length % multiple, extent)


def _offsets(steps: Iterable[tuple[int, int]]) -> Offsets:
    """Every offset in a box given as lengths and strides, the first fastest."""
    offsets = np.zeros(1, np.int64)
    for length, stride in steps:
        offsets = (np.arange(length, dtype=np.int64)[:, None] * stride + offsets).ravel()
    return offsets


def _lines(steps: list[tuple[int, int]], item: int) -> Offsets:
    """An offset in each cache line of a box, wherever in a line its corner falls."""
    steps = sorted(steps, key=lambda step: abs(step[1]))
    low, high = 0, item - 1
    while steps and abs(steps[0][1]) <= high - low + LINE_BYTES:
        length, stride = steps.pop(0)
        low, high = low + min(stride, 0) * (length - 1), high + max(stride, 0) * (length - 1)
    run = np.append(np.arange(low, high, LINE_BYTES, dtype=np.int64), high)
    return (_offsets(steps)[:, None] + run).ravel()


def _size(box: Box) -> int:
    return math.prod(box.values())


def _read_step(axis: Axis) -> float:
    return abs(axis.read) or math.inf  # A broadcast axis is no run of the source.


def _write_step(axis: Axis) -> int:
    return abs(axis.write)


def _largest_power_of_two(limit: int) -> int:
    return 1 << limit.bit_length() - 1
