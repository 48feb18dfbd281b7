"""The sorted labels of one dimension, and the index of each row among them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lexten.io.cube import label_array, text_array
from lexten.io.tables.encoding import Encoded, is_text
from lexten.io.tables.spelling import tidy, typed_labels, unguarded

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Spelling:
    """How to take the cells of a table. ``delimiter`` is None unless they come from a text file."""

    delimiter: str | None
    na: tuple[str, ...]
    ignore_case: bool
    decimal: str | None
    date_format: str | None


class Dimension:
    """A label column on its way to a dimension. ``verbatim`` keeps a text file's cells exactly as they are."""

    def __init__(self, name: str, column: Encoded, spelling: Spelling, verbatim: bool) -> None:
        self.name = name
        self.codes, self.items, self._ordered = column
        self._spelling = spelling
        self.interpreted = spelling.delimiter is not None and not verbatim
        absent = self.items.is_null(nan_is_null=True)
        if is_text(self.items.type):
            self.items = self.items.cast(pa.large_string())
            if self.interpreted:
                self.items = tidy(self.items)
            if blanks := [*spelling.na, *([""] if spelling.delimiter else [])]:
                absent = pc.or_(absent, pc.is_in(self.items, pa.array(blanks, self.items.type)))
        self._absent: Mask = absent.to_numpy(zero_copy_only=False)

    def missing_rows(self) -> Mask | None:
        """Mark the rows that have no label. None is a quick way to say that all have one."""
        return self._absent.take(self.codes) if self._absent.any() else None

    def finish(
        self, kept: Mask | None, given: NDArray[Any] | None, where: Callable[[int], str]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the labels, which are those of the kept rows unless they are given, and each kept row's index."""
        codes = self.codes if kept is None else self.codes[kept]
        used = np.zeros(len(self.items), bool)
        used[codes] = True
        present = np.flatnonzero(used & ~self._absent)

        def where_first(items: Any) -> str:
            rows = np.isin(self.codes, items)
            return f"{where(int((rows if kept is None else rows & kept).argmax()))}, column {self.name!r}"

        items = self._read(self.items.take(present), codes, present, lambda n: where_first(present[n]))
        labels, ranks = _sorted_distinct(items, self._ordered)
        lookup = np.full(used.size, labels.size)
        lookup[present] = ranks
        if (used & self._absent).any():
            labels, place = _with_missing(labels)
            lookup[present] += place == 0
            lookup[self._absent] = place
        if given is not None:
            places = _places_among(labels, given, self.name)
            if (unknown := np.flatnonzero(places < 0)).size:
                raise ValueError(
                    f"{where_first(np.flatnonzero(lookup == unknown[0]))}: {labels[unknown[:1]].tolist()[0]!r:.80} "
                    "is not among the labels given"
                )
            labels, lookup = given, np.append(places, 0)[lookup]
        if labels.size == used.size and (lookup == np.arange(used.size)).all():
            return labels, codes
        return labels, lookup.astype(np.min_scalar_type(labels.size)).take(codes)

    def _read(
        self, items: pa.Array, codes: NDArray[Any], present: NDArray[Any], where: Callable[[int], str]
    ) -> pa.Array:
        """Give the items in use their final type and spelling."""
        spelling = self._spelling
        if not is_text(items.type):
            return items
        if spelling.delimiter and self.interpreted:
            typed = typed_labels(
                items, where, self.name, spelling.delimiter, spelling.decimal, spelling.date_format
            )
            if typed is not None:
                return typed
            items = unguarded(items)
        if not (self.interpreted or spelling.ignore_case):
            return items
        folded = pc.dictionary_encode(pc.utf8_lower(items))
        if len(folded.dictionary) == len(items) or len(folded.dictionary) == len(pc.unique(items)):
            return items
        groups = folded.indices.to_numpy()
        counts = np.bincount(codes, minlength=len(self.items))[present]
        by_use = np.lexsort((pc.rank(items).to_numpy(), -counts, groups))
        usual = items.take(by_use[np.searchsorted(groups[by_use], groups)])
        if spelling.ignore_case:
            return usual
        odd = pc.index(pc.equal(items, usual), False).as_py()
        warnings.warn(
            f"{where(odd)}: {items[odd].as_py()!r:.80} and {usual[odd].as_py()!r:.80} differ only in letter "
            f"case and are kept as two labels; pass ignore_case=True to join such labels, or text=[{self.name!r}] "
            "to keep them without this warning",
            stacklevel=4,
        )
        return items


def _sorted_distinct(items: pa.Array, ordered: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct items in order, and the place of each item among them."""
    if ordered:
        encoded = pc.dictionary_encode(items)
        return label_array(encoded.dictionary.to_numpy(zero_copy_only=False)), encoded.indices.to_numpy()
    if not is_text(items.type):
        return np.unique(items.to_numpy(zero_copy_only=False), return_inverse=True)
    ranks = pc.rank(items, tiebreaker="dense").to_numpy().astype(np.intp) - 1
    firsts = np.empty(ranks.max(initial=-1) + 1, np.intp)
    firsts[ranks] = np.arange(ranks.size)
    return text_array(items.take(firsts).to_pylist()), ranks


def _with_missing(labels: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Add the label that stands for none, where it sorts, and return its place."""
    kind = labels.dtype.kind
    if kind in "mMf" or (kind in "iu" and all(abs(int(end)) <= 2**53 for end in (*labels[:1], *labels[-1:]))):
        none = np.array(["NaT" if kind in "mM" else np.nan], np.float64 if kind in "iu" else labels.dtype)
        return np.concatenate([labels, none]), labels.size
    texts = list(map(str, labels.tolist()))
    if "" in texts:
        raise ValueError('from_table: missing="keep" labels rows "", which is a label already; pass na=[""]')
    return text_array(["", *texts]), 0


def _places_among(labels: NDArray[Any], given: NDArray[Any], name: str) -> NDArray[Any]:
    """Return the place of each label among the given ones, or -1."""
    if given.dtype.kind == "O":  # Python's dates.
        given = pa.array(given).to_numpy(zero_copy_only=False)
    if labels.dtype.kind in "mM" and given.dtype.kind in (labels.dtype.kind, "U"):
        given = given.astype(labels.dtype.kind + "8")
        unit = np.promote_types(labels.dtype, given.dtype)
        labels, given = labels.astype(unit), given.astype(unit)
    # NaN equals nothing, so it is looked up as None, which is what NaT becomes.
    places = {label if label == label else None: place for place, label in enumerate(given.tolist())}
    if given.ndim != 1 or len(places) != len(given):
        raise ValueError(f"from_table: the labels given for {name!r} must be a list without repeats")
    return np.array([places.get(label if label == label else None, -1) for label in labels.tolist()], np.intp)
