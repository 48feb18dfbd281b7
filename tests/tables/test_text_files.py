import csv
import gzip
import io
import warnings

import numpy as np
import pytest

import lexten as lx
from lexten.io.tables import grammar

CLEAN = """date,store,amount
2024-01-15,Zürich,1234.5
2024-01-15,NA,-2.25
2024-02-03,"bolt, large",8
2024-01-15,Zürich,0.5
"""
SEMICOLONS = CLEAN.replace(",", ";").replace("bolt;", "bolt,")
DAY = np.datetime64
EXPECTED = {
    (DAY("2024-01-15"), "Zürich"): 1235.0,
    (DAY("2024-01-15"), "NA"): -2.25,
    (DAY("2024-02-03"), "bolt, large"): 8.0,
}


@pytest.fixture(autouse=True, params=[1 << 20, 10], ids=["one block", "many blocks"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(grammar, "BLOCK_CHARACTERS", request.param)


def dated(january, february):
    return CLEAN.replace("2024-01-15", january).replace("2024-02-03", february)


def read(text, /, dims=("date", "store"), value="amount", **options):
    return lx.from_table(io.BytesIO(text.encode() if isinstance(text, str) else text), dims, value, **options)


def labels_of(*texts, **options):
    return read("key;n\n" + "".join(f"{text};1\n" for text in texts), ["key"], None, **options).labels["key"]


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "mark before a quote": "\ufeff" + CLEAN.replace("date", '"date"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "rows of separators": CLEAN + ",,\n,,\n",
    "title": "Sales; by store\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "title with commas": "Sales, by store, 2024\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "header case": CLEAN.replace("date,store,amount", "DATE ,Store, Amount"),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "one accent apart": CLEAN.replace("ü", "u\u0308", 1),
    "brackets": CLEAN.replace("-2.25", "(2.25)"),
    "typographic minus": CLEAN.replace("-2.25", "\u22122.25"),
    "trailing minus and plus": CLEAN.replace("-2.25", "2.25-").replace(",8", ",+8"),
    "no value": CLEAN + "2024-01-15,NA,N/A\n2024-01-15,NA,\n2024-01-15,NA,nan\n",
    "day first": dated("15/01/2024", "03/02/2024"),
    "month first": dated("1/15/2024", "2/3/2024"),
    "dots": dated("15.01.2024", "03.02.2024"),
    "month names": dated("15 JAN 2024", '"February 3, 2024"'),
    "two spellings of a day": CLEAN.replace("2024-01-15", "2024/1/15", 1),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them(name):
    cube = read(SAME[name])
    assert dict(cube.top()) == EXPECTED
    assert cube.shape == (2, 3) and cube.labels["date"].dtype == "M8[D]"


REFUSED = {
    "empty": ("", "the file is empty"),
    "cut in a row": (CLEAN[:-10], "line 5: the header has 3 cells but this row has 2.*cut short"),
    "cut in a quote": (CLEAN + '2024-01-15,NA,"3', "line 6: a quote is not closed"),
    "open quote": ('date,store,amount,note\nx,y,1,"a\nx,y,1,"b\nx,y,1,c\n', "line 2: a quote is not closed"),
    "unquoted comma": (CLEAN.replace('"', ""), "line 4: .* has 4.*must be in quotes"),
    "word": (
        "\n" + CLEAN.replace("\n2024-02", "\n\n2024-02").replace(",8", ",8 kg"),
        "line 6.*'8 kg' is not a",
    ),
    "hexadecimal": ("date,store,amount\nx,y,0x10\n", "'0x10' is not a number"),
    "either mark": ("date;store;amount\nx;y;7\nx;y;1.500\n", "line 3.*'1.500' could have a decimal mark"),
    "either comma": ('date,store,amount\nx,y,"1,500"\n', "line 2.*'1,500' could have a decimal mark"),
    "both marks": (SEMICOLONS.replace("0.5", "0,5"), "line 5.*'0,5' is not a number with '.'"),
    "either date": (
        dated("01/01/2024", "03/02/2024"),
        "line 4.*'03/02/2024' could have the day or the month",
    ),
    "both dates": (dated("15/01/2024", "02/23/2024"), "line 4.*has the month first"),
    "short year": (dated("15/01/24", "03/02/24"), "which number is the year"),
    "no label": (CLEAN.replace("NA", " "), "line 3: column 'store' has no label"),
    "total": (CLEAN + "Total,all,1240.75\n", "line 6: the last row is labelled 'Total'"),
    "repeated column": (CLEAN.replace("\n", ",store\n"), "columns 2 and 4 are both named 'store'"),
    "absent column": (
        "Title\n" + CLEAN.replace("store", "shop"),
        "no column 'store'; the columns are 'date', 'shop'",
    ),
    "other encoding": (CLEAN.encode("cp1252"), "not utf-8 text.*encoding="),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
    "cut parquet": (b"PAR1" + bytes(40), "damaged or cut short"),
    "workbook": (b"PK\x03\x04" + bytes(40), "save the table as CSV"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_doubtful_files_name_the_cause(name):
    text, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (SEMICOLONS.replace(";", ":"), {"delimiter": ":"}),
        (dated("15/01/24", "03/02/24"), {"date_format": "%d/%m/%y"}),
        (CLEAN + "Total,all,1240.75\n", {"na": "Total", "missing": "drop"}),
        (CLEAN + "2024-01-15,NA,-999\n", {"na": ["-999"]}),
        (CLEAN + "2024-01-15,ZÜRICH,0\n", {"ignore_case": True}),
    ],
)
def test_the_way_out_that_a_message_names_works(text, options):
    assert dict(read(text, **options).top()) == EXPECTED


@pytest.mark.parametrize(
    ("text", "options", "value"),
    [
        ("1.500", {"decimal": ","}, 1500),
        ("1.500", {"decimal": "."}, 1.5),
        ("0,500", {}, 0.5),
        ("12,34,567", {}, 1234567),
        ("9007199254740993", {}, 2**53 + 1),
        ("18446744073709551615", {}, 2**64 - 1),
        ("0.1234567890123456789012345", {}, 0.1234567890123456789012345),
        ("TRUE", {}, 1),
        ("-Infinity", {}, -np.inf),
    ],
)
def test_values(text, options, value):
    [(_, got)] = read(f"key;amount\na;{text}\n", ["key"], **options).top()
    assert got == value and type(got) is type(value)


@pytest.mark.parametrize(
    "texts",
    [
        ["007", "7", "10"],
        ["NA", "True", "Nan", "Infinity", "null", "#1", "'tis", '5" nail', "C:\\dir"],
        ["True", "False"],
        ["1.1", "1.10"],
        ["1", "1.0"],
        ["0", "-0"],
        [*"123456789", "0x10"],
        [*"123456789", "+7"],
        ["1e3", "2e3"],
        ["123456789012345678901234567890"],
        ["0.12345678901234567890123"],
        ["2024-02-30"],
        ["1.2.10", "1.2.11"],
    ],
)
def test_labels_survive_as_typed(texts):
    assert labels_of(*texts).tolist() == sorted(texts)


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["10", "-9", str(2**53 + 1)], np.array([-9, 10, 2**53 + 1])),
        (["10.5", "9"], np.array([9, 10.5])),
        (["10,5", "9"], np.array([9, 10.5])),
        (["2024-01-01T05:00:00+01:00"], np.array(["2024-01-01T04:00:00"], "M8[s]")),
        (["1/31/2024 5:30 PM"], np.array(["2024-01-31T17:30:00"], "M8[s]")),
        (["2024-01-01 05:00:00.25"], np.array(["2024-01-01T05:00:00.25"], "M8[us]")),
    ],
)
def test_numbers_and_dates_sort_as_such(texts, labels):
    np.testing.assert_array_equal(labels_of(*texts), labels, strict=True)
    assert labels_of(*texts, text="key").tolist() == sorted(texts)


def test_labels_that_differ_in_case_stay_apart_with_a_warning():
    with pytest.warns(UserWarning, match="line 3.*'ua' and 'UA' differ only in letter case"):
        assert labels_of("UA", "ua", "UA").tolist() == ["UA", "ua"]
    with warnings.catch_warnings(action="error"):
        assert labels_of("UA", "ua", text="key").tolist() == ["UA", "ua"]


def test_quotes_and_line_breaks_in_a_cell():
    assert labels_of('"a\r\nb"', '"c ""d"""').tolist() == ["a\nb", 'c "d"']
    assert labels_of('"C:\\dir\\"').tolist() == ["C:\\dir\\"]
    with pytest.raises(ValueError, match=r"line 2.*not doubled"):
        labels_of('"say \\"hi\\""')


def test_a_row_whose_only_chosen_cell_is_empty_is_not_a_blank_row():
    with pytest.raises(ValueError, match="line 4: column 'key' has no label"):
        read("key,other\na,1\n,\n,2\n", ["key"], None)


def test_paths_and_names_are_not_patterns_or_queries(tmp_path):
    name = "x'); drop table t; --"
    (tmp_path / "a1.csv").write_text(f"{name},n\nwrong,1\n")
    (tmp_path / "a[1].csv").write_text(f"{name},n\nright,1\n")
    assert lx.from_table(tmp_path / "a[1].csv", [name]).labels[name].tolist() == ["right"]


def test_one_column_as_both_label_and_value():
    assert read("n\n2\n3\n2\n", ["n"], "n").top() == [((2,), 4), ((3,), 3)]


def test_a_second_header_is_not_counted():
    with pytest.raises(ValueError, match="line 6: this row repeats the names of the columns"):
        read(CLEAN + CLEAN, value=None)


def test_one_column_keeps_what_could_be_delimiters():
    assert read("key\na;b\nc;d\ne|f\n", ["key"], None).labels["key"].tolist() == ["a;b", "c;d", "e|f"]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
def test_each_delimiter_with_each_way_of_quoting(delimiter, quoting):
    for header in (["key", "n"], ["key", "price, net"], ["key", 'the "n"'], ["a;b|c", "n"], ["key", "n", ""]):
        text = io.StringIO()
        rows = [header, ["x, y; z", 2, ""][: len(header)], ["O'Hare", 1.5, ""][: len(header)]]
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
        assert read(text.getvalue(), header[:1], header[1]).top() == [(("x, y; z",), 2), (("O'Hare",), 1.5)]
