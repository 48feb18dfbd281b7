"""The chosen columns of a table, whatever its source, and the finding of them by name."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lexten.io.errors import quoted

MAX_LISTED_COLUMNS = 40


@dataclass
class Rows:
    """Columns of equal length. ``where(n)`` tells a person where row ``n`` is."""

    labels: list[pa.ChunkedArray]
    values: pa.ChunkedArray | None
    where: Callable[[int], str]
    delimiter: str | None = None  # Set for a text file, whose cells have no types yet.


def loosely(name: Any) -> str:
    """A column's name without letter case, outer spaces, or the apostrophe that guards against formulas."""
    return unicodedata.normalize("NFKC", str(name)).strip().lstrip("'").casefold()


def count_found(wanted: Sequence[Any], header: Sequence[Any]) -> int:
    """Count the wanted names that a header has."""
    present = set(map(loosely, header))
    return sum(loosely(name) in present for name in wanted)


def find_columns(wanted: Sequence[Any], header: Sequence[Any], source: str) -> list[int]:
    """Find each name in a header: exactly if it is there, or else whatever its letter case and outer spaces."""
    places = []
    for name in wanted:
        found = [n for n, column in enumerate(header) if column == name] or [
            n for n, column in enumerate(header) if loosely(column) == loosely(name)
        ]
        if not found:
            listed = ", ".join(quoted(column) for column in header[:MAX_LISTED_COLUMNS])
            more = ", ..." if len(header) > MAX_LISTED_COLUMNS else ""
            raise ValueError(f"{source}: there is no column {quoted(name)}; the columns are {listed}{more}")
        if len(found) > 1:
            raise ValueError(
                f"{source}: columns {found[0] + 1} and {found[1] + 1} are both named {quoted(name)}; rename one"
            )
        places.append(found[0])
    return places
