"""``lexten plot``."""

from typing import Annotated

import typer

from lexten.cli.output import JsonFlag, print_json, progress
from lexten.cli.reading import Input, axes_named, with_input
from lexten.plot import save, spy
from lexten.plot.canvas import picture_format


@with_input
def plot(
    source: Input,
    out: Annotated[str, typer.Argument(metavar="PICTURE", help="The file to draw: .png, .svg or .pdf.")],
    show: Annotated[
        str | None, typer.Option(metavar="D,D,...", help="The dimensions to draw: names, or numbers from 0.")
    ] = None,
    bins: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most bins along a side.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw where the entries lie, for each pair of dimensions.

    \b
    Examples:
      lexten plot flights5.tns.gz flights5.png
      lexten plot flights.csv routes.png --dims carrier,origin,dest --show carrier,dest
    """
    picture_format(out)  # Before the reading, which may be long.
    x = source.load()
    with progress(f"Drawing {out}"):
        save(spy(x, None if show is None else axes_named(show, x, "--show"), bins=bins), out)
    if as_json:
        print_json({"file": out, "shape": x.shape})
