"""Labels from the distinct texts of a column: integers, decimals or dates where nothing is lost, or else text."""

import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from lexten.io.errors import quoted
from lexten.io.tables.database import query

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_START = r"'*[=+\-@\t\r]"

_TIME = r"([ T]\d\d?:\d\d(:\d\d(\.\d{1,6})?)?( ?[AaPp][Mm])?)?"
_MONTH = "[A-Za-z]{3,9}"
_ANY_DATE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?[- ]{_MONTH}[- ]\d{{4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}){_TIME}$"
)
_SHORT_YEAR_DATE = rf"^(\d\d?/\d\d?/\d\d|[0-3]\d\.[01]\d\.\d\d|\d\d?[- ]{_MONTH}[- ]\d\d){_TIME}$"
_SHORT_YEAR = ("%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y", "%d-%b-%y", "%d %b %y")
_CLEAR = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%B-%Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y")
_CLOCKS = (
    "",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S.%f",
    " %I:%M %p",
    " %I:%M:%S %p",
    " %I:%M%p",
    "T%H:%M",
    "T%H:%M:%S",
)


def tidy(texts: pa.Array) -> pa.Array:
    """Drop what no one sees: outer spaces, padding NULs, and the difference between two encodings of one accent."""
    return _normalised(pc.utf8_trim_whitespace(pc.utf8_rtrim(texts, "\0")), "NFC")


def folded(texts: pa.Array) -> pa.Array:
    """Drop letter case, and the difference between forms of a letter such as wide and narrow."""
    return pc.utf8_lower(_normalised(texts, "NFKC"))


def _normalised(texts: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    if not pc.string_is_ascii(texts).false_count:
        return texts
    return pa.array([unicodedata.normalize(form, text) for text in texts.to_pylist()], texts.type)


def unguarded(texts: pa.Array) -> pa.Array:
    """Remove the apostrophe that keeps a spreadsheet from running a label."""
    if not pc.starts_with(texts, "'").true_count:
        return texts
    return pc.replace_substring_regex(texts, f"^'({FORMULA_START})", r"\1")


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return all(pc.match_substring_regex(part, pattern).false_count == 0 for part in (texts[:8], texts))


def _integers(texts: pa.Array) -> pa.Array | None:
    """Read integers only if each would be written back as it is, which 007 and +7 would not."""
    if _all_match(texts[:8], r"^-?\d+$"):
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                numbers = texts.cast(kind)
                return numbers if numbers.cast(texts.type).equals(texts) else None
    return None


def _decimals(texts: pa.Array, delimiter: str, decimal: str | None) -> pa.Array | None:
    """Read floats only if each would be written back as it is, which 1.10 and 1e3 would not."""
    if not _all_match(texts, r"^-?[\d.,]+$") or not pc.match_substring_regex(texts, "[.,]").true_count:
        return None
    if decimal == "," or (not decimal and delimiter != "," and not _all_match(texts, r"^-?\d+(,\d{3})?$")):
        if not pc.match_substring(texts, ".").true_count:
            texts = pc.replace_substring(texts, ",", ".")
        elif decimal:
            return None
    if not _all_match(texts, r"^-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?$"):
        return None
    numbers = texts.cast(pa.float64())
    exact = pc.max(pc.binary_length(texts)).as_py() <= 15 or all(
        repr(float(text)) in (text, f"{text}.0") for text in texts.to_pylist()
    )
    return numbers if exact and len(pc.unique(pc.add(numbers, 0.0))) == len(pc.unique(texts)) else None


def _iso_dates(texts: pa.Array) -> pa.Array | None:
    if _all_match(texts[:8], r"^\d{4}-\d\d-\d\d"):  # Arrow checks the rest.
        units = [(unit, zone) for unit in ("s", "us", "ns") for zone in (None, "UTC")]
        for kind in (pa.date32(), *(pa.timestamp(*unit) for unit in units)):
            with suppress(pa.ArrowInvalid):
                texts[:8].cast(kind)
                return texts.cast(kind)
    return None


def _parse_dates(texts: pa.Array, formats: list[str]) -> pa.Array:
    """Read each text by the first format that fits, or as null. Arrow's own reader takes 30 February."""
    try:
        return query(
            "select try_strptime(text, ?)::timestamp from labels", formats, labels=pa.table({"text": texts})
        )
    except ValueError as error:
        raise ValueError(f"date_format={formats[0]!r} is not a valid format: {error}") from error


def _coarsest(times: pa.Array, texts: pa.Array) -> pa.Array:
    """Give the unit that the same dates get when they are written year first."""
    if not pc.match_substring(texts, ":").true_count and pc.floor_temporal(times, unit="day").equals(times):
        return times.cast(pa.date32())
    with suppress(pa.ArrowInvalid):
        return times.cast(pa.timestamp("s"))
    return times


def _spelled_dates(texts: pa.Array, where: Callable[[int], str], column: str) -> pa.Array | None:
    def read(*dates: str) -> pa.Array:
        clocks = _CLOCKS if pc.match_substring(texts, ":").true_count else ("",)
        return _parse_dates(texts, [date + clock for date in dates for clock in clocks])

    def refuse(item: int, cause: str, formats: tuple[str, str]) -> ValueError:
        return ValueError(
            f'{where(item)}: {quoted(texts[item].as_py())} {cause}; pass date_format="{formats[0]}" or '
            f'"{formats[1]}", spelled as in the file, or text=[{column!r}] if these are not dates'
        )

    if _all_match(texts, _SHORT_YEAR_DATE) and not read(*_SHORT_YEAR).null_count:
        raise refuse(0, "does not say which number is the year", ("%d/%m/%y", "%m/%d/%y"))
    if not _all_match(texts, _ANY_DATE):
        return None
    day_first, month_first = read(*_DAY_FIRST, *_CLEAR), read(*_MONTH_FIRST, *_CLEAR)
    fitting = [times for times in (day_first, month_first) if not times.null_count]
    if len(fitting) == 2 and (item := pc.index(pc.equal(*fitting), False).as_py()) >= 0:
        raise refuse(item, "could have the day or the month first", ("%d/%m/%Y", "%m/%d/%Y"))
    if not fitting and not pc.coalesce(day_first, month_first).null_count:
        item = pc.index(day_first.is_null(), True).as_py()
        raise ValueError(
            f"{where(item)}: {quoted(texts[item].as_py())} has the month first, but other dates in the column have "
            f"the day first; correct them, or pass text=[{column!r}] to keep them as text"
        )
    return _coarsest(fitting[0], texts) if fitting else None


def plain_labels(texts: pa.Array) -> pa.Array | None:
    """Return the integers or the year-first dates that all these texts are. This is quick, and never in doubt."""
    if not len(texts):
        return None
    return _iso_dates(texts) if (numbers := _integers(texts)) is None else numbers


def typed_labels(
    texts: pa.Array,
    where: Callable[[int], str],
    column: str,
    delimiter: str,
    decimal: str | None,
    date_format: str | None,
) -> pa.Array | None:
    """Return the numbers or dates that all these texts spell, or None if they are to stay text."""
    if not len(texts):
        return None
    if date_format:
        times = _parse_dates(texts, [date_format])
        if not times.null_count and pc.min(pc.year(times)).as_py() >= 100:  # %Y takes 24 as the year 24.
            return _coarsest(times, texts)
    if (typed := plain_labels(texts)) is None and (typed := _decimals(texts, delimiter, decimal)) is None:
        typed = _spelled_dates(texts, where, column)
    return typed
