"""CP of a tensor larger than any worker's memory limit: ``python -m benchmarks.distributed_cp``.

The workers make the chunks and save them as Parquet, then fit them twice; the second time one worker is killed in
mid-run. Only after the cluster has closed does this process load the tensor, to fit it alone.
"""

import argparse
import logging
import sys
import tempfile
import threading
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, wait

import lexten as lx
from benchmarks.harness import print_header, print_row
from benchmarks.workloads import skewed_tensor

CHUNK_SHAPE = (100, 2900, 14000, 17)
CHUNK_ENTRIES = 1_000_000
RANK, SWEEPS, TOLERANCE = 16, 3, 1e-8


def generated(chunks):
    make, meta = dask.delayed(skewed_tensor), lx.zeros((0,) * len(CHUNK_SHAPE))
    return da.concatenate(
        [
            da.from_delayed(make(CHUNK_SHAPE, CHUNK_ENTRIES, seed), CHUNK_SHAPE, meta=meta)
            for seed in range(chunks)
        ]
    )


def timed_fit(x):
    started = time.perf_counter()
    return lx.cp(x, RANK, max_iter=SWEEPS, tol=0, seed=0, progress=False).fit, time.perf_counter() - started


def bytes_sent(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def on_cluster(folder, options):
    """The tensor's bytes, and a row for each fit."""
    with Client(
        n_workers=options.workers,
        threads_per_worker=1,
        memory_limit=options.limit_mb * 10**6,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.CRITICAL,
    ) as client:
        lx.save(folder, generated(options.chunks))
        x = lx.load(folder, lazy=True).persist()
        wait(x)
        nbytes = sum(client.nbytes().values())
        timed_fit(x[:, :1])  # Each worker loads its kernels.
        before = bytes_sent(client)
        fit, seconds = timed_fit(x)
        moved = (bytes_sent(client) - before) / SWEEPS
        rows = [(f"{options.workers} workers", fit, seconds, f"{moved / 1e6:.0f}")]

        victim = psutil.Process(client.cluster.workers[0].pid)
        timer = threading.Timer(seconds / 2, victim.kill)
        timer.start()
        fit, seconds = timed_fit(x)
        timer.cancel()
        if victim.is_running():
            sys.exit("the fit ended before the worker was killed")
        return nbytes, [*rows, ("one of them killed", fit, seconds, "")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--limit-mb", type=int, default=800, help="of each worker")
    parser.add_argument("--chunks", type=int, default=52, help=f"of {CHUNK_ENTRIES:,} entries")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "tensor.parquet"
        nbytes, rows = on_cluster(folder, options)
        whole = lx.load(folder)
    alone, seconds = timed_fit(whole)
    print(f"{whole.nnz:,} entries take {nbytes / 1e6:.0f} MB; each worker's limit is {options.limit_mb} MB.")
    print_header(
        f"rank {RANK}, {SWEEPS} sweeps", "fit", "difference", "seconds", "MB sent by workers per sweep"
    )
    for name, fit, took, moved in [("one process", alone, seconds, ""), *rows]:
        print_row(name, f"{fit:.12g}", f"{abs(fit - alone):.1e}", f"{took:.1f}", moved)
    if nbytes <= options.limit_mb * 10**6:
        sys.exit("the tensor fits one worker; raise --chunks")
    if not np.allclose([row[1] for row in rows], alone, rtol=TOLERANCE, atol=0):
        sys.exit(f"the fits differ by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
