"""Finding where a text file's data starts, and which format it is in."""

from lexten.io.contents import Contents, TextOptions
from lexten.io.errors import FormatError, NotATensor
from lexten.io.streams import Source
from lexten.io.text import mtx, tns
from lexten.io.text.lines import Line, Lines, quoted
from lexten.io.text.spelling import is_number

MAX_TITLE_LINES = 10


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
        raise NotATensor(f"expected numbers, but found {quoted(titles[0].text)}", titles[0].number)
    for title in titles:
        numbers = sum(map(is_number, title.fields))
        if (
            line is not None
            and numbers
            and numbers >= len(line.fields) - 1
            and len(title.fields) <= numbers + 1
        ):
            reason = f"this is not an entry; if it is a title, start it with #: {quoted(title.text)}"
            raise FormatError(reason, title.number)
