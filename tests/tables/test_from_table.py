import datetime
import decimal
import io
from collections import defaultdict

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lexten as lx
from tests.oracle import assert_valid

ORACLES = {"sum": sum, "count": len, "mean": np.mean, "min": min, "max": max}


def cells(cube):
    assert_valid(cube.tensor)
    return dict(cube.top(cube.tensor.nnz))


def as_source(columns, kind, folder):
    table = pa.table(columns)
    if kind in ("csv", "tsv", "csv.gz"):
        path = folder / f"table.{kind}"
        pd.DataFrame(columns).to_csv(path, index=False, sep="\t" if kind == "tsv" else ",")
        return path
    if kind == "parquet":
        pq.write_table(table, folder / "table.parquet", row_group_size=70)
        return folder / "table.parquet"
    if kind == "folder":
        pq.write_to_dataset(table, folder, partition_cols=["name"])
        return folder
    return {
        "dict": lambda: columns,
        "arrow": lambda: pa.concat_tables([table[:50], table[50:]]),
        "batches": table.to_reader,
        "pandas": lambda: pd.DataFrame(columns),
        "objects": lambda: pd.DataFrame(columns, dtype=object),
        "categories": lambda: pd.DataFrame(columns).astype({"name": "category", "id": "category"}),
        "index": lambda: pd.DataFrame(columns).set_index(["name", "id"]),
        "polars": lambda: pl.DataFrame(columns),
        "lazy": lambda: pl.LazyFrame(columns).cast({"name": pl.Categorical}),
    }[kind]()


SOURCES = "csv tsv csv.gz parquet folder dict arrow batches pandas objects categories index polars lazy"


@pytest.mark.parametrize("kind", SOURCES.split())
@pytest.mark.parametrize("ids", [4, 10**12], ids=["few cells", "many cells"])
def test_every_source_and_aggregate_agrees_with_a_dictionary(kind, ids, tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "name": rng.choice(["Zoë", "007", "NA", "True", "b, c", "a rather longer label"], 200).tolist(),
        "id": rng.choice(rng.integers(-ids, ids, 60), 200).tolist(),
        "amount": [None if n % 9 == 0 else float(n - 40) for n in rng.integers(0, 80, 200)],
    }
    groups = defaultdict(list)
    for name, number, amount in zip(*columns.values(), strict=True):
        if amount is not None:
            groups[name, number].append(amount)
    for agg, oracle in ORACLES.items():
        (folder := tmp_path / agg).mkdir()
        cube = lx.from_table(as_source(columns, kind, folder), ["name", "id"], "amount", agg)
        assert cells(cube) == pytest.approx({key: oracle(values) for key, values in groups.items()})
        assert cube.labels["name"].tolist() == sorted({name for name, _ in groups})
        assert cube.labels["id"].tolist() == sorted({number for _, number in groups})
        np.testing.assert_equal(cube.tensor.fill_value, 0 if agg in ("sum", "count") else np.nan)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([127, -128, 0] * 100, np.int8),
        np.array([2**64 - 1, 2**64 - 3, 2**64 - 1], np.uint64),
        np.array([2**63 - 1, -(2**63), 2**53 + 1, 2**53]),
        np.array([5, 3, 3, 4], ">i4"),
        np.array([0.0, -0.0, 2.5, -np.inf]),
        np.array([True, False, True]),
        np.array(["2024-03-01", "1969-12-31", "2024-03-01"], "M8[D]"),
        np.array([3, 1, 3], "M8[ns]"),
        np.array([3, 1, 3], "m8[s]"),
        np.array(["b", "", " b", "B", "a\0b", "é", "12345678", "123456789"]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_in_memory_are_taken_exactly(labels):
    cube = lx.from_table({"key": labels}, "key")
    distinct, counts = np.unique(labels, return_counts=True)
    np.testing.assert_array_equal(cube.labels["key"], distinct)
    assert cube.labels["key"].dtype.kind == labels.dtype.kind
    assert cube.tensor.todense().tolist() == counts.tolist()


def test_ordered_categories_keep_their_order_and_unused_ones_go():
    months = pd.Categorical(["Mar", "Jan", "Mar", "Apr"], ["Jan", "Feb", "Mar", "Apr"], ordered=True)
    cube = lx.from_table(pd.DataFrame({"month": months}), ["month"])
    assert cube.labels["month"].tolist() == ["Jan", "Mar", "Apr"]
    assert cube.tensor.todense().tolist() == [1, 2, 1]


def test_one_long_label_does_not_widen_the_rest():
    names = [*map(str, range(2000)), "x" * 100_000]
    labels = lx.from_table({"name": names}, "name").labels["name"]
    assert labels.tolist() == sorted(names) and labels.nbytes < 100_000


@pytest.mark.parametrize(
    ("column", "kept"),
    [
        (["b", None, "a"], ["", "a", "b"]),
        ([2, None, 1], [1, 2, np.nan]),
        (np.array([2.0, np.nan, 1.0]), [1, 2, np.nan]),
        ([2**60, None, 1], ["", "1", str(2**60)]),
        (
            [datetime.date(2024, 1, 2), None, datetime.date(2024, 1, 1)],
            np.array([19723, 19724, "NaT"], "M8[D]"),
        ),
    ],
)
def test_a_missing_label_is_never_dropped_unasked(column, kept):
    table = {"key": column, "n": [1, 10, 100]}
    with pytest.raises(ValueError, match=r"row 1 .*'key' has no label \(in 1 of 3 rows\).*missing="):
        lx.from_table(table, "key", "n")
    assert lx.from_table(table, "key", "n", missing="drop").tensor.todense().tolist() == [100, 1]
    cube = lx.from_table(table, "key", "n", missing="keep")
    np.testing.assert_array_equal(cube.labels["key"], kept)
    assert cube.tensor.todense().tolist() == ([10, 100, 1] if isinstance(kept[0], str) else [100, 1, 10])


def test_given_labels_fix_the_extent_and_the_order():
    table = "hour,day,code\n5,2024-01-02,2\n7,2024-01-02,1\n"
    days = np.arange("2024-01-01", "2024-01-04", dtype="M8[D]")
    given = {"hour": range(24), "day": days, "code": ["2", "1"]}
    cube = lx.from_table(io.StringIO(table), list(given), labels=given)
    assert cube.shape == (24, 3, 2)
    assert cube.tensor.coords.T.tolist() == [[5, 1, 0], [7, 1, 1]]
    with pytest.raises(ValueError, match="line 3, column 'hour': 7 is not among the labels given"):
        lx.from_table(io.StringIO(table), "hour", labels={"hour": range(6)})
    with pytest.raises(ValueError, match="without repeats"):
        lx.from_table(io.StringIO(table), "hour", labels={"hour": [5, 7, 5]})


@pytest.mark.parametrize(
    ("values", "total"),
    [
        (np.array([100, 100], np.int8), np.int64(200)),
        (np.array([True, True]), np.int64(2)),
        (pa.array([2**53, None, 1]), np.int64(2**53 + 1)),
        (np.array([2**62, 2**62, -(2**62)]), np.int64(2**62)),
        (np.array([2**63, 1], np.uint64), np.uint64(2**63 + 1)),
        (np.array([2**24, 1, 1], np.float32), np.float32(2**24 + 2)),
        ([decimal.Decimal("0.25"), decimal.Decimal("1.50")], np.float64(1.75)),
        (np.array([2, 3], "m8[s]"), np.timedelta64(5, "s")),
    ],
)
def test_sums_neither_wrap_nor_round(values, total):
    data = lx.from_table({"key": [0] * len(values), "v": values}, "key", "v").tensor.data
    assert data.dtype == total.dtype and data[0] == total


def test_what_cannot_be_exact_is_refused():
    table = {"key": [0, 0], "v": [2**62, 2**62 + 1]}
    with pytest.raises(OverflowError, match="does not fit int64"):
        lx.from_table(table, "key", "v")
    with pytest.raises(ValueError, match=r"above 2\*\*53"):
        lx.from_table(table, "key", "v", "max")


def test_latest_time_leaves_empty_cells_not_a_time():
    table = {"a": [0, 0, 1], "b": [0, 0, 1], "seen": np.array([5, 9, 2], "M8[s]")}
    dense = lx.from_table(table, ["a", "b"], "seen", "max").tensor.todense()
    np.testing.assert_array_equal(dense, np.array([[9, "NaT"], ["NaT", 2]], "M8[s]"))


@pytest.mark.parametrize("agg", ORACLES)
def test_tables_with_no_rows(agg):
    for table in (io.StringIO("a,b,v\n"), {"a": [], "b": [], "v": []}, io.StringIO("a,b,v\nx,1,NA\n")):
        assert lx.from_table(table, ["a", "b"], "v", agg).shape == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dims": []}, "one or more columns"),
        ({"dims": ["a", "a"]}, "each once"),
        ({"dims": ["c"]}, "no column 'c'; the columns are 'a', 'mixed', 'lists'"),
        ({"dims": ["a"], "agg": "median"}, "must be one of"),
        ({"dims": ["a"], "agg": "mean"}, "needs a column"),
        ({"dims": ["a"], "missing": "skip"}, "must be one of"),
        ({"dims": ["a"], "text": ["b"]}, r"names \['b'\]"),
        ({"dims": ["mixed"]}, "'mixed' is not all of one plain type"),
        ({"dims": ["lists"]}, "cannot be labels"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lx.from_table({"a": [1, 2], "mixed": [1, "x"], "lists": [[1], [2]]}, **arguments)


def test_pandas_bins_and_periods_are_named_and_in_order():
    months = pd.PeriodIndex(["2024-10", "2023-12", "2024-10"], freq="M")
    frame = pd.DataFrame({"age": pd.cut([50, 7, 12], [5, 10, 100]), "month": months})
    cube = lx.from_table(frame, ["age", "month"])
    assert cube.labels["age"].tolist() == ["(5, 10]", "(10, 100]"]
    assert cube.top() == [(("(10, 100]", "2024-10"), 2), (("(5, 10]", "2023-12"), 1)]
