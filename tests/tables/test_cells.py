"""The kernels that split and number cells, against Python's csv module and a dictionary."""

import csv
import io

import numpy as np
import pyarrow as pa
import pytest

from lexten.io.tables import blocks, encoding
from lexten.kernels import override

PIECES = ["a", "bc", "é", "0123456789abcdef", " ", ",", '"', "\n", "\0"]


def split(text, width, places):
    columns, values = blocks.read_blocks(
        io.BytesIO(text.encode()).read, b"", ",", width, places, len(places) - 1
    )
    labels = [column.items.take(column.codes).to_pylist() for column in columns]
    last = [value.replace('""', '"') for value in pa.chunked_array(values, pa.string()).to_pylist()]
    return [list(row) for row in zip(*labels, last, strict=True)]


def random_table(rng, rows):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if rng.random() < 0.3 else csv.QUOTE_MINIMAL
    writer = csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"]).item(), quoting=quoting)
    for _ in range(rows):
        cells = ["".join(PIECES[n] for n in rng.integers(0, len(PIECES), rng.integers(4))) for _ in range(4)]
        writer.writerow(["x" + cells[0], *cells[1:]])
        if rng.random() < 0.1:
            text.write(rng.choice(["\n", ",,,\r\n", " \t\n", ",\n"]).item())
    return text.getvalue()


def strictly(text):
    rows = csv.reader(io.StringIO(text, newline=None), strict=True)
    return [row for row in rows if "".join(row).strip(" \t")]


def test_regular_rows_are_split_as_the_csv_module_does(each_way, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500)
    rng = np.random.default_rng(0)
    for _ in range(10):
        text = random_table(rng, 60)
        assert split(text, 4, [3, 0, 1]) == [[row[3], row[0], row[1]] for row in strictly(text)]


def test_damaged_rows_are_declined_or_split_as_the_csv_module_does():
    rng, declined = np.random.default_rng(1), 0
    with override(jit="always", threads=1):
        for _ in range(1500):
            text = random_table(rng, 5)
            at = rng.integers(len(text))
            text = text[:at] + rng.choice(["", '"', ",", "\n", "\r", "z"]) + text[at + rng.integers(2) :]
            try:
                rows = split(text, 4, [0, 1, 2, 3])
            except blocks.IrregularRows:
                declined += 1
            else:
                assert rows == strictly(text)
    assert 300 < declined < 1200


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_texts_are_numbered_as_a_dictionary_does(each_way, kind, monkeypatch):
    monkeypatch.setattr(encoding, "MIN_ROWS_TO_COMPILE", 0)
    # Texts of every short length that differ in one byte, or only in their number of NULs.
    texts = ["x" * at + "y" + "x" * (n - at) for n in range(34) for at in range(n + 1)]
    texts += ["\0" * n for n in range(20)] + [None, "z" * 20_000]
    column = [texts[n] for n in np.random.default_rng(2).permutation(2 * len(texts)) % len(texts)]
    encoded = encoding.encode(pa.chunked_array([column[:100], [], column[100:]], kind)[3:])
    assert encoded.items.take(encoded.codes).to_pylist() == column[3:]
    assert len(encoded.items) <= each_way[1] * len(texts)


def test_more_texts_than_stay_in_cache():
    column = pa.chunked_array([[f"{n % 30_000:x}" * (1 + n % 5) for n in range(70_000)]])
    with override(threads=1):
        encoded = encoding.encode(column)
    assert len(encoded.items) == len(column.unique())
    assert encoded.items.take(encoded.codes).to_pylist() == column.to_pylist()
