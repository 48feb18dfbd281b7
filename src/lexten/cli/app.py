"""The list of commands, and the one place where an error becomes a message and an exit status."""

import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from lexten import __version__
from lexten.cli.convert import convert, reorder
from lexten.cli.cp import cp
from lexten.cli.hlo import hlo
from lexten.cli.info import info
from lexten.cli.output import print_problem
from lexten.cli.plot import plot
from lexten.cli.reading import with_flags
from lexten.cli.reduce import reduce
from lexten.cli.shape import shape
from lexten.cli.warm import warm

# What bad input raises. Anything else is our fault and keeps its traceback.
_USER_ERRORS = (ValueError, TypeError, IndexError, OverflowError, OSError, MemoryError, ImportError)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for command in (info, convert, reorder, reduce, cp, plot, shape, hlo, warm):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lexten {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Inspect, convert, sort, reduce, decompose and draw sparse tensors.

    \b
    Examples:
      lexten info flights5.tns.gz
      lexten convert flights.csv routes.npz --dims carrier,origin,dest
      lexten reduce routes.npz --keep origin,dest --top 10
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit: 0 on success, 1 on bad input, 2 on bad usage."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_problem("warning", with_flags(str(message)))
        try:
            app(arguments, prog_name="lexten")
        except _USER_ERRORS as error:
            if isinstance(error, OSError) and error.filename is not None:
                print_problem("error", f"{error.filename}: {error.strerror}")
            else:
                print_problem("error", with_flags(str(error)))
            raise SystemExit(1) from error
