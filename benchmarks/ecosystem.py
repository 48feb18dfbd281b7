"""The fifteen steps on the big flights cube, beside pydata/sparse: ``python -m benchmarks.ecosystem [STEP ...]``.

Each library has its own process under a memory cap. Times are of the best call, so neither pays for compiling.
A step's ratio counts only the calls that pydata/sparse gets right. ``--calls`` lists each call.
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib import import_module

import numpy as np
import psutil
import xarray as xr
from distributed import Client

import lexten as lx
from benchmarks.flight_steps import BIG, STEPS, Flights, finished, read_flights
from benchmarks.harness import milliseconds, print_header, print_row
from benchmarks.workloads import REAL_DATA

CAPS = {"lexten": 2 * 10**9, "sparse": 8 * 10**9}
ONCE_SECONDS = 15  # A call this slow is not mostly compiling, and is not repeated.
PEER_SKIPS = ("argmax",)  # It takes pydata/sparse minutes, which would swamp the total.


@cache
def flights_in(library):
    warnings.simplefilter("ignore")
    if library == "lexten":
        lx.register_with_tensorly()
    flights = Flights(read_flights(REAL_DATA / "flights.csv.gz", BIG), BIG, import_module(library))
    flights.cube()
    # The limit is on addresses, of which libraries and threads reserve many that they never use.
    used = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_AS, (CAPS[library] + used.vms - used.rss, resource.RLIM_INFINITY))
    return flights


def digest(result):
    """Enough of a result to tell a wrong one: its size, how much is NaN, and the sum of the rest."""
    values = result.data if isinstance(result, xr.DataArray) else result
    values = np.asarray(values) if np.isscalar(values) else values
    if values.dtype.kind in "OU":
        return [values.size, 0, sum(map(len, map(str, values.flat)))]
    return [values.size, float(np.isnan(values).sum()), float(np.nansum(values))]


def time_call(call, flights):
    times = []
    while len(times) < 2 or (sum(times[1:]) < 0.15 and len(times) < 20):
        started = time.perf_counter()
        result = finished(call(flights))
        times.append(time.perf_counter() - started)
        if times[-1] > ONCE_SECONDS:
            break
    return min(times), digest(result)


def run_step(library, step):
    """Each call's seconds and digest, or its error's name; and the peak memory of any one process so far."""
    flights, outcomes = flights_in(library), {}
    with ExitStack() as stack:
        if "two workers" in step:
            cluster = Client(
                n_workers=2,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                memory_limit=CAPS[library] // 2,
                silence_logs=50,
            )
            stack.enter_context(cluster)
        for name, call in STEPS[step].items():
            if library == "sparse" and name in PEER_SKIPS:
                outcomes[name] = "not run"
                continue
            try:
                outcomes[name] = time_call(call, flights)
            except Exception as error:
                if library == "lexten":
                    raise
                outcomes[name] = type(error).__name__
    peaks = [resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return outcomes, max(peaks) * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", type=int, default=range(1, len(STEPS) + 1))
    parser.add_argument("--calls", action="store_true")
    options = parser.parse_args()
    print_header("step", "lexten ms", "peak MB", "calls both do", "lexten ms", "pydata ms", "ratio")
    totals, spawn = np.zeros(2), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as ours, ProcessPoolExecutor(1, spawn) as peer:
        for step in [step for number, step in enumerate(STEPS, 1) if number in options.steps]:
            mine, peak = ours.submit(run_step, "lexten", step).result()
            theirs, _ = peer.submit(run_step, "sparse", step).result()
            pairs = []
            for name, (seconds, answer) in mine.items():
                other = theirs[name]
                if not isinstance(other, str) and not np.allclose(other[1], answer, rtol=1e-9):
                    other = "differs"
                if not isinstance(other, str):
                    pairs.append((seconds, other[0]))
                if options.calls:
                    cells = ("", other, "") if isinstance(other, str) else compared(*pairs[-1])
                    print_row(f"· {name}", milliseconds(seconds), "", "", *cells)
            shared = np.reshape(pairs, (-1, 2)).sum(axis=0)
            totals += shared
            all_calls = milliseconds(sum(seconds for seconds, _ in mine.values()))
            print_row(step, all_calls, peak // 10**6, f"{len(pairs)} of {len(mine)}", *compared(*shared))
    print_row("total", "", "", "", *compared(*totals))


def compared(ours, theirs):
    return (milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.1f}×") if ours else ("", "", "")


if __name__ == "__main__":
    main()
