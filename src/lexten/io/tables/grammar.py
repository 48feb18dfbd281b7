"""What a row of a text table may look like, where Arrow's CSV reader is too lax or too strict.

Arrow lets a quote that is never closed swallow the rows after it, takes a quote after a space for text, and
refuses a row that ends in spare delimiters.
"""

import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BLOCK_CHARACTERS = 1 << 20  # benchmarks/tables.py
MAX_ROW_CHARACTERS = 1 << 26

_OPENED = '"[^"]*(?:""[^"]*)*'


class BadRow(Exception):
    """Some row is not one of the table. Which, and why, is for the caller to find."""


def _matches(pattern: str, text: bytes) -> bool:
    """Arrow's regular expressions take linear time, and let other threads run."""
    return pc.match_substring_regex(pa.array([text], pa.large_binary()), f"^{pattern}$").true_count == 1


class Grammar:
    """The rows of a table with this delimiter."""

    def __init__(self, delimiter: str) -> None:
        self._mark = mark = f"\\x{ord(delimiter):02x}"
        self._beside_quotes = f'{delimiter}\n"'.encode()
        self._spaces = "" if delimiter == " " else " *"
        self._cell = rf'{self._spaces}(?:{_OPENED}"|[^" {mark}\n][^{mark}\n]*|)'

    def blocks(self, text: TextIO) -> Iterator[bytes]:
        """Yield whole rows, in which every quoted cell is closed where it ends."""
        cells = rf"(?:{self._cell}[{self._mark}\n])*"
        while start := text.read(BLOCK_CHARACTERS):
            pieces = [unchecked := (start + _rest_of_line(text)).encode()]
            while b'"' in unchecked and not (
                self._is_plainly_quoted(unchecked) or _matches(cells, unchecked)
            ):
                if not _matches(cells + self._spaces + _OPENED, unchecked):
                    raise BadRow
                pieces.append(_rest_of_cell(text).encode())
                unchecked = b'"' + pieces[-1]
            yield b"".join(pieces)

    def _is_plainly_quoted(self, rows: bytes) -> bool:
        """Whether quotes pair up, each pair between two ends of cells or other pairs. It spares most files the
        regular expression, which takes five times as long. Trusts: ``rows`` end in a newline."""
        data = np.frombuffer(rows, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        outside = np.concatenate([data.take(quotes[::2] - 1), data.take(quotes[1::2] + 1)])
        return len(quotes) % 2 == 0 and not outside.tobytes().translate(None, self._beside_quotes)

    def without_spaces_before_quotes(self, rows: bytes) -> bytes:
        # One byte is found much sooner than two.
        if not (self._spaces and b'"' in rows and b" " in rows and b' "' in rows):
            return rows
        # Joining the groups is several times as quick as a substitution.
        return b"".join(re.split(rf'([{self._mark}\n]) *+({_OPENED}")'.encode(), b"\n" + rows))

    def evened(self, rows: bytes, width: int) -> bytes:
        """Drop the empty cells after the first ``width`` of each row, and those of shorter, blank rows."""
        cell, mark = f"(?>{self._cell})", self._mark
        empty = rf'(?>"[ \t]*+"|[^\S{mark}\n\v\f]*+)'
        row = rf"({cell}(?:{mark}{cell}){{{width - 1}}})(?:{mark}{empty})*+\n"
        blank = rf"{empty}(?:{mark}{empty})*+\n"
        # Anything else is kept with all that follows it, for the reader to refuse.
        found = re.findall(rf"(?s){row}|{blank}|(.+)".encode(), rows)
        return b"\n".join(map(b"".join, found))


def _rest_of_line(text: TextIO) -> str:
    line = text.readline(MAX_ROW_CHARACTERS)
    if len(line) == MAX_ROW_CHARACTERS:
        raise BadRow
    return line if line.endswith("\n") else line + "\n"


def _rest_of_cell(text: TextIO) -> str:
    """Read up to the end of the line on which a quoted cell closes."""
    lines, room = [], MAX_ROW_CHARACTERS
    while line := text.readline(room):
        lines.append(line)
        room -= len(line)
        if room and '"' in line.replace('""', ""):
            return "".join(lines).removesuffix("\n") + "\n"
    raise BadRow
