"""The cells of a CSV or TSV file, as text.

DuckDB finds the dialect. Arrow reads regular rows in threads. It is lenient about quotes and cannot count
lines, so a file with any other row goes to Python's strict reader, which reads it right or names the line.
"""

import csv
import io
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import TextIO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lexten.io.streams import Source
from lexten.io.tables.rows import Rows, count_found, find_columns, loosely
from lexten.kernels import get_num_threads, parallel_map

BLOCK_CHARACTERS = 1 << 22  # benchmarks/tables.py
ROWS_PER_STRICT_BATCH = 1 << 16
MAX_HEADER_LINE = 100

_ENCODED = pa.dictionary(pa.int32(), pa.string())
Block = list[pa.Array]


def embedded_database() -> duckdb.DuckDBPyConnection:
    """Open an in-memory DuckDB that starts no threads and downloads nothing."""
    return duckdb.connect(
        config={"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )


def _sniff_delimiter(sample: str) -> str:
    # DuckDB reads only paths, and takes some for patterns or addresses, so it gets a copy of the sample.
    with tempfile.TemporaryDirectory() as folder, embedded_database() as database:
        path = Path(folder, "sample.csv")
        path.write_bytes(sample.encode())
        query = """select Delimiter from sniff_csv(
            ?, quote = '"', comment = '', all_varchar = true, null_padding = true, strict_mode = false)"""
        try:
            return database.execute(query, [str(path)]).fetchall()[0][0]
        except duckdb.InvalidInputException:
            return ","  # Nothing fits. Reading it as plain CSV will say what is wrong, and where.


class _IrregularRows(Exception):
    """Arrow cannot be trusted with this file."""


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
        places = self._find_header([*dims] if value is None else [*dims, value])
        types = [_ENCODED] * len(dims) + [pa.string()] * (value is not None)
        try:
            blocks = self._read_regular(places, types)
        except _IrregularRows:
            blocks = self._read_strictly(places, types)
        columns = [pa.chunked_array([block[n] for block in blocks], kind) for n, kind in enumerate(types)]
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

    def _find_header(self, wanted: Sequence[str]) -> list[int]:
        """The header is the first row that names the wanted columns. Whatever is above it is a title."""
        with self._text() as text:
            lines = [line.removeprefix("\ufeff") for line in islice(text, MAX_HEADER_LINE)]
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

    def _read_regular(self, places: list[int], types: list[pa.DataType]) -> list[Block]:
        blocks: dict[int, Block] = {}
        numbers, turn, failed = count(), threading.Lock(), threading.Event()

        def work(text: TextIO) -> None:
            try:
                while not failed.is_set():
                    with turn:
                        number, lines = next(numbers), text.read(BLOCK_CHARACTERS) + text.readline()
                    if not lines:
                        return
                    if lines := lines.rstrip("\n"):
                        blocks[number] = self._parse(lines.encode(), places, types)
            except BaseException:
                failed.set()
                with turn:  # The file is about to close: wait for a thread that is still reading it.
                    raise

        with self._text(self.header_line) as text:
            parallel_map(work, [(text,)] * get_num_threads())
        return [blocks[number] for number in sorted(blocks)]

    def _parse(self, lines: bytes, places: list[int], types: list[pa.DataType]) -> Block:
        names = list(map(str, places))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(lines),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(lines) + 1,
                    column_names=list(map(str, range(self.width))),
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(dict.fromkeys(names)),
                    column_types=dict(zip(names[::-1], types[::-1], strict=True)),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            raise _IrregularRows from error
        if b'"' in lines and (
            lines.count(b'"') % 2  # A quote is left open,
            or table.num_rows != lines.count(b"\n") + 1  # or it may have swallowed a line,
            or f'{self.delimiter} "'.encode() in lines  # or a space hides it from Arrow,
            or b'\\"' in lines  # or it is escaped in a way that CSV does not have.
        ):
            raise _IrregularRows
        block = [table[name].combine_chunks().cast(kind) for name, kind in zip(names, types, strict=True)]
        if _has_blank_row(block):  # Only the other columns can tell whether to skip it.
            raise _IrregularRows
        return block

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not blank, with the line on which it starts."""
        with self._text(self.header_line) as text:
            reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            line = self.header_line + 1
            try:
                for row in reader:
                    if any(map(str.strip, row)):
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

    def _read_strictly(self, places: list[int], types: list[pa.DataType]) -> list[Block]:
        records, blocks = self._records(), []
        while True:
            columns: list[list[str]] = [[] for _ in places]
            takers = [(column.append, place) for column, place in zip(columns, places, strict=True)]
            for _, row in islice(records, ROWS_PER_STRICT_BATCH):
                for append, place in takers:
                    append(row[place])
            if not columns[0]:
                return blocks
            blocks.append([pa.array(column, kind) for column, kind in zip(columns, types, strict=True)])

    def _where(self, row: int) -> str:
        line, _ = next(islice(self._records(), row, None))
        return f"{self.name}, line {line}"


def _has_blank_row(block: Block) -> bool:
    blank = None
    for column in block:
        encoded = pa.types.is_dictionary(column.type)
        empty = pc.equal(pc.utf8_trim_whitespace(column.dictionary if encoded else column), "")
        if not empty.true_count:
            return False
        empty = empty.take(column.indices) if encoded else empty
        blank = empty if blank is None else pc.and_(blank, empty)
    return blank is not None and blank.true_count > 0
