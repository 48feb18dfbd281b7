"""Finding where a text file's data starts, and which format it is in."""

from lexten.entries.layout import MAX_RANK
from lexten.io.contents import Contents, TextOptions
from lexten.io.errors import FormatError, NotATensor, quoted
from lexten.io.streams import Source
from lexten.io.text import mtx, tns
from lexten.io.text.lines import Line, Lines
from lexten.io.text.spelling import is_number, separator_of

MAX_TITLE_LINES = 10

_VALUE_NAMES = ("value", "values", "val", "count", "weight", "data")


def read(source: Source, options: TextOptions, *, must_be_mtx: bool) -> Contents:
    """Without its banner, Matrix Market would pass for .tns, with the size line as an entry."""
    lines = Lines(source)
    _skip_titles(lines)
    return (mtx if must_be_mtx or lines.find_comment(mtx.BANNER) else tns).read(lines, options)


def _skip_titles(lines: Lines) -> None:
    """Pass over a title and column names, but never over a line that could be a mistyped entry."""
    titles: list[Line] = []
    while (line := lines.peek()) and not is_number(line.fields[0]) and not tns.is_toolbox_keyword(line):
        if len(titles) == MAX_TITLE_LINES:
            break
        titles.append(lines.take("a title"))
    if titles and (line is None or len(titles) == MAX_TITLE_LINES):
        raise NotATensor(f"expected numbers, but found {quoted(titles[0].text.strip())}", titles[0].number)
    if titles and line is not None:
        for title in titles:
            _refuse_mistyped_entry(title, line)
        _check_column_names(titles[-1], line)


def _refuse_mistyped_entry(title: Line, first: Line) -> None:
    numbers = sum(map(is_number, title.fields[: MAX_RANK + 1]))
    if numbers and numbers >= max(len(first.fields), len(title.fields)) - 1:
        reason = f"this is not an entry; if it is a title, start it with #: {quoted(title.text.strip())}"
        raise FormatError(reason, title.number)


def _check_column_names(names: Line, first: Line) -> None:
    """Columns count by position, so names that tell another story must not be passed over."""
    is_spreadsheet = separator_of(names.text) == separator_of(first.text) != " "
    if len(names.fields) != len(first.fields):
        if is_spreadsheet:
            reason = (
                f"line {names.number} names {len(names.fields)} columns, but this has {len(first.fields)}"
            )
            raise FormatError(reason, first.number)
    elif any(name.lower() in _VALUE_NAMES for name in names.fields[:-1]):
        raise NotATensor(f"the value must be the last column: {quoted(names.text.strip())}", names.number)
