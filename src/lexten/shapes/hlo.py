"""Reading the instructions of an HLO text dump."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lexten.shapes.parser import ShapeParser, ShapeSyntaxError
from lexten.shapes.shape import Shape

_NAME = r"%?([A-Za-z_][\w.\-]*+)"
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_STRINGS_AND_COMMENTS = re.compile(rf"{_STRING}|/\*.*?(?:\*/|$)|//.*")
_MODULE = re.compile(r"\s*HloModule\s+%?([^\s,]+)")
_COMPUTATION = re.compile(rf"\s*(ENTRY\s+)?{_NAME}\s*+(?:\(.*)?\{{\s*+$")
_INSTRUCTION = re.compile(rf"\s*(?:ROOT\s+)?{_NAME}\s*=\s*")
_OPCODE = re.compile(r"([a-z][\w\-]*)\s*\(")
_OPERAND = re.compile(rf"(?<![\w.\-]){_NAME}\s*$")
_BRACKET_OR_COMMA = re.compile(r"[(){}\[\],]")
_OP_NAME = re.compile(rf"\bop_name=({_STRING})")


class Instruction(NamedTuple):
    """One instruction. Strings inside its attributes are blanked; ``op_name`` is where it came from."""

    name: str
    shape: Shape
    opcode: str
    operands: tuple[str, ...]
    attributes: dict[str, str]
    op_name: str
    line: int


class Computation(NamedTuple):
    name: str
    is_entry: bool
    instructions: dict[str, Instruction]


class Module(NamedTuple):
    name: str
    computations: list[Computation]


def parse_hlo(text: str) -> Module:
    """Read one module. Inside a computation every line must be understood, or `ValueError` names it.

    Examples
    --------
    >>> module = parse_hlo("HloModule m\\nENTRY main {\\n  ROOT %x = f32[2]{0} parameter(0)\\n}")
    >>> module.computations[0].instructions["x"].shape
    Shape.parse('f32[2]{0}')
    """
    lines = enumerate(text.split("\n"), 1)
    name = ""
    computations: list[Computation] = []
    shapes: dict[str, Shape] = {}
    for number, line in lines:
        if module := _MODULE.match(line):
            if name:
                raise ValueError(f"line {number}: a second HloModule starts; give one module at a time")
            name = module[1]
        elif line.lstrip().startswith(("module @", "func.func")):
            raise ValueError(
                f"line {number}: this is StableHLO, not HLO; in JAX, save lower(...).compile().as_text()"
            )
        elif header := _COMPUTATION.match(_bare(line)):
            found = (_instruction(*statement, shapes) for statement in _statements(lines, header[2]))
            computations.append(Computation(header[2], bool(header[1]), _by_name(found)))
        elif (stray := _INSTRUCTION.match(line)) and re.match(r"\(*\w+\[", line[stray.end() :]):
            raise ValueError(f"line {number}: this instruction is outside any computation")
    if not computations:
        raise ValueError("found no HLO computation; expected a text dump that starts with 'HloModule'")
    if not any(computation.is_entry for computation in computations):
        computations[-1] = computations[-1]._replace(is_entry=True)
    return Module(name, computations)


def _bare(text: str) -> str:
    """The text with strings and comments blanked, and everything else in its place."""
    return _STRINGS_AND_COMMENTS.sub(lambda match: " " * len(match[0]), text)


def _statements(lines: Iterator[tuple[int, str]], computation: str) -> Iterator[tuple[int, str]]:
    """Each instruction up to the closing brace, with the number of its first line."""
    parts: list[str] = []
    first = depth = 0
    continued = False
    for number, line in lines:
        bare = _bare(line).strip()
        if not bare and not parts:
            continue
        if bare and depth <= 0 and not continued and (bare[0] == "}" or _INSTRUCTION.match(bare)):
            if parts:
                yield first, "\n".join(parts)
            if bare[0] == "}":
                return
            parts, depth = [], 0
        if not parts:
            first = number
        parts.append(line)
        depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
        continued = bare.endswith(",") if bare else continued
    raise ValueError(f"the text ends inside computation {computation}, after line {first}; is it cut short?")


def _instruction(line: int, text: str, shapes: dict[str, Shape]) -> Instruction:
    bare = _bare(text)
    head = _INSTRUCTION.match(bare)
    if not head:
        raise ShapeSyntaxError("expected an instruction, 'name = shape opcode(...)'", text, 0, line)
    shape, end = _result_shape(line, text, head.end(), shapes)
    opcode = _OPCODE.match(bare, end)
    if not opcode:
        raise ShapeSyntaxError("expected an opcode and its operands", text, end, line)
    operands, end = _items(bare, opcode.end())
    if opcode[1] in ("constant", "parameter"):  # These hold a literal or a number.
        operands = []
    pairs = (item.partition("=") for item in _items(bare, end)[0])
    op_name = _OP_NAME.search(text)
    return Instruction(
        head[1],
        shape,
        opcode[1],
        tuple(name[1] for operand in operands if (name := _OPERAND.search(operand))),
        {key.strip(): value.strip() for key, equals, value in pairs if equals},
        op_name[1][1:-1] if op_name else "",
        line,
    )


def _result_shape(line: int, text: str, start: int, known: dict[str, Shape]) -> tuple[Shape, int]:
    """The shape at ``start``, and where it ends. A dump repeats a few array shapes many times."""
    space = text.find(" ", start)
    if (word := text[start:space]) in known and _OPCODE.match(text, space + 1):
        return known[word], space + 1
    try:
        parser = ShapeParser(text, Shape, start)
        shape = parser.shape()
    except ShapeSyntaxError as error:
        raise ShapeSyntaxError(error.reason, text, error.position, line) from None
    if parser.position == space + 1:
        known[word] = shape
    return shape, parser.position


def _items(bare: str, start: int) -> tuple[list[str], int]:
    """Split at the commas outside brackets, up to an unmatched closing bracket; and say where that ends."""
    items, depth = [], 0
    for mark in _BRACKET_OR_COMMA.finditer(bare, start):
        if mark[0] in "([{":
            depth += 1
        elif depth == 0:
            items.append(bare[start : mark.start()])
            start = mark.end()
            if mark[0] != ",":
                return items, start
        elif mark[0] != ",":
            depth -= 1
    return [*items, bare[start:]], len(bare)


def _by_name(instructions: Iterator[Instruction]) -> dict[str, Instruction]:
    found: dict[str, Instruction] = {}
    for instruction in instructions:
        if found.setdefault(instruction.name, instruction) is not instruction:
            raise ValueError(f"line {instruction.line}: {instruction.name} is defined twice")
    return found
