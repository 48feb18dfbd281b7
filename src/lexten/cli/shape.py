"""``lexten shape``: explain a shape, and what changing it costs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from lexten.cli.output import JsonFlag, print_fields, print_json, print_problem
from lexten.memory import format_bytes
from lexten.shapes import Shape, ShapeSyntaxError
from lexten.shapes.explain import explain, explain_change


@contextmanager
def caret_kept() -> Iterator[None]:
    """Other errors print as one line, but a caret means something only under its text."""
    try:
        yield
    except ShapeSyntaxError as error:
        reason, *excerpt = str(error).rsplit("\n", 2)
        print_problem("error", reason)
        print(*excerpt, sep="\n", file=sys.stderr)
        raise typer.Exit(1) from error


def shape(
    text: Annotated[str, typer.Argument(help="A shape in XLA's text form. Quote it for the shell.")],
    to: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Say whether the change to this shape is free.")
    ] = None,
    perm: Annotated[
        str | None,
        typer.Option(metavar="DIMS", help="With --to: the change is this transpose, not a reshape."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Explain an XLA shape: sizes, strides, padding, and the order that pads least.

    \b
    Examples:
      lexten shape 'f32[1024,3]{1,0:T(8,128)}'
      lexten shape 'f32[8,100]{0,1}' --to 'f32[800]'
      lexten shape 'f32[2,3]{1,0}' --to 'f32[3,2]{0,1}' --perm 1,0
    """
    if perm is not None and to is None:
        raise typer.BadParameter("it needs --to", param_hint="--perm")
    with caret_kept():
        source, target = Shape.parse(text), None if to is None else Shape.parse(to)
    facts = explain(source)
    if target is not None:
        facts["change"] = explain_change(source, target, None if perm is None else _numbers(perm))
    if as_json:
        print_json(facts)
    else:
        print_fields(_fields(facts))


def _numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.strip("{}()[] ").replace(",", " ").split()]
    except ValueError:
        raise typer.BadParameter(
            f"expected numbers such as 2,0,1, not {text!r}", param_hint="--perm"
        ) from None


def _fields(facts: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield "shape", facts["shape"]
    if "order" in facts:
        yield "element", f"{facts['element_type']}, stored in {facts['element_bits']} bits"
        yield "order", f"{list(facts['order'])}, most significant first"
    if facts.get("elements") is not None:
        yield "elements", f"{facts['elements']:,}"
    yield "size", _size(facts["byte_size"])
    if facts["byte_size"] is not None:
        yield "padded size", _size(facts["padded_byte_size"])
        yield "padding", _padding(facts)
    for key in ("strides", "byte_strides"):
        if facts.get(key) is not None:
            yield key.replace("_", " "), list(facts[key])
    if facts.get("tiles"):
        yield "strides", "none: the layout is tiled"
    if facts["padding_bytes"] and (best := facts.get("least_padded")):
        better = f"{best['shape']} takes {_size(best['padded_byte_size'])}"
        yield "best order", "this one" if best["shape"] == facts["shape"] else better
    for leaf in facts.get("leaves", ()):
        padding = f", padding {_padding(leaf)}" if leaf["padding_bytes"] else ""
        yield f"leaf {list(leaf['path'])}", f"{leaf['shape']}: {_size(leaf['padded_byte_size'])}{padding}"
    if change := facts.get("change"):
        verdict = "free: no byte moves" if change["free"] else f"not free: {change['reason']}"
        yield "to", change["to"]
        yield change["operation"], verdict
        if change["free_transpose"]:
            yield "transpose", f"free with --perm {','.join(map(str, change['free_transpose']))}"


def _size(count: int | None) -> str:
    if count is None:
        return "unknown: a '?' dimension has no bound"
    return f"{count:,} bytes" + (f" ({format_bytes(count)})" if count >= 1024 else "")


def _padding(facts: dict[str, Any]) -> str:
    wasted = facts["padding_bytes"]
    return f"{_size(wasted)}, {wasted / facts['padded_byte_size']:.1%} of the whole" if wasted else "none"
