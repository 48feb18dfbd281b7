"""What the commands print: styled on a terminal, plain in a pipe, and JSON on request.

Cells are data. They are never read as markup, and control characters are shown as escapes.
"""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    """Return ``str(value)`` on one line, with nothing in it that a terminal would obey."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def print_json(document: object) -> None:
    """Print strict JSON. NumPy values are converted; NaN, infinities, dates and the like become strings."""
    print(json.dumps(_jsonable(document), indent=2, allow_nan=False))


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print names and values, one pair a line."""
    pairs = [(printable(name), printable(value)) for name, value in fields]
    width = max((len(name) for name, _ in pairs), default=0)
    console = Console(soft_wrap=True)
    for name, value in pairs:
        console.print(Text.assemble((name.ljust(width), "bold"), "  ", value))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[int] = ()
) -> None:
    """Print a table, tab-separated in a pipe. ``right`` lists the columns that hold numbers."""
    if not sys.stdout.isatty():
        print(*map(printable, headings), sep="\t")
        for row in rows:
            print(*map(printable, row), sep="\t")
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(
            Text(printable(heading)), justify="right" if position in right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)


def print_problem(kind: str, message: object) -> None:
    """Print an error or a warning as one line of standard error."""
    style = "bold red" if kind == "error" else "bold yellow"
    line = printable(" ".join(part.strip() for part in str(message).splitlines()))
    Console(stderr=True, soft_wrap=True).print(Text.assemble((f"lexten: {kind}: ", style), line))


@contextmanager
def progress(activity: str, total: int | None = None) -> Iterator[Progress]:
    """Show a bar with one task while the block runs, if standard error is a terminal."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    bar.add_task(printable(activity), total=total)
    with bar:
        yield bar


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return _jsonable(value[()])
    if isinstance(value, list | tuple | np.ndarray):
        return [_jsonable(item) for item in value]
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
