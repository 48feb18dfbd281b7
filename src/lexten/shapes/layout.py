"""How an array's elements are arranged in memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lexten.shapes.checks import MAX_TILES, checked_count, checked_permutation, checked_rank

Tile = tuple[int | Literal["*"], ...]


class Split(NamedTuple):
    """Where one physical dimension (0 is the most major) is cut between memories."""

    dim: int
    points: tuple[int, ...]


class SparseStorage(NamedTuple):
    """How many entries a sparse tensor stores, and the bytes they take."""

    nnz: int
    nbytes: int


@dataclass(frozen=True, slots=True)
class Layout:
    """An order of dimensions, with XLA's attributes.

    Parameters
    ----------
    minor_to_major
        Dimension numbers, fastest-varying first.
    tiles
        ``T``: each applies to the most minor dimensions of the result of the one before.
    tail_alignment
        ``L``: the slot count is rounded up to a multiple of this.
    element_bits
        ``E``: bits per stored element; 0 for the type's own size, raised to a whole byte.
    memory_space
        ``S``: which memory of the device holds the array.
    splits
        ``SC``: cut points of physical dimensions.
    metadata_bytes
        ``M``: bytes of run-time sizes ahead of the data.
    sparse
        ``NNZ``: set when only some entries are stored. XLA has no such attribute.

    Examples
    --------
    >>> print(Layout((1, 0), tiles=((8, 128),), memory_space=1))
    {1,0:T(8,128)S(1)}
    >>> Layout.from_order((0, 2, 1)).minor_to_major
    (1, 2, 0)
    """

    minor_to_major: tuple[int, ...]
    tiles: tuple[Tile, ...] = ()
    tail_alignment: int = 1
    element_bits: int = 0
    memory_space: int = 0
    splits: tuple[Split, ...] = ()
    metadata_bytes: int = 0
    sparse: SparseStorage | None = None

    def __post_init__(self) -> None:
        numbers = tuple(self.minor_to_major)
        rank = checked_rank(len(numbers))
        checked = {
            "minor_to_major": checked_permutation(numbers, rank, "minor_to_major"),
            "tiles": tuple(map(checked_tile, self.tiles)),
            "tail_alignment": checked_count(self.tail_alignment, "the tail alignment L", least=1),
            "element_bits": checked_count(self.element_bits, "the element size E"),
            "memory_space": checked_count(self.memory_space, "the memory space S"),
            "splits": tuple(_checked_split(dim, points, rank) for dim, points in self.splits),
            "metadata_bytes": checked_count(self.metadata_bytes, "the metadata size M"),
            "sparse": self.sparse and SparseStorage(*(checked_count(n, "NNZ") for n in self.sparse)),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if len(self.tiles) > MAX_TILES:
            raise ValueError(f"{len(self.tiles)} tiles are past the limit of {MAX_TILES}")
        if self.sparse and (self.tiles or self.element_bits or self.tail_alignment > 1):
            raise ValueError("a sparse layout has no tiles, tail alignment or element size")

    @staticmethod
    def from_order(order: Iterable[int]) -> Layout:
        """The plain layout that stores dimensions in ``order``, most significant first."""
        return Layout(tuple(order)[::-1])

    @property
    def order(self) -> tuple[int, ...]:
        """Dimension numbers, most significant first, as `relayout` and `SparseTensor.order` have them."""
        return self.minor_to_major[::-1]

    @property
    def attributes(self) -> str:
        """The text after the colon; empty when all is at its default."""
        text = "T" + "".join(f"({_listed(tile)})" for tile in self.tiles) if self.tiles else ""
        if self.tail_alignment > 1:
            text += f"L({self.tail_alignment})"
        if self.element_bits:
            text += f"E({self.element_bits})"
        if self.memory_space:
            text += f"S({self.memory_space})"
        if self.splits:
            text += "SC" + "".join(f"({dim}:{_listed(points)})" for dim, points in self.splits)
        if self.metadata_bytes:
            text += f"M({self.metadata_bytes})"
        if self.sparse:
            text += f"NNZ({_listed(self.sparse)})"
        return text

    def __str__(self) -> str:
        attributes = self.attributes
        return f"{{{_listed(self.minor_to_major)}{':' if attributes else ''}{attributes}}}"


def checked_tile(entries: Iterable[int | Literal["*"]]) -> Tile:
    tile: Tile = tuple("*" if n == "*" else checked_count(n, "a tile entry", least=1) for n in entries)
    if not checked_rank(len(tile)):
        raise ValueError("a tile cannot be empty")
    if tile[-1] == "*":
        raise ValueError("a tile cannot end with '*': there is no more minor dimension to merge into")
    return tile


def _checked_split(dim: int, points: Iterable[int], rank: int) -> Split:
    split = Split(checked_count(dim, "a split dimension"), tuple(checked_count(n, "a cut") for n in points))
    if split.dim >= rank or not split.points:
        raise ValueError(f"a split SC needs a dimension below {rank} and at least one cut, not {split}")
    return split


def _listed(items: Iterable[object]) -> str:
    return ",".join(map(str, items))
