import numpy as np
import pytest

import lexten as lx
from tests.oracle import assert_valid


def by_day_of_year(cube):
    """Join the month and day dimensions, which come second and third, into one."""
    first, month, day, *rest = cube.tensor.coords
    starts = np.arange("2013-01", "2014-01", dtype="M8[M]").astype("M8[D]") - np.datetime64("2013-01-01")
    return first, starts.astype(int)[month] + day, *rest


def assert_equal_entries(coords, values, path):
    got, want = lx.SparseTensor(coords, values), lx.load(path)
    assert_valid(got)
    assert got.shape == want.shape
    np.testing.assert_array_equal(got.coords, want.coords)
    np.testing.assert_array_equal(got.data, want.data)


@pytest.fixture
def data(shared):
    return shared / "data"


def test_flight_counts_are_rebuilt(data):
    dims = ["hour", "month", "day", "carrier", "origin", "dest"]
    cube = lx.from_table(data / "flights.csv.gz", dims, labels={"hour": range(24)})
    hour, day, *rest = by_day_of_year(cube)
    assert_equal_entries([day, hour, *rest], cube.tensor.data, data / "flights5.tns.gz")
    assert cube.labels["dest"].tolist() == (data / "maps/flights5-mode-5-dest.map").read_text().split()


def test_delays_are_rebuilt(data):
    cube = lx.from_table(data / "flights.csv.gz", ["tailnum", "month", "day", "origin", "dest"], "arr_delay")
    assert_equal_entries(by_day_of_year(cube), cube.tensor.data, data / "flights-delay4.tns.gz")


def test_miles_are_rebuilt(data):
    dims = ["tailnum", "month", "day"]
    with pytest.raises(
        ValueError, match=r"line 1784: column 'tailnum' has no label \(in 2,512 of 336,776 rows"
    ):
        lx.from_table(data / "flights.csv.gz", dims, "distance", na="NA")
    cube = lx.from_table(data / "flights.csv.gz", dims, "distance", na="NA", missing="drop")
    assert_equal_entries(by_day_of_year(cube), cube.tensor.data, data / "flights-miles.mtx.gz")


def test_parquet_with_timestamps(data):
    cube = lx.from_table(data / "flights-jan.parquet", ["time_hour", "carrier"], "distance")
    assert cube.tensor.data.sum() == 27188805
    assert cube.labels["time_hour"][0] == np.datetime64("2013-01-01T10:00")
