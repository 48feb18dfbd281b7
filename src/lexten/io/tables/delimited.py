"""The cells of a CSV or TSV file, as text.

DuckDB finds the delimiter. Regular rows are read in blocks; a file with any other row goes to Python's strict
reader, which reads it right or names the line.
"""

import codecs
import csv
import io
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from lexten.io.streams import Source
from lexten.io.tables.blocks import IrregularRows, read_blocks
from lexten.io.tables.database import query
from lexten.io.tables.encoding import Encoded
from lexten.io.tables.rows import Rows, count_found, find_columns, loosely

ROWS_PER_STRICT_BATCH = 1 << 16
MAX_HEADER_LINE = 100
MIN_LINES_FOR_BLOCKS = 2000  # Below this, Python's reader is done before Numba could be loaded.


def _sniff_delimiter(sample: str) -> str:
    # Quoted text has no delimiter in it, and misleads DuckDB when it has few rows to go by.
    sample = re.sub(r'"[^"]*"', "x", sample)
    # DuckDB reads only paths, and takes some for patterns or addresses, so it gets a copy of the sample.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.csv")
        path.write_bytes(sample.encode())
        options = "quote = '', comment = '', all_varchar = true, null_padding = true, strict_mode = false"
        try:
            return query(f"select Delimiter from sniff_csv(?, {options})", str(path))[0].as_py()
        except ValueError:
            return ","  # Nothing fits. Reading it as plain CSV will say what is wrong, and where.


@dataclass
class DelimitedFile:
    """A text table that can be opened again and again."""

    name: str
    reopen: Callable[[], AbstractContextManager[Source]]
    encoding: str
    delimiter: str = ""
    header_line: int = 0
    width: int = 0
    _named_width: int = 0  # Without the empty cells that end some headers.

    def read(self, dims: Sequence[str], value: str | None) -> Rows:
        """Read these columns from every row that is not blank."""
        with self._text() as text:
            lines = list(islice(text, max(MAX_HEADER_LINE, MIN_LINES_FOR_BLOCKS)))
        places = self._find_header(lines[:MAX_HEADER_LINE], [*dims] if value is None else [*dims, value])
        if len(lines) >= MIN_LINES_FOR_BLOCKS:
            with suppress(IrregularRows):
                labels, texts = self._read_regular(places, len(dims))
                values = None if value is None else pa.chunked_array(texts, pa.string())
                return Rows(list(labels), values, self._where, self.delimiter)
        columns = self._read_strictly(places)
        return Rows(columns[: len(dims)], None if value is None else columns[-1], self._where, self.delimiter)

    @contextmanager
    def _text(self, skipped_lines: int = 0) -> Iterator[TextIO]:
        with self.reopen() as source, io.TextIOWrapper(source.stream, self.encoding) as text:
            try:
                for _ in range(skipped_lines):
                    text.readline()
                yield text
            except UnicodeError as error:
                raise ValueError(
                    f"{self.name}: this is not {self.encoding} text ({error}); save it as UTF-8, or name its "
                    'encoding, such as encoding="cp1252" or encoding="utf-16"'
                ) from error

    def _find_header(self, lines: list[str], wanted: Sequence[str]) -> list[int]:
        """The header is the first row that names the wanted columns. Whatever is above it is a title."""
        lines = [line.removeprefix("\ufeff") for line in lines]
        if not any(map(str.strip, lines)):
            raise ValueError(f"{self.name}: the file is empty; a table needs a row of column names")
        # The header alone is the best sample, as decimal commas in the rows below can pass for delimiters.
        likely = (line for line in lines if all(loosely(name) in loosely(line) for name in wanted))
        samples = chain(islice(likely, 3), ["".join(lines)])
        best = -1
        header: list[str] = []
        for delimiter in [self.delimiter] if self.delimiter else map(_sniff_delimiter, samples):
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            try:
                for row in reader:
                    if any(row) and (found := count_found(wanted, row)) > best:
                        best, header, self.delimiter, self.header_line = (
                            found,
                            row,
                            delimiter,
                            reader.line_num,
                        )
                    if best == len(wanted):
                        break
            except csv.Error as error:
                raise ValueError(f"{self.name}, line {reader.line_num}: {error}") from error
            if best == len(wanted):
                break
        self.width = len(header)
        self._named_width = max((n + 1 for n, cell in enumerate(header) if cell.strip()), default=0)
        return find_columns(wanted, header, f"{self.name}, line {self.header_line}")

    def _read_regular(self, places: list[int], label_count: int) -> tuple[list[Encoded], list[pa.Array]]:
        layout = self.delimiter, self.width, places, label_count
        if codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig"):
            with self._text(self.header_line) as text:
                return read_blocks(lambda size: text.read(size).encode(), b"", *layout)
        with self.reopen() as source:
            head = b""
            while len(lines := head.splitlines(keepends=True)) <= self.header_line:
                if not (more := source.stream.read(len(head) + 4096)):
                    break
                head += more
            return read_blocks(source.stream.read, b"".join(lines[self.header_line :]), *layout)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not blank, with the line on which it starts."""
        with self._text(self.header_line) as text:
            reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            line = self.header_line + 1
            try:
                for row in reader:
                    if row and (row[0].strip(" \t") or "".join(row).strip(" \t")):
                        if len(row) != self.width and (
                            len(row) < self._named_width or any(map(str.strip, row[self.width :]))
                        ):
                            raise ValueError(self._ragged(line, row))
                        yield line, row
                    line = self.header_line + reader.line_num + 1
            except csv.Error as error:
                raise ValueError(
                    f"{self.name}, line {line}: a quote is not closed where its cell ends ({error}); the file "
                    "is cut short, or a quote inside a cell is not doubled"
                ) from error

    def _ragged(self, line: int, row: list[str]) -> str:
        cause = (
            "the file is cut short, or this is not a row of the table"
            if len(row) < self.width
            else f"a cell that contains {self.delimiter!r} must be in quotes"
        )
        return (
            f"{self.name}, line {line}: the header has {self.width} cells but this row has {len(row)} "
            f"({self.delimiter.join(row)!r:.80}); {cause}"
        )

    def _read_strictly(self, places: list[int]) -> list[Any]:
        records = self._records()
        chunks: list[list[pa.Array]] = [[] for _ in places]
        while True:
            columns: list[list[str]] = [[] for _ in places]
            takers = [(column.append, place) for column, place in zip(columns, places, strict=True)]
            for _, row in islice(records, ROWS_PER_STRICT_BATCH):
                for append, place in takers:
                    append(row[place])
            if not columns[0]:
                return [pa.chunked_array(each, pa.string()) for each in chunks]
            for each, column in zip(chunks, columns, strict=True):
                each.append(pa.array(column, pa.string()))

    def _where(self, row: int) -> str:
        line, _ = next(islice(self._records(), row, None))
        return f"{self.name}, line {line}"
