import logging

import dask
import pytest
from distributed import Client


@pytest.fixture(scope="module")
def cluster():
    """A client of two worker processes on loopback. It is not the default: see `on_cluster`."""
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        set_as_default=False,
        silence_logs=logging.CRITICAL,
    ) as client:
        yield client


@pytest.fixture
def on_cluster(cluster):
    """Everything that the test computes goes to the workers."""
    # The client is named, not given: a restarted worker gets a pickle of the settings.
    with cluster.as_current(), dask.config.set({"scheduler": "distributed", "array.rechunk.method": "tasks"}):
        yield cluster
