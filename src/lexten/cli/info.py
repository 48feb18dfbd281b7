"""``lexten info``."""

from lexten.cli.output import JsonFlag, print_fields, print_json, print_table
from lexten.cli.reading import Input, with_input
from lexten.io.summary import summarise
from lexten.memory import format_bytes

_SPREAD = ("extent", "used", "first", "last", "least", "median", "most", "fullest")


@with_input
def info(source: Input, as_json: JsonFlag = False) -> None:
    """Show a tensor's shape, entries, density, memory and spread.

    For each dimension: how many of its indices are used; the first and last of those; the least, median and
    most entries that one of them has; and the fullest. Indices count from 0.

    \b
    Examples:
      lexten info flights5.tns.gz
      lexten info flights.csv --dims carrier,origin,dest --json
    """
    summary = summarise(source.load())
    if as_json:
        return print_json({"file": source.file, **summary})
    print_fields(
        [
            ("file", source.file),
            ("shape", " x ".join(map(str, summary["shape"])) or "()"),
            ("entries", f"{summary['entries']:,}"),
            ("density", "-" if summary["density"] is None else f"{summary['density']:.3g}"),
            ("values", summary["dtype"] + (f" ({summary['name']})" if summary["name"] else "")),
            ("fill value", summary["fill_value"]),
            ("memory", format_bytes(summary["bytes"])),
            ("order", ",".join(map(str, summary["order"]))),
        ]
    )
    print()
    rows = [
        [axis if spread["name"] is None else spread["name"], *(_cell(spread[key]) for key in _SPREAD)]
        for axis, spread in enumerate(summary["dimensions"])
    ]
    print_table(("dimension", *_SPREAD), rows, right=range(1, len(_SPREAD) + 1))


def _cell(value: object) -> str:
    return "-" if value is None else str(value).removesuffix(".0") if type(value) is float else str(value)
