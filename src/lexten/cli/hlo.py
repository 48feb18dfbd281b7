"""``lexten hlo``: the buffers, padding and data movement of an HLO text dump."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from lexten.cli.output import JsonFlag, print_fields, print_json, print_table
from lexten.cli.shape import caret_kept
from lexten.memory import format_bytes
from lexten.shapes.hlo import parse_hlo
from lexten.shapes.hlo_report import Buffer, HloReport, analyze_hlo


def hlo(
    file: Annotated[
        typer.FileText, typer.Argument(encoding="utf-8-sig", help="An HLO text dump; - is standard input.")
    ],
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Rows in each list; 0 for all.")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """List an XLA program's largest buffers, its padding, and the copies that move data.

    \b
    Examples:
      lexten hlo module.after_optimizations.txt
      lexten hlo step.hlo.txt --top 0 --json
    """
    try:
        text = file.read()
    except UnicodeDecodeError as error:
        raise ValueError(f"{file.name} is not UTF-8 text ({error.reason}); dump the HLO as text") from error
    with caret_kept():
        report = analyze_hlo(parse_hlo(text))
    if as_json:
        lists: dict[str, list[Any]] = {
            "buffers": report.buffers,
            "padding": report.padding,
            "moves": report.moves,
        }
        counts = {"counts": {name: len(rows) for name, rows in lists.items()}}
        shown = {name: [row._asdict() for row in rows[: top or None]] for name, rows in lists.items()}
        print_json(report._asdict() | counts | shown)
    else:
        _print_report(report, top)


def _print_report(report: HloReport, top: int) -> None:
    print_fields(
        [
            ("module", report.module),
            ("read", f"{report.instructions:,} instructions in {report.computations:,} computations"),
            ("buffers", f"{len(report.buffers):,}, {format_bytes(report.total_bytes)} before any reuse"),
            ("padding", f"{format_bytes(report.padding_bytes)} in {len(report.padding):,} buffers"),
            ("moves", f"{len(report.moves):,}, {format_bytes(report.moved_bytes)}"),
            *([("left out", f"{report.unbounded:,} arrays with no bound")] if report.unbounded else []),
        ]
    )
    buffers = [(format_bytes(b.padded_bytes), _name(b), b.opcode, b.shape, b.op_name) for b in report.buffers]
    _print_list("Largest buffers", ("size", "instruction", "opcode", "shape", "from"), buffers, top)
    padding = [
        (format_bytes(b.padding_bytes), _name(b), b.shape, _better_order(b), b.op_name)
        for b in report.padding
    ]
    _print_list("Padding", ("wasted", "instruction", "shape", "better order", "from"), padding, top)
    moves = [
        (
            format_bytes(move.padded_bytes),
            move.instruction + (f" in {move.fusion}" if move.fusion else ""),
            move.opcode,
            f"{move.source} -> {move.target}",
            move.reason,
        )
        for move in report.moves
    ]
    _print_list("Moves", ("size", "instruction", "opcode", "change", "why"), moves, top)


def _print_list(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]], top: int) -> None:
    if rows:
        print(f"\n{title}" + (f" ({top} of {len(rows):,})" if 0 < top < len(rows) else ""))
        print_table(headings, rows[: top or None], right=(0,))


def _name(buffer: Buffer) -> str:
    return buffer.instruction + "".join(f"[{number}]" for number in buffer.path)


def _better_order(buffer: Buffer) -> str:
    best = buffer.least_padded
    return f"{best.layout}: {format_bytes(best.padded_byte_size)}" if best and best != buffer.shape else ""
