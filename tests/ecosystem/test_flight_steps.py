"""The fifteen steps against dense NumPy: in one process, and with the cubes in chunks on two workers."""

from pathlib import Path

import numpy as np
import pytest
import tensorly.tenalg

import lexten as lx
from benchmarks.flight_steps import SMALL, STEPS, TWO_FILL_CALLS, Flights, finished, read_flights
from tests.conftest import SHARED
from tests.ecosystem.answers import assert_matches

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

JANUARY = Path(__file__).parents[2] / "examples" / "flights-january.csv.gz"
CALLS = {
    f"{step}: {name}": call
    for step, calls in {**STEPS, "two fills": TWO_FILL_CALLS}.items()
    for name, call in calls.items()
}
# Answers that are asked for as NumPy's, and small products with a dense operand.
DENSE = ("10 ", "13 ", "idxmax", "by a vector", "times a matrix")


@pytest.fixture(scope="module", autouse=True)
def tensorly_hook():
    original = tensorly.tenalg.current_backend().unfolding_dot_khatri_rao
    lx.register_with_tensorly()
    yield
    tensorly.tenalg.register_backend_method("unfolding_dot_khatri_rao", original)


@pytest.fixture(scope="module")
def small_cubes():
    """The year's flights if the shared folder is there, and else January's."""
    table = read_flights(SHARED / "data" / "flights.csv.gz" if SHARED.is_dir() else JANUARY, SMALL)
    return Flights(table, SMALL, np), Flights(table, SMALL, lx), Flights(table, SMALL, lx, lazy=True)


@pytest.mark.parametrize("name", CALLS)
def test_step_matches_dense(name, request, small_cubes, monkeypatch):
    dense, whole, chunked = small_cubes
    call, sparse = CALLS[name], not any(part in name for part in DENSE)
    want = finished(call(dense))
    assert_matches(call(whole), want, sparse=sparse)
    if "dropna" in name:  # xarray reads a lazy count for each label with np.asarray.
        monkeypatch.undo()
    request.getfixturevalue("on_cluster")
    assert_matches(call(chunked), want, sparse=sparse)
